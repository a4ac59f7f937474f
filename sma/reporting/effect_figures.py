# MOVED
from sma.reporting.effects import effect_figures as effect_figures
