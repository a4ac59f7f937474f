# MOVED
from sma.data.own.records import is_frame as is_frame, read_frame as read_frame
