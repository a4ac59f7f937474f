"""How well a query matches one entry spreads to those that the graph joins it to.

The messages have no weights, and all of them reach the policy, which is the network's learned
readout (as in SIGN, Frasca et al. 2020). So training never passes a message twice.
"""

import numpy as np
import torch
from torch_geometric.utils import scatter

from sma.dialogue.schema import ENTITY, MENTIONS, NARRATIVE
from sma.dialogue.view import View
from sma.storage.state import Array


def messages(view: View, matches: Array) -> dict[str, Array]:
    """For `matches` [entries, m] of at least 0, what each entry receives along each path."""
    bank, nodes, graph, size = view.bank, view.nodes, view.graph, len(matches)
    sent = matches * view.known[:, None]

    def pooled(values: Array, groups: Array, reduce: str = "max") -> Array:
        """[size + 1, m] by group. The last row, for the group -1, is zero."""
        own = groups >= 0
        return _scatter(values[own], groups[own], size + 1, reduce)

    turn_entry, turns = view.turn_entry, view.turns
    by_turn = pooled(sent, turn_entry)
    received = {"turn": by_turn[turn_entry]}
    for name, step in {"before": -1, "after": 1, "two before": -2, "two after": 2}.items():
        received[name] = by_turn[neighbours(view, step)]

    scenes = np.full(size + 1, -1)
    scenes[turns] = np.unique(bank["scene"][turns], return_inverse=True)[1]
    received["scene"] = pooled(by_turn, scenes)[scenes[turn_entry]]
    received["scene mean"] = pooled(by_turn, scenes, "mean")[scenes[turn_entry]]

    narratives = np.concatenate([bank["concept"], nodes["narrative"]])
    narratives = np.where(narratives > 0, len(bank) + nodes.rows(narratives), -1)
    by_narrative = pooled(sent, narratives)
    received["narrative"] = by_narrative[narratives]
    received["headline"] = np.vstack([matches, 0 * matches[:1]])[narratives]

    links = graph.links(MENTIONS)
    sources, entities = (
        len(bank) + nodes.rows(graph.edges[e][links]) for e in ("source", "target")
    )
    outgoing = np.where((view.kind == NARRATIVE)[:, None], by_narrative[:-1], sent)
    # An entity that everything mentions says nothing.
    rare = 1 / np.sqrt(np.bincount(entities, minlength=size).clip(2) / 2)[entities, None]
    named = matches * (view.kind == ENTITY)[:, None]
    for name, values in {"entity": pooled(outgoing[sources], entities), "named": named}.items():
        reached = pooled(values[entities] * rare, sources)
        received[name] = reached[:-1]
        received[f"narrative's {name}"] = reached[narratives]
    return received


def neighbours(view: View, step: int) -> Array:
    """For each entry, the turn `step` places after its own in the same scene, or -1."""
    turns, scenes = view.turns, view.bank["scene"]
    places = np.arange(len(turns)) + step
    others = turns[places.clip(0, len(turns) - 1)]
    joined = (places >= 0) & (places < len(turns)) & (scenes[others] == scenes[turns])
    found = np.full(len(view.turn_entry) + 1, -1)
    found[turns[joined]] = others[joined]
    return np.asarray(found[view.turn_entry])


def _scatter(values: Array, groups: Array, size: int, reduce: str) -> Array:
    source, index = torch.as_tensor(values, dtype=torch.float32), torch.as_tensor(groups)
    return np.asarray(scatter(source, index, dim=0, dim_size=size, reduce=reduce))
