"""Continual learners, SMA among them, behind one small protocol."""

from sma.learners.base import Learner, Setup
from sma.learners.ewc import EWC
from sma.learners.finetune import Finetune, Joint
from sma.learners.sma import SMA

__all__ = ["METHODS", "Learner", "Setup"]

METHODS: dict[str, type[Learner]] = {
    "sma": SMA,
    "finetune": Finetune,
    "ewc": EWC,
    "joint": Joint,
}
