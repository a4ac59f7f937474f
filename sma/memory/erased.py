# MOVED
from sma.memory.stored import leave_out as leave_out
