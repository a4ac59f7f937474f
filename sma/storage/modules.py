# MOVED
from sma.storage.weights import module_state as module_state
from sma.storage.weights import restore_module as restore_module
from sma.storage.weights import round_to_half as round_to_half
from sma.storage.weights import to_array as to_array
from sma.storage.weights import training as training
