"""Tune `prototypes` on validation streams, for the tables of names and of unlabelled rows.

python experiments/tune_prototypes.py
"""

import itertools

from sma.benchmarks import build_stream
from sma.evaluation.config import plan
from sma.evaluation.metrics import final_accuracy
from sma.evaluation.runner import History, few_shot_growth, run_stream

NAMED = {"bonus": (0.05, 0.1, 0.2, 0.3, 0.45), "name_worth": (1.5, 2.5, 4), "kinship": (0.5, 1)}
POOLED = {"bonus": (0,), "sharpness": (15, 30, 60), "pool_weight": (0.02, 0.06, 0.2)}
USES = [
    *(
        ({"benchmark": name, "names": True, "shots": shots}, NAMED)
        for name in ("intents", "icd10")
        for shots in (0, 1)
    ),
    *(({"benchmark": "intents", "labelled": count}, POOLED) for count in (1, 5, 20)),
]

for options, grid in USES:
    scores, stream = {}, None
    for values in itertools.product(*grid.values()):
        own = {"methods": ["prototypes"], "prototypes": dict(zip(grid, values, strict=True))}
        (job,) = plan(options | own | {"split": "validation", "tasks": 4, "seeds": [10]})[1]
        stream = stream or build_stream(job.stream, job.seed, job.device)
        learner, history = job.build_learner(stream.shape, len(stream.label_names)), History()
        list(run_stream(learner, stream, history, 0))
        growth = few_shot_growth(learner, stream)
        scores[values] = (
            growth["few_shot"]["harmonic"] if growth else final_accuracy(history.matrix)
        )
    best = max(scores, key=scores.get)
    print(options, dict(zip(grid, best, strict=True)), f"{scores[best]:.3f}", flush=True)
