"""What each command on a reward model does with its arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from sma._utils.errors import printable, require
from sma._utils.files import write_atomically
from sma._utils.settings import fill
from sma.dialogue.judgement import as_line, read_pairs
from sma.dialogue.reward import FEATURES, RewardModel, fit, margin
from sma.evaluation.dialogue.judgement import pairs_of, personas
from sma.evaluation.dialogue.study import DialogueConfig, Study
from sma.evaluation.options import read_options
from sma.reporting.console import print_table, say
from sma.reporting.table import Table


@dataclass
class _Encoding:
    encoder: str = "text"
    device: str = "auto"


def train(file: Path, out: Path, arguments: Sequence[str]) -> None:
    own = fill(_Encoding, read_options(arguments))
    named = out.suffix == ".json" and out.resolve() != file.resolve()
    require(named, f"A model needs a file of its own that ends in .json, and {out} is not one.")
    if out.exists():  # Nothing but an earlier model is overwritten.
        RewardModel.load(out)
    pairs = read_pairs(file, own.encoder, own.device)
    (model := fit(pairs)).save(out)
    _print_weights(model)
    right = sum(margin(model, pair) > 0 for pair in pairs)
    print(printable(f"Wrote {out}. It agrees with {right:,} of its {len(pairs):,} pairs."))


def show(model: str) -> None:
    _print_weights(RewardModel.load(model))


def write_pairs(out: Path, arguments: Sequence[str]) -> None:
    own = fill(_Encoding, read_options(arguments))
    require(not out.exists(), f"{out} exists: name a new file.")
    study = Study(DialogueConfig(encoder=own.encoder, device=own.device))
    torch.set_num_threads(1)
    say("Reading Memora, which the first time takes ten minutes on a CPU.")
    pairs = pairs_of(personas(study.memora, lambda _: study.shipped))
    write_atomically(out, "".join(map(as_line, pairs)))
    print(printable(f"Wrote {len(pairs):,} synthetic pairs to {out}."))


def _print_weights(model: RewardModel) -> None:
    """A table for each action that was learned."""
    for action, shared in model.weights().items():
        if any(shared.values()):
            own = {context: model.weights(context)[action] for context in model.contexts}
            columns = {c: w for c, w in own.items() if w != shared} | {"any other": shared}
            rows = [[name, *(f"{w[name]:+z.2f}" for w in columns.values())] for name in FEATURES]
            print_table(Table(action, f"The reward to {action}, by context", ["", *columns], rows))
