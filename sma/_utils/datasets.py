# MOVED
from sma._utils.arrays import as_arrays as as_arrays
from sma._utils.arrays import unpacked as unpacked
