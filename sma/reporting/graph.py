"""A picture of a memory's graph, with each label in a disc with the rest of its theme.

Springs alone let whatever has no edge drift off, which squeezes the rest into a sliver. Here they
only choose among evenly spread places, so a graph need not be connected.
"""

from collections import Counter, defaultdict
from textwrap import fill
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from sma.reporting.table import plain

_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
_SPREAD = 0.65  # With this, no two seeds of a sunflower are nearer than 1.
_RIM, _GAP = 0.6, 0.5  # From a disc's outermost label to its edge, and between two discs.
_WIDTH = 1.3  # Of the whole, over its height.
_NAMED = 2  # Labels named in the legend for each theme: all of them would be unreadable.
_LONGEST_NAME = 36
_FEW = 30  # Up to so many labels, each is named.
_ROWS, _COLUMNS = 12, 2  # Of the legend, which must leave room for the graph.
_HALO = [withStroke(linewidth=2.5, foreground="white")]


def draw_graph(graph: Any) -> Figure:
    """Draw a dot for each label, in a disc for each theme, with lines between similar labels.

    Described labels have a ring, and parents are squares with dashed lines to their children.

    Args:
        graph: What `memory.graph()` returned.

    Returns:
        A Matplotlib figure. Write it to a file with `figure.savefig("graph.png")`.
    """
    labels = label_graph(graph)
    places, discs = lay_out(labels)
    figure = Figure(figsize=(12, 7), layout="constrained")
    axes = figure.subplots()
    area = min(60, 12000 / max(len(labels), 1))
    lines = [(places[a], places[b]) for a, b, similar in labels.edges(data="similar") if similar]
    width = min(0.5, 20 / max(len(lines), 1) ** 0.5)
    axes.add_collection(LineCollection(lines, colors="#bbbbbb", linewidths=width, zorder=1))
    dots = []
    for theme, x, y, radius in sorted(discs, key=lambda disc: (disc.theme is None, disc.theme)):
        colour, title = colour_of(theme), "none" if theme is None else str(theme + 1)
        axes.add_patch(Circle((x, y), radius, color=colour, alpha=0.12, linewidth=0, zorder=0))
        members = [node for node, data in labels.nodes.items() if data.get("theme") == theme]
        members.sort(key=lambda node: -labels.degree(node))
        names = [labels.nodes[node]["label"][:_LONGEST_NAME] for node in members[:_NAMED]]
        count = f"{title}: {len(members)} label{'s' * (len(members) > 1)}"
        entry = plain("\n".join([count, *(" ".join(name.split()) for name in names)]))
        xs, ys = np.array([places[node] for node in members]).T
        dots.append(axes.scatter(xs, ys, s=area, color=colour, linewidths=0, label=entry, zorder=2))
        if len(labels) > _FEW:
            axes.text(x, y, title, ha="center", va="center", weight="bold", path_effects=_HALO)
    marks = _draw_knowledge(axes, labels, places, 1.7 * area)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()
    if listed := dots[: _ROWS * _COLUMNS - len(marks)]:
        figure.legend(
            handles=listed + marks,
            title="Themes" + f" ({len(listed)} of {len(dots)})" * (len(listed) < len(dots)),
            loc="outside right center",
            frameon=False,
            fontsize=8,
            markerscale=(36 / area) ** 0.5,
            ncols=-(-len(listed + marks) // _ROWS),
        )
    return figure


def colour_of(theme: int | None) -> str:
    if theme is None:
        return "#999999"
    return to_hex(colormaps["tab20"]((2 * theme + theme // 10) % 20))  # The dark ten come first.


def _draw_knowledge(axes: Any, labels: Any, places: Any, area: float) -> list[Any]:
    """A ring marks a described label. A parent is named, with a dashed line to each child."""
    links = [(a, b, parent) for a, b, parent in labels.edges(data="parent") if parent]
    parents, marks = sorted({parent for *_, parent in links}), []
    if lines := [(places[a], places[b]) for a, b, _ in links]:
        axes.add_collection(
            LineCollection(lines, colors="#666666", linewidths=0.5, linestyles="--")
        )
    described = [node for node, text in labels.nodes(data="description") if text]
    for name, marker, nodes in (("described", "o", described), ("parent", "s", parents)):
        if nodes:
            xs, ys = np.array([places[node] for node in nodes]).T
            style = {"facecolors": "none" if marker == "o" else "black", "edgecolors": "black"}
            marks.append(axes.scatter(xs, ys, area, marker=marker, lw=0.6, label=name, **style))
    parents.sort(key=lambda node: -labels.degree(node))
    for node in labels if len(labels) <= _FEW else parents[:_FEW]:
        name = plain(fill(labels.nodes[node]["label"][:_LONGEST_NAME], 14))
        style = {"textcoords": "offset points", "ha": "center", "va": "top"}
        axes.annotate(name, places[node], (0, -7), size=8, path_effects=_HALO, **style)
    return marks


class Disc(NamedTuple):
    """Its `theme` is None for the labels that have none."""

    theme: int | None
    x: float
    y: float
    radius: float


def label_graph(graph: Any) -> Any:
    """The labels of `memory.graph()`. An edge is `similar`, or has the `parent` of its two ends."""
    labels: Any = nx.Graph()
    labels.add_nodes_from((n, data) for n, data in graph.nodes.items() if "label" in data)
    edges = list(graph.edges(data="kind"))
    owner = {a: b for a, b, kind in edges if kind == "member" and b in labels}
    for source, target, kind in edges:
        if kind == "parent":
            labels.add_edge(source, target, parent=target)
        elif kind == "similar" and len({owner.get(source), owner.get(target)} - {None}) == 2:
            labels.add_edge(owner[source], owner[target], similar=True)
    return labels


def lay_out(labels: Any) -> tuple[dict[str, tuple[float, float]], list[Disc]]:
    """The place of each node of a `label_graph`, at least 1 from any other, and the discs."""
    groups = _groups(labels)
    group_of = {node: n for n, members in enumerate(groups.values()) for node in members}
    ties = np.zeros((len(groups), len(groups)))
    for a, b in labels.edges:
        ties[group_of[a], group_of[b]] += 1
    offsets = [_within(labels, members) for members in groups.values()]
    radii = [float(np.abs(offset).max()) + _RIM for offset in offsets]
    places, discs = dict[str, tuple[float, float]](), []
    for number, (theme, centre) in enumerate(zip(groups, _pack(radii, ties + ties.T), strict=True)):
        points = (centre + offsets[number]).tolist()
        places |= {n: (p.real, p.imag) for n, p in zip(groups[theme], points, strict=True)}
        discs.append(Disc(theme, float(centre.real), float(centre.imag), radii[number]))
    return places, discs


def _groups(labels: Any) -> dict[int | None, list[str]]:
    """Largest first. A parent with no theme goes with most of its nearest kin that have one."""
    themes = dict(labels.nodes(data="theme"))
    family = labels.edge_subgraph((a, b) for a, b, up in labels.edges(data="parent") if up).copy()
    groups = defaultdict(list)
    for node in labels:
        layers = nx.bfs_layers(family, [node]) if node in family else [[node]]
        votes = Counter[int]()
        for layer in layers:
            votes.update(sorted(themes[n] for n in layer if themes[n] is not None))
            if votes:
                break
        groups[max(votes, key=votes.__getitem__, default=None)].append(node)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _within(labels: Any, members: list[str]) -> NDArray[np.complex128]:
    """About 0: the seeds of a sunflower, dealt out as nearly as can be where springs put them."""
    order = np.arange(len(members))
    seeds = _SPREAD * np.sqrt(order + 0.5) * np.exp(1j * _GOLDEN_ANGLE * order)
    theme: Any = nx.empty_graph(members)  # A subgraph's order would change from run to run.
    theme.add_edges_from((a, b) for a, b in labels.edges(members) if b in theme)
    sprung = nx.spring_layout(theme, seed=0)
    agreement = np.array([sprung[node] for node in members]) @ [seeds.real, seeds.imag]
    return np.asarray(seeds[linear_sum_assignment(agreement, maximize=True)[1]] - seeds.mean())


def _pack(radii: list[float], ties: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Centres. Each disc takes the free spot nearest the middle and those that it is tied to."""
    reach = 2 * np.linalg.norm(np.add(radii, _GAP))
    steps = np.linspace(-reach, reach, 201)
    spots = (steps + 1j * steps[:, None]).ravel()
    outlying = np.hypot(spots.real / _WIDTH, spots.imag)
    room, centres = np.full(len(spots), np.inf), np.zeros(len(radii), np.complex128)
    for number, radius in enumerate(radii):
        cost, pull = outlying + 1e6 * np.maximum(radius + _GAP - room, 0), ties[number, :number]
        if pull.any():
            cost += 0.3 * np.abs(spots - np.average(centres[:number], weights=pull))
        centres[number] = spots[cost.argmin()]
        room = np.minimum(room, np.abs(spots - centres[number]) - radius)
    return centres
