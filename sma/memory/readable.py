"""The graph's terms and rules, in the user's own words and units.

A rule on a column of many codes, or on a date's cycle, names the column but not its values.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from sma._utils.arrays import rank_in_group
from sma.data.own.cells import category_features, known_signs
from sma.encoders.layout import Layout
from sma.memory.backend import Backend, Kind
from sma.prediction.reading import Reading
from sma.prediction.view import View
from sma.semantic.words import Words
from sma.storage.state import Array, Label
from sma.storage.table import CHUNK

_TERMS, _RULES = 8, 3  # The most that are shown of a label, or of a prediction.
_SAMPLE = 2048  # Episodes that show which rules are met often.
_ALIKE = 0.8  # An episode has a value if at most one of the 16 signs differs.
_CYCLES = ("time of year", "day of the month", "day of the week", "time of day")

Bounds = dict[int, tuple[float, float]]  # By coordinate: above what, and up to what.


def strongest(kinds: Sequence[Kind]) -> dict[Label, dict[str, list[str]]]:
    """Each label's strongest `terms` and `rules`, the strongest first."""
    wordings: dict[Label, dict[str, list[str]]] = defaultdict(lambda: {"terms": [], "rules": []})
    for kind in kinds:
        for role, most, pairs in (("terms", _TERMS, _terms(kind)), ("rules", _RULES, _rules(kind))):
            for number, wording in pairs:
                listed = wordings[kind.engine.vocabulary.labels[number - 1]][role]
                if wording and wording not in listed and len(listed) < most:
                    listed.append(wording)
    return wordings


