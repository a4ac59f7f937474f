# MOVED
from sma.semantic.concepts import tidy as tidy
