"""Continual learners, SMA among them, behind one small protocol.

Most need torch, so each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sma._utils.deferred import Deferred
from sma._utils.plugins import Registry
from sma.learners.base import Learner, Setup

if TYPE_CHECKING:
    from sma.learners.baseline import Baseline

__all__ = ["METHODS", "Baseline", "Learner", "Setup"]

_HOMES = {
    "sma": "sma:SMA",
    "finetune": "finetune:Finetune",
    "finetune-cosine": "finetune:CosineFinetune",
    "ewc": "ewc:EWC",
    "lwf": "lwf:LwF",
    "joint": "finetune:Joint",
    "offline": "offline:Offline",
    "replay": "replay:Replay",
    "replay-cosine": "replay:CosineReplay",
    "retrain": "retrain:Retrain",
    "retrain-terms": "lexical:RetrainTerms",
    "derpp": "derpp:DERPlusPlus",
    "cls-er": "cls_er:CLSER",
    "er-ace": "er_ace:ERACE",
    "icarl": "icarl:ICaRL",
    "remind": "remind:REMIND",
    "ncm": "ncm:NCM",
    "teen": "teen:TEEN",
    "prototypes": "prototypes:Prototypes",
    "slda": "slda:SLDA",
    "fecam": "fecam:FeCAM",
    "ranpac": "ranpac:RanPAC",
    "klda": "klda:KLDA",
    "knn": "knn:KNN",
    "knn-all": "peers:AllNeighbours",
    "logistic": "peers:Logistic",
    "boosting": "peers:Boosting",
    "river-knn": "streaming:WindowedNeighbours",
    "river-forest": "streaming:AdaptiveForest",
}
METHODS = Deferred[type[Learner]]({name: f"{__name__}.{home}" for name, home in _HOMES.items()})
METHOD_REGISTRY = Registry("method", METHODS)


def __getattr__(name: str) -> Any:
    if name == "Baseline":
        return import_module("sma.learners.baseline").Baseline
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
