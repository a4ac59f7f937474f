# MOVED
from sma.episodic.bank import EQUAL as EQUAL
