# MOVED
from sma._utils.files import drafting as drafting
from sma._utils.files import remove_abandoned as remove_abandoned
