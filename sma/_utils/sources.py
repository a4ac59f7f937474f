# MOVED
from sma._utils.names import read_file as read_file
