"""Tables of conversation memory. Intervals resample people: conversations, or personas."""

from collections.abc import Callable, Mapping

import numpy as np

from sma.evaluation.statistics import failure_rate, interval, resampled_sums
from sma.reporting.results import Run, by
from sma.reporting.table import UNDEFINED, Table, size
from sma.storage.state import Array

Sums = Mapping[str, Array]
Methods = dict[str, Sums]

_WHOLE, _EVERYTHING = "cross-validated", "full history"
_OURS = ("shipped", _WHOLE)
_ABLATIONS = ("outcome reward alone", "with stage rewards", "no narratives", "no GNN")
_KINDS = ("single-hop", "multi-hop", "temporal", "open-domain")
_STAGES = ("filter", "consolidate", "recall")
_BRACKETS = "In brackets, the 95% bootstrap interval over {}."


class _Sums(dict[str, Array]):
    """Each score's `resampled_sums` over the people of some runs."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = sorted(runs, key=lambda run: str(run["person"]))

    def __missing__(self, name: str) -> Array:
        self[name] = resampled_sums(np.array([run["scores"].get(name, 0) for run in self._runs]))
        return self[name]


def dialogue_tables(runs: list[Run]) -> list[Table]:
    sums: dict[str, Methods] = {
        benchmark: {method: _Sums(each) for method, each in by("method", own).items()}
        for benchmark, own in by("benchmark", runs).items()
    }
    locomo, memora, prefeval = (sums.get(name, {}) for name in ("locomo", "memora", "prefeval"))
    tables = [
        _locomo(locomo, sums.get("latency", {})),
        _memora(memora),
        _prefeval(prefeval),
        _ablations(locomo, memora),
        *_horizons(sums),
    ]
    return [table for table in tables if table.rows]


def _mean(sums: Sums, name: str, over: str = "questions", style: str = ".0f") -> str:
    count = sums[over][0]
    return format(sums[name][0] / count, style) if count else UNDEFINED


def _share(sums: Sums, name: str, over: str = "questions") -> str:
    return _mean(sums, name, over, ".1%").removesuffix("%")


def _ranged(figures: Array, sign: str = "") -> str:
    return "{} ({} to {})".format(*(f"{100 * end:{sign}z.1f}" for end in interval(figures)))


def _recall(sums: Sums) -> Array:
    return np.asarray(sums["recall"] / sums["questions"])


def _consistency(sums: Sums) -> Array:
    return np.asarray(sums["consistent"] / sums["questions"])


def _rows(methods: Methods, cells: Callable[[Sums], list[str]]) -> list[list[str]]:
    """SMA comes first, and each row ends in the context's size."""
    rows = []
    for name in sorted(methods.keys() - _ABLATIONS, key=[*_OURS, *methods].index):
        sums = methods[name]
        scores = [cell * (name != _EVERYTHING) for cell in cells(sums)]
        rows.append([f"sma, {name}" if name in _OURS else name, *scores, _mean(sums, "tokens")])
    return rows


def _locomo(methods: Methods, latency: Methods) -> Table:
    rows = _rows(
        methods, lambda s: [_ranged(_recall(s)), *(_share(s, k, f"{k} questions") for k in _KINDS)]
    )
    for row in rows:
        timed = latency.get(row[0].removeprefix("sma, "))
        row.append("" if timed is None else _mean(timed, "ms", style=".1f"))
        row.append("" if timed is None else _mean(timed, "adding", "messages", ".1f"))
    return Table(
        "dialogue-locomo",
        "LoCoMo: the share of evidence turns among 10 recalled",
        ["Method", "Recall", *map(str.capitalize, _KINDS), "Tokens", "Query, ms", "Add, ms"],
        rows,
        [
            f"In %. {_BRACKETS.format('conversations')} Tokens: of the items that cite those "
            "turns. Times are CPU time on the first conversation, with the encoder's."
        ],
    )


