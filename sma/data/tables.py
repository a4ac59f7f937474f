# MOVED
from sma.data.public import GENERATORS as GENERATORS
from sma.data.public import TABLES as TABLES
from sma.data.public import generated as generated
from sma.data.public import load_generated as load_generated
from sma.data.public import load_table as load_table
