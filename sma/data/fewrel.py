# MOVED
from sma.data.public import load_fewrel as load_fewrel
