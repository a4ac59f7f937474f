# MOVED
from sma.reporting.dialogue import answers_table as answers_table
