# MOVED
from sma.consolidation.context import SAMPLERS as SAMPLERS, checked_weights as checked_weights
