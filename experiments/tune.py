"""Tune methods on a stream of configs/grids, and write the winners to configs/tuned.

python experiments/tune.py intents [METHOD ...] [workers=2]
"""

import sys

import yaml

from sma._utils.files import configs_folder, write_atomically
from sma.evaluation.options import read_options
from sma.evaluation.tuning import tune

HEADER = (
    "# Written by experiments/tune.py: each method's best trial, and the score of every trial.\n"
)

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    stream, *arguments = sys.argv[1:]
    methods = [argument for argument in arguments if "=" not in argument]
    options = read_options([argument for argument in arguments if "=" in argument])
    tuned = tune(stream, methods, options)
    text = yaml.safe_dump(tuned, default_flow_style=None, sort_keys=False, width=100)
    write_atomically(configs_folder() / "tuned" / f"{stream}.yaml", HEADER + text)
