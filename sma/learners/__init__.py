"""Continual learners, SMA among them, behind one small protocol.

Most need torch, so each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sma._utils.plugins import Deferred, Registry
from sma.learners.base import Learner, Setup

if TYPE_CHECKING:
    from sma.learners.baseline import Baseline

__all__ = ["METHODS", "Baseline", "Learner", "Setup"]

_HOMES = {
    "sma": "sma:SMA",
    "finetune": "network:Finetune",
    "finetune-cosine": "network:CosineFinetune",
    "ewc": "regularised:EWC",
    "lwf": "regularised:LwF",
    "joint": "network:Joint",
    "offline": "offline:Offline",
    "replay": "replay:Replay",
    "replay-cosine": "replay:CosineReplay",
    "retrain": "retraining:Retrain",
    "retrain-terms": "retraining:RetrainTerms",
    "gaussian-replay": "retraining:GaussianReplay",
    "gaussian-terms": "retraining:GaussianTerms",
    "derpp": "replay:DERPlusPlus",
    "cls-er": "replay:CLSER",
    "er-ace": "replay:ERACE",
    "icarl": "exemplars:ICaRL",
    "remind": "remind:REMIND",
    "ncm": "moments:NCM",
    "teen": "moments:TEEN",
    "prototypes": "prototypes:Prototypes",
    "slda": "moments:SLDA",
    "fecam": "moments:FeCAM",
    "ranpac": "moments:RanPAC",
    "klda": "moments:KLDA",
    "knn": "exemplars:KNN",
    "knn-all": "peers:AllNeighbours",
    "logistic": "peers:Logistic",
    "boosting": "peers:Boosting",
    "river-knn": "peers:WindowedNeighbours",
    "river-forest": "peers:AdaptiveForest",
}
METHODS = Deferred[type[Learner]]({name: f"{__name__}.{home}" for name, home in _HOMES.items()})
METHOD_REGISTRY = Registry("method", METHODS)


def __getattr__(name: str) -> Any:
    if name == "Baseline":
        return import_module("sma.learners.baseline").Baseline
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
