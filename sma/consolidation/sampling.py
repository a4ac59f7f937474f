# MOVED
from sma.consolidation.context import SAMPLERS as SAMPLERS
from sma.consolidation.context import checked_weights as checked_weights
