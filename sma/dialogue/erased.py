# MOVED
from sma.dialogue.echoes import leave_out as leave_out
