# MOVED
from sma.memory.contents import label_counts as label_counts, sizes as sizes, summary as summary
from sma.memory.recall import Episode as Episode, Evidence as Evidence
