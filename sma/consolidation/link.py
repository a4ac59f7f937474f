# MOVED
from sma.consolidation.abstract import Link as Link
