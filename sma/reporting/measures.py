# MOVED
from sma.reporting.runs import MEASURES as MEASURES
