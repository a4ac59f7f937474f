# MOVED
from sma.reporting.studies import drift_table as drift_table
