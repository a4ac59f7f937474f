# MOVED
from sma.memory.recall import Discovery as Discovery
