# MOVED
from sma.data.own.cells import vectors as vectors
