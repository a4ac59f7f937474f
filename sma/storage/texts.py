# MOVED
from sma.storage.table import TextTable as TextTable
from sma.storage.table import text_bytes as text_bytes
