# MOVED
from sma.reporting.table import as_markdown as as_markdown, inert as inert
