# MOVED
from sma.storage.table import VectorTable as VectorTable
