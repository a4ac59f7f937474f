# MOVED
from sma.reporting.runs import View as View
