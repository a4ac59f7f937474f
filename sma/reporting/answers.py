"""The table of answers on LoCoMo, with the usual measures of retrieval."""

import numpy as np

from sma.reporting.people import BRACKETS, average, ranged, share, summed
from sma.reporting.results import Run
from sma.reporting.table import Table

_MEASURES = {"Recall": "recall", "Any": "any", "All": "all", "Session": "session"}


def answers_table(runs: list[Run]) -> Table:
    methods, first = summed(runs)["answers"], runs[0]
    f1 = {name: sums["f1"] / sums["answers"] for name, sums in methods.items()}
    rows = [
        [name, ranged(f1[name]), average(sums, "tokens", "answers")]
        + [share(sums, score) for score in _MEASURES.values()]
        for name, sums in methods.items()
    ]
    best = max(f1.keys() - {"sma"}, key=lambda name: (f1[name][0], name))
    gain = f1["sma"] / np.maximum(f1[best], 1e-9) - 1
    answers, questions = (int(methods["sma"][count][0]) for count in ("answers", "questions"))
    notes = [
        f"In %. {BRACKETS.format('conversations')} F1: of the answers of {first['reader']} to one "
        f"question in {first['every']} ({answers:,} in all), from at most {first['tokens']:,} "
        f"tokens. Relative to {best}, SMA's F1 is up by {ranged(gain)}.",
        f"The rest is of 10 turns, for all {questions:,} questions. Recall: the share of the "
        "evidence turns. Any, All: the questions with any or all of them. Session: the share of "
        "the evidence's sessions that have a turn among the 10.",
    ]
    header, title = ["Method", "F1", "Tokens", *_MEASURES], "LoCoMo: answers, and retrieval"
    table = Table("dialogue-answers", title, header, rows, notes)
    return table.mark_best(dict.fromkeys(["F1", *_MEASURES], max))
