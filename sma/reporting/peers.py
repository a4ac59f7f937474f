# MOVED
from sma.reporting.studies import peers_table as peers_table
