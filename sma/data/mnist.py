# MOVED
from sma.data.public import load_mnist as load_mnist
