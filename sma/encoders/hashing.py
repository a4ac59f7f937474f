# MOVED
from sma.encoders.frozen import HashingEncoder as HashingEncoder
