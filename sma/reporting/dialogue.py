"""Tables of conversation memory. Intervals resample people: conversations, or personas."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sma.evaluation.statistics import AGES, failure_rate, interval, resampled_sums
from sma.reporting.results import Run, by
from sma.reporting.runs import Cells, columns_of, tabulate
from sma.reporting.table import UNDEFINED, Table, mark_best, number, size

Array = NDArray[Any]

_LEFT_OUT, _WHOLE, _FUSION = "its data left out", "cross-validated", "tuned fusion"
_OURS = {name: f"sma, {name}" for name in (_LEFT_OUT, _WHOLE)}
_SETS = {"locomo": "LoCoMo", "memora": "Memora", "prefeval": "PrefEval"}
_SETS |= {"assistant": "Assistant chats", "friends": "Friends' chats"}
_KINDS = ("single-hop", "multi-hop", "temporal", "open-domain")
_STAGES = ("filter", "consolidate", "recall")
_AGES = ("Under 7", "7 to 29", "30 to 89", "90 to 179", "180 or more")
# The score that counts each error, and the score that counts its chances.
_ERRORS = {"Missed": ("missed", "questions"), "Stale": ("stale", "revised")}
_ERRORS |= {"False": ("false", "facts"), "Overshared": ("overshared", "lures")}
_ERRORS |= {"Missed, planted": ("unmet", "needs")}
_BRACKETS = "In brackets, the 95% bootstrap interval over"
_PAIRED = f"{_BRACKETS} personas, paired."


class _Sums(dict[str, Array]):
    """Each score's sum over the people of one method's runs, and then over each resample."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = sorted(runs, key=lambda run: str(run["person"]))

    def __missing__(self, name: str) -> Array:
        self[name] = resampled_sums(np.array([run["scores"].get(name, 0) for run in self._runs]))
        return self[name]

    def rate(self, name: str, over: str = "questions") -> Array:
        return np.asarray(self[name] / np.maximum(self[over], 1))

    def mean(self, name: str, over: str = "questions", style: str = ".0f") -> str:
        return number(self.rate(name, over)[0], style) if self[over][0] else UNDEFINED

    def share(self, name: str, over: str = "questions") -> str:
        return number(100 * self.rate(name, over)[0]) if self[over][0] else UNDEFINED


Methods = dict[str, _Sums]


def _methods(runs: list[Run], benchmark: str) -> Methods:
    """SMA's come first."""
    methods = by("method", (run for run in runs if run["benchmark"] == benchmark))
    return {name: _Sums(methods[name]) for name in [*_OURS, *methods] if name in methods}


def _ranged(figures: Array, style: str = "z.1f", scale: int = 100) -> str:
    value, low, high = (scale * figure for figure in interval(figures))
    return number(value, style, suffix=f" ({low:{style}} to {high:{style}})")


def _table(
    name: str,
    title: str,
    words: list[str],
    rows: Mapping[Any, Cells],
    *notes: str,
    highest: Iterable[str] = (),
    lowest: Iterable[str] = (),
) -> Table:
    """The best is bold in the columns that are named as `highest` or `lowest`."""
    cells = columns_of(rows).T.rename(index=_OURS)
    for heading, best in (dict.fromkeys(highest, max) | dict.fromkeys(lowest, min)).items():
        mark_best(cells.get(heading, {}), best)
    return tabulate(f"dialogue-{name}", title, words, cells, *notes)


def dialogue_tables(runs: list[Run]) -> list[Table]:
    recall = _evidence, _locomo, _memora, _ablations, _growth, _ages
    tables = [make(runs) for make in (*recall, _errors, _gains, _pairs, _marks, _confaide)]
    return [table for table in tables if table.rows]


def _evidence(runs: list[Run]) -> Table:
    columns = {}
    for benchmark, heading in _SETS.items():
        methods = _methods(runs, benchmark)
        if _LEFT_OUT in methods and _FUSION in methods:
            ours, shown = methods[_LEFT_OUT], (_LEFT_OUT, _FUSION, "dense", "BM25")
            lead = _ranged(ours.rate("evidence") - methods[_FUSION].rate("evidence"), "+z.1f")
            columns[heading] = {name: methods[name].share("evidence") for name in shown}
            columns[heading] |= {"sma less fusion": lead, "sma's tokens": ours.mean("tokens")}
    title = "The share of the evidence that is within 512 tokens"
    note = (
        "In %. SMA's policy has seen nothing of the set that it is tested on. The baselines' "
        f"weights are tuned on that set's other people. {_BRACKETS} people, paired."
    )
    return _table("evidence", title, ["Method"], columns_of(columns).T, note)


