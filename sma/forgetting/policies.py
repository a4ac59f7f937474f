# MOVED
from sma.forgetting.eviction import EVICTIONS as EVICTIONS
