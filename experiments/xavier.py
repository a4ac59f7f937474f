"""Baselines whose weights start as in Buzzega et al. 2020, for experiments/calibration_gap.yaml."""

from torch import nn

from sma.learners.network import Finetune, NetworkLearner
from sma.learners.regularised import EWC


class Xavier(NetworkLearner):
    def new_network(self) -> nn.Sequential:
        network = super().new_network()
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        return network


class XavierFinetune(Xavier, Finetune):
    pass


class XavierEWC(Xavier, EWC):
    pass
