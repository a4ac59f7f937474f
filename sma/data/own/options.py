# MOVED
from sma.data.own.sheet import DECIMAL_MARKS as DECIMAL_MARKS
