# MOVED
from sma.data.tables import (
    GENERATORS as GENERATORS,
    generated as generated,
    load_generated as load_generated,
)
