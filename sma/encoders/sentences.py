# MOVED
from sma.encoders.pretrained import in_role as in_role
