# MOVED
from sma.data.own.records import read_descriptions as read_descriptions