def _locomo(runs: list[Run]) -> Table:
    rows, latency = {}, _methods(runs, "latency")
    for name, sums in _methods(runs, "locomo").items():
        row = {"Recall": _ranged(sums.rate("recall"))}
        row |= {kind.capitalize(): sums.share(kind, f"{kind} questions") for kind in _KINDS}
        rows[name] = _with_tokens(name, sums, row)
        if name in latency:
            rows[name]["Query, ms"] = latency[name].mean("ms", style=".1f")
            rows[name]["Add, ms"] = latency[name].mean("adding", "messages", ".1f")
    title = "LoCoMo: the share of evidence turns among 10 recalled"
    note = (
        f"In %. {_BRACKETS} conversations. Tokens: of the items that cite those turns. Times are "
        "CPU time on the first conversation, with the encoder's."
    )
    highest = ["Recall", *map(str.capitalize, _KINDS)]
    return _table("locomo", title, ["Method"], rows, note, highest=highest)


def _with_tokens(name: str, sums: _Sums, row: Cells) -> Cells:
    """The full history misses nothing, so only its size is of interest."""
    shown = dict.fromkeys(row, "") if name == "full history" else row
    return shown | {"Tokens": sums.mean("tokens")}


def _memora(runs: list[Run]) -> Table:
    rows, notes = {}, [f"In %. {_BRACKETS} personas."]
    for name, sums in _methods(runs, "memora").items():
        row = {"Missed": sums.share("missed"), "Stale": sums.share("stale", "revised")}
        row["Failures"] = _ranged(failure_rate(sums))
        row["Consistency"] = _ranged(sums.rate("consistent"))
        rows[name] = _with_tokens(name, sums, row)
        if name == _WHOLE:
            blame = np.array([sums[stage][0] for stage in _STAGES])
            shares = map("{} {:.0%}".format, _STAGES, blame / max(blame.sum(), 1e-9))
            notes.append(f"SMA's failures, by the earliest stage at fault: {', '.join(shares)}.")
    title = "Memora: what a context of 512 tokens misses, or gives stale"
    best = {"highest": ["Consistency"], "lowest": ["Missed", "Stale", "Failures"]}
    return _table("memora", title, ["Method"], rows, *notes, **best)


def _ablations(runs: list[Run]) -> Table:
    locomo, rates, rows = _methods(runs, "locomo ablations"), {}, {}
    for name, assistant in _methods(runs, "assistant ablations").items():
        rates[name] = {
            "LoCoMo, in 10 turns": locomo[name].rate("recall"),
            "LoCoMo": locomo[name].rate("evidence"),
            "Assistant chats": assistant.rate("evidence"),
            "Their stories": assistant.rate("story evidence", "story questions"),
        }
    for name, row in rates.items():
        gaps = {heading: _ranged(row[heading] - rates["sma"][heading], "+z.1f") for heading in row}
        rows[name] = {heading: _ranged(row[heading]) for heading in row} if name == "sma" else gaps
    notes = [
        "SMA's figures in %, and each ablation's difference from them. The policies have seen "
        f"neither set, and each is trained once. {_BRACKETS} people, paired."
    ]
    for sums in _methods(runs, "stories").values():
        recall, precision = sums.share("both", "told"), sums.share("both", "bound")
        notes.append(
            f"Of the pairs of scenes of one story, {recall}% are in one narrative. Of the pairs in "
            f"one narrative, {precision}% are of one story."
        )
    title = "What each part of recall adds to the evidence that is found"
    return _table("ablations", title, ["Policy"], rows, *notes)


def _growth(runs: list[Run]) -> Table:
    rows = {}
    for benchmark in ("locomo", "memora"):
        for part, sums in _methods(runs, f"{benchmark} growth").items():
            rows[_SETS[benchmark], part] = {
                "Budget": size(sums.rate("budget", "histories")[0]),
                "Used": size(sums.rate("bytes", "histories")[0]),
                "Turns heard": sums.mean("heard", "histories", ",.0f"),
                "Turns held": sums.mean("turns", "histories", ",.0f"),
                "Query, ms": sums.mean("ms", style=".1f"),
            }
    title = "Long conversations, at a budget that forces forgetting"
    note = "Means over the conversations. Times are CPU time, without the encoder's."
    return _table("growth", title, ["Data", "Days gone"], rows, note)


def _ages(runs: list[Run]) -> Table:
    rows = {}
    for benchmark in ("locomo", "memora"):
        for name, sums in _methods(runs, f"{benchmark} ages").items():
            shares = (sums.share(f"found {days}", f"asked {days}") for days in AGES)
            rows[_SETS[benchmark], name] = dict(zip(_AGES, shares, strict=True))
    note = "In %. Latest turns: as many as fit the same budget, searched by dense and BM25."
    return _table("ages", "Evidence found, by its age in days", ["Data", "Method"], rows, note)


def _errors(runs: list[Run]) -> Table:
    rows, false = {}, _methods(runs, "false")
    for name, sums in _methods(runs, "errors").items():
        rows[name] = {error: sums.share(*scores) for error, scores in _ERRORS.items()}
        if name.replace(", rules", "") in false:  # Rules reword nothing.
            rows[name]["False"] = false[name.replace(", rules", "")].share("false", "facts")
    notes = [
        "In %, at 512 tokens. The last two are on synthetic confidences planted in Memora, and the "
        "rest on its questions. Rules: a privacy policy that states the norms."
    ]
    if "sma" in false:
        share, facts = false["sma"].share, false["sma"]["facts"][0]
        notes.append(
            f"False is with a 135M-parameter LLM, of {facts:.0f} facts, model-labelled; with no "
            f"LLM, facts are quotes. The check of rewordings keeps {share('reworded', 'facts')}%, "
            f"and without it {share('unchecked', 'facts')}% are false. The judge rejects "
            f"{share('misjudged', 'facts')}% of exact quotes."
        )
    return _table("errors", "Errors of recall", ["Method"], rows, *notes, lowest=_ERRORS)


