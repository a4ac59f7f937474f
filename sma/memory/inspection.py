# MOVED
from sma.memory.contents import label_counts as label_counts
from sma.memory.contents import sizes as sizes
from sma.memory.contents import summary as summary
from sma.memory.recall import Episode as Episode
from sma.memory.recall import Evidence as Evidence