def _terms(kind: Kind) -> Iterator[tuple[int, str]]:
    view, bank = kind.engine.view, kind.engine.bank
    if view.has_terms:
        terms = view.graph.terms.joined(view.new_terms)
        edges = terms.strongest(2 * _TERMS)
        # The graph has room for few spellings, and the texts that are held give more.
        texts = bank.texts(np.arange(len(bank))[:: len(bank) // (8 * CHUNK) + 1])
        known = Words(texts).spellings(terms.terms[edges].tolist()) | dict(terms.spellings)
        pairs = zip(terms.labels[edges].tolist(), terms.terms[edges].tolist(), strict=True)
        yield from ((label, known[term]) for label, term in pairs if term in known)


def _rules(kind: Kind) -> Iterator[tuple[int, str]]:
    """Labels and their rules, first those that most of its episodes meet and few others."""
    bank, rules = kind.engine.bank, kind.engine.graph.rules
    rows = np.flatnonzero(bank.in_force)
    if not len(rules) or not len(rows):
        return
    rows = rows[:: len(rows) // _SAMPLE + 1]
    met, labels = rules.met(bank.embeddings(rows)), rules.labels[rules.trees].astype(int)
    right = np.bincount(met[bank["label"][rows, None] == rules.labels], minlength=len(rules))
    strengths = right**2 / np.bincount(met.ravel(), minlength=len(rules)).clip(1) * rules.weights
    order = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths > 0)]
    for rule in order[rank_in_group(labels[order]) < 4 * _RULES].tolist():
        yield labels[rule], _wording(kind, rule)


def deciding_terms(view: View, text: str | None, label: int, rival: int) -> dict[str, float]:
    """The words of a text that most favour a label over its rival, with the logits they give."""
    if text is None or not view.has_terms:
        return {}
    reading = Reading(view, [text])
    lit = reading.lit(np.zeros(2, int), np.array([label, rival]))
    leads = (1 - 2 * lit.targets) * lit.features[:, 0] * lit.scales[0] * view.model.mix["terms"]
    spellings, totals = reading.words.spellings(lit.terms.tolist()), Counter[str]()
    for term, lead in zip(lit.terms.tolist(), leads.tolist(), strict=True):
        totals[spellings[term]] += lead
    return dict((+totals).most_common(_TERMS))


def deciding_rules(kind: Kind, query: Array, label: int, rival: int) -> dict[str, float]:
    """The rules of a query [d] that most favour a label over its rival, with their logits."""
    rules, totals = kind.engine.graph.rules, Counter[str]()
    if not len(rules):
        return {}
    met, signs = rules.met(query[None])[0], 1.0 * (rules.labels == label) - (rules.labels == rival)
    leads = rules.weights[met] * signs * kind.engine.model.mix["rules"]
    for tree in np.argsort(-leads, kind="stable")[: 3 * _RULES]:
        wording = _wording(kind, met[tree]) if leads[tree] > 0 else ""
        if wording:
            totals[wording] += leads[tree].item()
    return dict(totals.most_common(_RULES))


def _wording(kind: Kind, rule: int) -> str:
    """A rule in words, as in `age > 60.5 and smoker = yes`."""
    bounds: Bounds = {}
    for column, cut, above in kind.engine.graph.rules.conditions(rule):
        low, high = bounds.get(column, (-math.inf, math.inf))
        limit = _in_users_units(kind, column, cut)
        bounds[column] = (max(low, limit), high) if above else (low, min(high, limit))
    layout = kind.intake.layout
    if not layout:
        return " and ".join(_range(f"column {place}", *ends) for place, ends in bounds.items())
    start, phrases = kind.engine.model.width - layout.width, []
    names = iter([*layout.categories, *layout.vectors, *layout.dates, *np.repeat(layout.codes, 2)])
    for role, places in layout.parts:
        name, first = "" if role == "numbers" else str(next(names)), start + places.start
        tested = {at - first: bounds[at] for at in bounds if first <= at < start + places.stop}
        phrases += _conditions(layout, role, name, tested) if tested else []
    return " and ".join(dict.fromkeys(phrases))


def _conditions(layout: Layout, role: str, name: str, bounds: Bounds) -> list[str]:
    """The phrases for one part of a row, given `bounds` by place in that part."""
    if role in ("numbers", "value"):
        return [_range(name or layout.numbers[place], *ends) for place, ends in bounds.items()]
    if role == "date":
        cycles = [f"{name} has a certain {_CYCLES[(at - 1) // 2]}" for at in bounds if at]
        return cycles + ([_range(name, *map(_day, bounds[0]))] if 0 in bounds else [])
    values = np.array(layout.values.get(name, []), object)
    signs = category_features(values, layout.as_spelt)[:, list(bounds)]
    lows, highs = np.array(list(bounds.values()), signs.dtype).T
    meets = ((lows < signs) & (signs <= highs)).all(axis=1)
    if meets.all() or not meets.any():
        return [f"{name} has certain values"]
    if meets.mean() > 0.5:
        return [f"{name} is not {' or '.join(values[~meets])}"]
    return [f"{name} = {' or '.join(values[meets])}"]


def _range(name: str, low: float | date, high: float | date) -> str:
    above, up_to = (f"{end:.12g}" if isinstance(end, float) else str(end) for end in (low, high))
    if high == math.inf:
        return f"{name} > {above}"
    return f"{name} ≤ {up_to}" if low == -math.inf else f"{above} < {name} ≤ {up_to}"


def _day(days: float) -> float | date:
    return date(1970, 1, 1) + timedelta(min(max(days, -7e5), 2e6)) if math.isfinite(days) else days


def _in_users_units(kind: Kind, column: int, cut: float) -> float:
    """A cut in the user's units, with only the digits that its column's spread gives a meaning."""
    covariance, probes = kind.engine.graph.covariance, np.zeros((2, kind.engine.model.width))
    step = math.sqrt(covariance.spread * covariance.diagonal[column]) / 50 or 1e-3
    probes[:, column] = cut, cut + step
    low, high = map(float, _as_given(kind, probes)[:, column])
    return round(low, -math.floor(math.log10(high - low))) if high > low else low


def _as_given(kind: Kind, embeddings: Array) -> Array:
    """The `embeddings` [n, d], with a table's columns back in the units of its file."""
    given, layout = kind.engine.model.units.inverse(embeddings).astype(float), kind.intake.layout
    if layout and layout.width:
        given[:, -layout.width :] = layout.unscaled(given[:, -layout.width :])
    return np.asarray(given)


def drop_unheld_values(backend: Backend) -> None:
    """Forget each category's values that no episode has, since they are the user's text."""
    for kind in backend.kinds:
        layout, bank = kind.intake.layout, kind.engine.bank
        if not layout or not layout.values:
            continue
        known, held = list(known_signs(layout)), defaultdict[str, set[int]](set)
        for start in range(0, len(bank), CHUNK):
            rows = _as_given(kind, bank.embeddings(slice(start, start + CHUNK)))[:, -layout.width :]
            for name, places, signs in known:
                agreement = np.sign(rows[:, places]) @ signs.T / signs.shape[1]
                held[name].update(agreement.argmax(axis=1)[agreement.max(axis=1) > _ALIKE].tolist())
        kept = {name: [layout.values[name][n] for n in sorted(held[name])] for name in held}
        backend.put(kind._replace(intake=replace(kind.intake, layout=replace(layout, values=kept))))
