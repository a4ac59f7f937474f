# MOVED
from sma.forgetting.settings import SIGNALS as SIGNALS
