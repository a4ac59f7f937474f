# MOVED
from sma.evaluation.sweep import plan_grid as plan_grid
