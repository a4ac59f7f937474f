# MOVED
from sma.reporting.results import (
    accumulate as accumulate,
    earlier as earlier,
    told_apart as told_apart,
)
