# MOVED
from sma.cli.experiments import report as report
