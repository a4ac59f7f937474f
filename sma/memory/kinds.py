"""Several kinds of input in one memory: each has a core, and they share labels and the budget.

The first kind's vocabulary lists every label of the memory, and another's only its own.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from sma._utils.errors import DoesNotFit
from sma.encoders.intake import Intake
from sma.episodic.bank import REPLACED
from sma.episodic.copies import replaced_by
from sma.memory import erasure, inspection
from sma.memory.classifier import ClassifierCore
from sma.memory.descriptions import descriptions_of, parents_of
from sma.memory.inspection import Episode, Evidence
from sma.storage.labels import Label, Vocabulary
from sma.storage.state import Array
from sma.storage.table import ALL_ROWS, ID_SPAN

_QUERY_CHUNK = 16384


class Kind(NamedTuple):
    """Users see its core's ids raised by `base`. It has no `name` if it takes any input."""

    name: str | None
    intake: Intake
    core: ClassifierCore
    base: int = 0

    def own(self, ids: Array) -> Array:
        """Those of the memory's `ids` that are this kind's, as its core knows them."""
        return np.asarray(ids[ids // ID_SPAN == self.base // ID_SPAN] - self.base)

    def probabilities(self, vectors: Array, names: Vocabulary | None = None) -> Iterator[Array]:
        """Of some queries at a time, over the `names` or else over its own labels."""
        core, own = self.core, self.core.vocabulary
        for chunk in np.split(vectors, range(_QUERY_CHUNK, len(vectors), _QUERY_CHUNK)):
            chances = core.view.label_probabilities(core.model.embed(chunk), len(own))
            if names is not None and names is not own:
                columns = own.extended(names.labels).numbers(names.labels)
                chances = np.pad(chances, ((0, 0), (0, 1)))[:, np.minimum(columns, len(own))]
            yield chances

    def shown(self, episodes: list[Episode]) -> list[Episode]:
        return [replace(e, id=e.id + self.base) for e in episodes] if self.base else episodes


def explained(
    kinds: Sequence[Kind], own: Kind, found: list[list[Evidence]]
) -> list[list[Evidence]]:
    """One kind's evidence with the memory's ids, and with what any kind was told of its labels."""
    texts = {k: text for kind in kinds for k, text in descriptions_of(kind.core).items() if text}
    parents = {k: up for kind in kinds for k, up in parents_of(kind.core).items()}

    def shown(evidence: Evidence) -> Evidence:
        line = [evidence.label]
        while line[-1] in parents and parents[line[-1]] not in line:
            line.append(parents[line[-1]])
        return replace(
            evidence,
            node=evidence.node and evidence.node + own.base,
            episodes=own.shown(evidence.episodes),
            description=texts.get(evidence.label),
            parents=line[1:],
        )

    return [list(map(shown, each)) for each in found]


def least_bytes(core: ClassifierCore) -> int:
    return core.least_bytes(len(core.vocabulary), core.vocabulary.nbytes)


def share(budget: int, cores: Sequence[ClassifierCore], floors: Sequence[int]) -> None:
    """Each may hold its floor and an equal part of the rest, or else all that the others leave.

    So one that is over its part makes way as another grows, and no byte is set aside unused.
    """
    if sum(floors) > budget:
        raise DoesNotFit(
            f"A budget of {budget:,} bytes is too small: SMA needs {sum(floors):,} for the models, "
            f"labels and any pinned episodes of {len(floors)} kinds of input."
        )
    part = (budget - sum(floors)) // len(cores)
    for core, floor in zip(cores, floors, strict=True):
        left = budget - sum(other.nbytes for other in cores if other is not core)
        core.resize(max(floor + part, left))


def used_labels(core: ClassifierCore, rows: Array | slice = ALL_ROWS) -> set[Label]:
    uses = np.bincount(np.concatenate([core.bank["label"][rows], core.graph.nodes["label"]]))
    return {core.vocabulary.labels[number] for number in np.flatnonzero(uses[1:])}


def known_labels(kinds: Sequence[Kind]) -> list[Label]:
    """All but those whose every example was corrected, as a misspelt label's is."""
    everyone = kinds[0].core.vocabulary.labels if kinds else []
    if not any("aside" in kind.core.bank.stored for kind in kinds):
        return list(everyone)
    known = set[Label]()
    for kind in kinds:
        known |= used_labels(kind.core, kind.core.bank["aside"] != REPLACED)
    return [label for label in everyone if label in known]


def erase(kinds: Sequence[Kind], ids: Array, labels: Sequence[Label]) -> int:
    """What an episode has replaced goes with it, and a label's name with its last use."""
    count, kept = 0, set[Label]()
    for kind in reversed(kinds):
        core, gone = kind.core, set(labels)
        listed = [] if kind.base else [own for own in core.vocabulary.labels if own in kept]
        if len(kinds) > 1:
            gone |= set(core.vocabulary.labels) - used_labels(core) - set(listed)
        known = [label for label in core.vocabulary.labels if label in gone]
        bank, numbers = core.bank, core.vocabulary.numbers(known) + 1
        rows = np.flatnonzero(np.isin(bank["id"], kind.own(ids)) | np.isin(bank["label"], numbers))
        count += erasure.erase(core, np.union1d(rows, replaced_by(bank, rows)), numbers, listed)
        kept |= set(core.vocabulary.labels)
    return count


def sizes(kinds: Sequence[Kind]) -> dict[str, int]:
    total = Counter(inspection.sizes(None))
    for kind in kinds:
        total.update(inspection.sizes(kind.core))
    return dict(total)


def label_counts(kinds: Sequence[Kind]) -> list[dict[str, Any]]:
    totals: dict[Label, Counter[str]] = {}
    for kind in kinds:
        for counts in inspection.label_counts(kind.core):
            totals.setdefault(counts.pop("label"), Counter()).update(counts)
    return [{"label": label, **counts} for label, counts in totals.items()]


def themes(kinds: Sequence[Kind]) -> list[list[Label]]:
    """A label has its theme from the first kind that has examples of it."""
    found: list[list[Label]] = []
    for kind in kinds:
        placed = {label for theme in found for label in theme}
        found += ([x for x in theme if x not in placed] for theme in inspection.themes(kind.core))
    return sorted(filter(None, found), key=len, reverse=True)


def graph(kinds: Sequence[Kind]) -> Any:
    """Every kind's graph, joined at the labels. A concept says in `input` of which kind it is."""
    if len(kinds) == 1:
        return inspection.as_networkx(kinds[0].core)
    whole: Any = nx.MultiDiGraph()
    everyone = kinds[0].core.vocabulary.labels if kinds else []
    nodes = {label: f"label {number}" for number, label in enumerate(everyone, 1)}
    for kind in kinds:
        own = inspection.as_networkx(kind.core)
        own.remove_nodes_from([node for node, role in own.nodes(data="kind") if role == "theme"])
        names = {f"label {n}": nodes[x] for n, x in enumerate(kind.core.vocabulary.labels, 1)}
        for node in own.nodes - names.keys():
            word, _, number = node.rpartition(" ")
            if number.isdecimal():
                names[node], own.nodes[node]["input"] = (
                    f"{word} {int(number) + kind.base}",
                    kind.name,
                )
        whole = nx.compose(whole, nx.relabel_nodes(own, names))
    for theme, labels in enumerate(themes(kinds)):
        whole.add_node(f"theme {theme}", kind="theme")
        for label in labels:
            whole.nodes[nodes[label]]["theme"] = theme
            whole.add_edge(nodes[label], f"theme {theme}", kind="member")
    return whole
