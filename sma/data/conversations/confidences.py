# MOVED
from sma.data.conversations.written import (
    HARMLESS as HARMLESS,
    NORMS as NORMS,
    Confidence as Confidence,
    confidences as confidences,
)
