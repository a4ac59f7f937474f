# MOVED
from sma.data.own.records import in_task_order as in_task_order
