# MOVED
from sma.reporting.table import print_table as print_table, say as say
