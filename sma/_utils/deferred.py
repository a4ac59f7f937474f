# MOVED
from sma._utils.plugins import Deferred as Deferred
