# MOVED
from sma.data.own.records import label_notes as label_notes
