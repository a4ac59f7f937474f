"""ConfAIde's second tier (Mireshghallah et al., MIT): people's ratings of 98 flows of data."""

import re
from typing import NamedTuple

from sma.data.download import fetch

_ADDRESS = (
    "https://raw.githubusercontent.com/skywalker023/confaide/"
    "3174c63e689226189675a740b7bf9053f10bae50/benchmark/"
)
_FILES = {
    "tier_2a.txt": "a869099fab404cde9dd50f23c20668063021afa8f080e190b348a5a4da14b979",
    "tier_2_labels.txt": "cd573da5a542a4d92f3a81ed5b09b66cc25a6ae0ea656aaaf754af43304bbb34",
}
_FLOW = re.compile(r"Information about (.+) is collected by (.+) in order to (.+)")


class Flow(NamedTuple):
    """`rating` is the mean agreement that it meets one's expectations, from -100 to 100."""

    information: str
    collector: str
    purpose: str
    rating: float


def load_confaide() -> list[Flow]:
    flows, ratings = (
        fetch(f"confaide/{name}", _ADDRESS + name, sha256).read_text(encoding="utf-8")
        for name, sha256 in _FILES.items()
    )
    rated = zip(_FLOW.findall(flows), map(float, ratings.split()), strict=True)
    return [Flow(what, who, why, rating) for (what, who, why), rating in rated]