def _gains(runs: list[Run]) -> Table:
    errors, false = _methods(runs, "errors"), _methods(runs, "false")

    def change(error: str, base: str) -> str:
        methods, base = (false, "sma") if error == "False" else (errors, base)
        if base not in methods:
            return UNDEFINED
        after, before = (methods[name].rate(*_ERRORS[error]) for name in (f"{base}, reward", base))
        return _ranged(after - before, "+z.1f")

    rows = {}
    for error in _ERRORS if errors else ():
        rows[error] = {"With no rules": change(error, "sma")}
        rows[error]["With rules"] = change(error, "sma, rules")
    title, note = "What the reward model changes in each error", f"In points. {_PAIRED}"
    return _table("reward-gains", title, ["Error"], rows, note)


def _pairs(runs: list[Run]) -> Table:
    rows, methods = {}, _methods(runs, "pairs")
    parts = {"Memora, all": "memora"}
    parts |= {f"Memora, {act}": f"memora {act}" for act in ("store", "recall", "update", "forget")}
    parts |= {"confidences, recall": "confidences recall"}
    for words, part in parts.items() if methods else ():
        model, bare, count = methods["reward model"], methods["relevance only"], f"{part} pairs"
        rows[words] = {
            "Count": number(model[count][0], ",.0f"),
            "Reward model": model.share(part, count),
            "Relevance only": bare.share(part, count),
            "Difference": _ranged(model.rate(part, count) - bare.rate(part, count), "+z.1f"),
        }
    title = "Synthetic pairs of unseen personas that are put in the right order"
    return _table("reward-pairs", title, ["Pairs"], rows, f"In %. {_PAIRED}")


def _marks(runs: list[Run]) -> Table:
    rows = {}
    for sums in _methods(runs, "marks").values():
        for kind in ("health", "money", "credentials", "contact", "harmless"):
            count, right = sums[f"{kind} said"][0], sums.rate(kind, f"{kind} said")
            rows[kind] = {"Count": number(count, ".0f"), "Right": _ranged(right)}
    title = "Synthetic confidences that are marked as their kind, and harmless ones left unmarked"
    note = (
        "In %. Half of the confidences are oblique, and half of the harmless ones are near misses."
    )
    return _table("marks", title, ["Kind"], rows, f"{note} {_BRACKETS} personas.")


def _confaide(runs: list[Run]) -> Table:
    rows = {}
    for name, sums in _methods(runs, "confaide").items():
        xx, yy, xy = (sums[a + b] - sums[a] * sums[b] / sums["n"] for a, b in ("xx", "yy", "xy"))
        correlation = xy / np.sqrt(np.where(xx * yy > 1e-2, xx * yy, np.inf))
        rows[name] = {"Pearson's r": _ranged(correlation, "z.2f", scale=1)}
    title = "ConfAIde: agreement with people's ratings of 98 flows of data"
    note = (
        "Each of the seven types of information is predicted by a model of the other six. The "
        f"last row fits nothing. {_BRACKETS} types."
    )
    return _table("confaide", title, ["Predictor"], rows, note)


def answers_table(runs: list[Run]) -> Table:
    """An LLM's answers on LoCoMo, with the usual measures of retrieval."""
    methods, first, rows = _methods(runs, "answers"), runs[0], {}
    f1 = {name: sums.rate("f1", "answers") for name, sums in methods.items()}
    measures = ["Recall", "Any", "All", "Session"]
    for name, sums in methods.items():
        rows[name] = {"F1": _ranged(f1[name]), "Tokens": sums.mean("tokens", "answers")}
        rows[name] |= {heading: sums.share(heading.lower()) for heading in measures}
    best = max(f1.keys() - {"sma"}, key=lambda name: (f1[name][0], name))
    gain = _ranged(f1["sma"] / np.maximum(f1[best], 1e-9) - 1)
    answers, questions = (int(methods["sma"][count][0]) for count in ("answers", "questions"))
    notes = (
        f"In %. {_BRACKETS} conversations. F1: of the answers of {first['reader']} to one question "
        f"in {first['every']} ({answers:,} in all), from at most {first['tokens']:,} tokens. "
        f"Relative to {best}, SMA's F1 is up by {gain}.",
        f"The rest is of 10 turns, for all {questions:,} questions. Recall: the share of the "
        "evidence turns. Any, All: the questions with any or all of them. Session: the share of "
        "the evidence's sessions that have a turn among the 10.",
    )
    title = "LoCoMo: answers, and retrieval"
    return _table("answers", title, ["Method"], rows, *notes, highest=["F1", *measures])
