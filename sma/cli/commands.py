# MOVED
from sma.reporting.figures import save_figure as save_figure