def _memora(methods: Methods) -> Table:
    def cells(sums: Sums) -> list[str]:
        rates = _share(sums, "missed"), _share(sums, "stale", "revised")
        return [*rates, _ranged(failure_rate(sums)), _ranged(_consistency(sums))]

    notes = [f"In %. {_BRACKETS.format('personas')}"]
    rivals = [methods[name] for name in methods.keys() - {*_OURS, *_ABLATIONS, _EVERYTHING}]
    if rivals and (ours := methods.get(_WHOLE)) is not None:
        fewest = min(map(failure_rate, rivals), key=lambda rates: rates[0])
        most = max(map(_consistency, rivals), key=lambda rates: rates[0])
        cut = 1 - failure_rate(ours) / np.maximum(fewest, 1e-9)
        gain = _consistency(ours) / np.maximum(most, 1e-9) - 1
        notes.append(
            f"Relative to the best baseline at each, in %: failures cut by {_ranged(cut)}, "
            f"against a target of 33; consistency up by {_ranged(gain)}, against a target of 41."
        )
        blame = np.array([ours[stage][0] for stage in _STAGES])
        shares = map("{} {:.0%}".format, _STAGES, blame / max(blame.sum(), 1e-9))
        notes.append(f"SMA's failures, by the earliest stage at fault: {', '.join(shares)}.")
    header = ["Method", "Missed", "Stale", "Failures", "Consistency", "Tokens"]
    title = "Memora: what a context of 512 tokens misses, or gives stale"
    return Table("dialogue-memora", title, header, _rows(methods, cells), notes)


def _prefeval(methods: Methods) -> Table:
    return Table(
        "dialogue-prefeval",
        "PrefEval: a preference, after 300 unrelated turns",
        ["Method", "In the context", "Marked as a preference", "Tokens"],
        _rows(methods, lambda sums: [_ranged(_recall(sums)), _share(sums, "preference")]),
        [f"In %, with at most 512 tokens. {_BRACKETS.format('the personas whose chat is used')}"],
    )


def _ablations(locomo: Methods, memora: Methods) -> Table:
    def figures(name: str) -> Array:
        own = memora[name]
        return np.stack([_recall(locomo[name]), failure_rate(own), _consistency(own)])

    names = [name for name in _ABLATIONS if name in memora and _WHOLE in memora]
    rows = [[n, *(_ranged(gap, "+") for gap in figures(n) - figures(_WHOLE))] for n in names]
    whole = [["with contrastive refinement: sma", *map(_ranged, figures(_WHOLE))]] if rows else []
    return Table(
        "dialogue-ablations",
        "What each part of the conversation memory is worth",
        ["Policy", "LoCoMo recall", "Memora failures", "Memora consistency"],
        whole + rows,
        [
            "SMA's figures in %, and each ablation's difference from them. "
            f"{_BRACKETS.format('people, paired')} Each fold's policy is trained once."
        ],
    )


def _horizons(sums: dict[str, Methods]) -> list[Table]:
    growth, ages, bands = [], [], (0, 7, 30, 90, 180)
    for name, title in {"locomo": "LoCoMo", "memora": "Memora"}.items():
        for part, own in sums.get(f"{name} growth", {}).items():
            sizes = (size(own[key][0] / own["histories"][0]) for key in ("budget", "bytes"))
            turns = (_mean(own, key, "histories", ",.0f") for key in ("heard", "turns"))
            growth.append([title, part, *sizes, *turns, _mean(own, "ms", style=".1f")])
        for method, own in sums.get(f"{name} ages", {}).items():
            ages.append([title, method, *(_share(own, f"found {n}", f"asked {n}") for n in bands)])
    return [
        Table(
            "dialogue-growth",
            "Long conversations, at a budget that forces forgetting",
            ["Data", "Days gone", "Budget", "Used", "Turns heard", "Turns held", "Query, ms"],
            growth,
            ["Means over the conversations. Times are CPU time, without the encoder's."],
            text_columns=2,
        ),
        Table(
            "dialogue-ages",
            "Evidence found, by its age in days",
            ["Data", "Method", "Under 7", "7 to 29", "30 to 89", "90 to 179", "180 or more"],
            ages,
            ["In %. Latest turns: as many as fit the same budget, searched by dense and BM25."],
            text_columns=2,
        ),
    ]
