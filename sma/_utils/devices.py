# MOVED
from sma._utils.tensors import checked_device as checked_device
from sma._utils.tensors import resolved_device as resolved_device
