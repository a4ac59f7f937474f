"""Tables of conversation memory. Intervals resample people: conversations, or personas."""

from collections.abc import Callable

import numpy as np

from sma.evaluation.statistics import AGES, failure_rate
from sma.reporting.judgement import judgement_tables
from sma.reporting.people import BRACKETS, Methods, Sums, average, ranged, share, summed
from sma.reporting.results import Array, Run
from sma.reporting.table import Table, size

_LEFT_OUT, _WHOLE, _EVERYTHING = "its data left out", "cross-validated", "full history"
_OURS, _FUSION = (_LEFT_OUT, _WHOLE), "tuned fusion"
_SETS = {"locomo": "LoCoMo", "memora": "Memora", "prefeval": "PrefEval"}
_SETS |= {"assistant": "Assistant chats", "friends": "Friends' chats"}
_KINDS = ("single-hop", "multi-hop", "temporal", "open-domain")
_STAGES = ("filter", "consolidate", "recall")


def dialogue_tables(runs: list[Run]) -> list[Table]:
    sums = summed(runs)
    tables = [
        _evidence({title: sums[name] for name, title in _SETS.items() if name in sums}),
        _locomo(sums.get("locomo", {}), sums.get("latency", {})),
        _memora(sums.get("memora", {})),
        _ablations(
            *(sums.get(n, {}) for n in ("locomo ablations", "assistant ablations", "stories"))
        ),
        *_horizons(sums),
        *judgement_tables(sums),
    ]
    return [table for table in tables if table.rows]


def _found(sums: Sums) -> Array:
    return np.asarray(sums["evidence"] / sums["questions"])


def _evidence(sets: dict[str, Methods]) -> Table:
    sets = {title: own for title, own in sets.items() if {_LEFT_OUT, _FUSION} <= own.keys()}
    names = [_LEFT_OUT, _FUSION, "dense", "BM25"] * bool(sets)
    rows = [[_title(n), *(share(own[n], "evidence") for own in sets.values())] for n in names]
    leads = [ranged(_found(own[_LEFT_OUT]) - _found(own[_FUSION]), "+") for own in sets.values()]
    tokens = [average(own[_LEFT_OUT], "tokens") for own in sets.values()]
    rows += [["sma less fusion", *leads], ["sma's tokens", *tokens]] * bool(sets)
    note = (
        "In %. SMA's policy has seen nothing of the set that it is tested on. The baselines' "
        f"weights are tuned on that set's other people. {BRACKETS.format('people, paired')}"
    )
    title = "The share of the evidence that is within 512 tokens"
    return Table("dialogue-evidence", title, ["Method", *sets], rows, [note])


def _title(method: str) -> str:
    return f"sma, {method}" if method in _OURS else method


def _recall(sums: Sums) -> Array:
    return np.asarray(sums["recall"] / sums["questions"])


def _consistency(sums: Sums) -> Array:
    return np.asarray(sums["consistent"] / sums["questions"])


def _rows(methods: Methods, cells: Callable[[Sums], list[str]]) -> list[list[str]]:
    """SMA comes first, and each row ends in the context's size."""
    rows = []
    for name in sorted(methods, key=[*_OURS, *methods].index):
        sums = methods[name]
        scores = [cell * (name != _EVERYTHING) for cell in cells(sums)]
        rows.append([_title(name), *scores, average(sums, "tokens")])
    return rows


def _locomo(methods: Methods, latency: Methods) -> Table:
    rows = _rows(
        methods, lambda s: [ranged(_recall(s)), *(share(s, k, f"{k} questions") for k in _KINDS)]
    )
    for row in rows:
        timed = latency.get(row[0].removeprefix("sma, "))
        row.append("" if timed is None else average(timed, "ms", style=".1f"))
        row.append("" if timed is None else average(timed, "adding", "messages", ".1f"))
    return Table(
        "dialogue-locomo",
        "LoCoMo: the share of evidence turns among 10 recalled",
        ["Method", "Recall", *map(str.capitalize, _KINDS), "Tokens", "Query, ms", "Add, ms"],
        rows,
        [
            f"In %. {BRACKETS.format('conversations')} Tokens: of the items that cite those "
            "turns. Times are CPU time on the first conversation, with the encoder's."
        ],
    ).mark_best(dict.fromkeys(["Recall", *map(str.capitalize, _KINDS)], max))


def _memora(methods: Methods) -> Table:
    def cells(sums: Sums) -> list[str]:
        rates = share(sums, "missed"), share(sums, "stale", "revised")
        return [*rates, ranged(failure_rate(sums)), ranged(_consistency(sums))]

    notes = [f"In %. {BRACKETS.format('personas')}"]
    if (ours := methods.get(_WHOLE)) is not None:
        blame = np.array([ours[stage][0] for stage in _STAGES])
        shares = map("{} {:.0%}".format, _STAGES, blame / max(blame.sum(), 1e-9))
        notes.append(f"SMA's failures, by the earliest stage at fault: {', '.join(shares)}.")
    header = ["Method", "Missed", "Stale", "Failures", "Consistency", "Tokens"]
    title = "Memora: what a context of 512 tokens misses, or gives stale"
    table = Table("dialogue-memora", title, header, _rows(methods, cells), notes)
    return table.mark_best({"Missed": min, "Stale": min, "Failures": min, "Consistency": max})


def _ablations(locomo: Methods, assistant: Methods, stories: Methods) -> Table:
    def figures(name: str) -> Array:
        own = assistant[name]
        told = own["story evidence"] / np.maximum(own["story questions"], 1)
        return np.stack([_recall(locomo[name]), _found(locomo[name]), _found(own), told])

    rows = [["sma", *map(ranged, figures("sma"))]] if assistant else []
    for name in [*assistant][1:]:
        rows.append([name, *(ranged(gap, "+") for gap in figures(name) - figures("sma"))])
    notes = [
        "SMA's figures in %, and each ablation's difference from them. The policies have seen "
        f"neither set, and each is trained once. {BRACKETS.format('people, paired')}"
    ]
    for own in stories.values():
        notes.append(
            f"Of the pairs of scenes of one story, {share(own, 'both', 'told')}% are in one "
            f"narrative. Of the pairs in one narrative, {share(own, 'both', 'bound')}% are of one "
            "story."
        )
    header = ["Policy", "LoCoMo, in 10 turns", "LoCoMo", "Assistant chats", "Their stories"]
    title = "What each part of recall adds to the evidence that is found"
    return Table("dialogue-ablations", title, header, rows, notes)


def _horizons(sums: dict[str, Methods]) -> list[Table]:
    growth, ages = [], []
    for name, title in {"locomo": "LoCoMo", "memora": "Memora"}.items():
        for part, own in sums.get(f"{name} growth", {}).items():
            sizes = (size(own[key][0] / own["histories"][0]) for key in ("budget", "bytes"))
            turns = (average(own, key, "histories", ",.0f") for key in ("heard", "turns"))
            growth.append([title, part, *sizes, *turns, average(own, "ms", style=".1f")])
        for method, own in sums.get(f"{name} ages", {}).items():
            ages.append([title, method, *(share(own, f"found {n}", f"asked {n}") for n in AGES)])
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
