import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from sma import SyntheticMemory
from sma.reporting.graph import draw_graph, label_graph, lay_out
from tests.helpers import blobs


def themed(*pieces):
    """Each piece is a theme and a graph, and no edge joins two of them."""
    labels = nx.Graph()
    for number, (theme, piece) in enumerate(pieces):
        names = {node: f"{number} {node}" for node in piece}
        labels.add_nodes_from(names.values(), **({} if theme is None else {"theme": theme}))
        labels.add_edges_from(((names[a], names[b]) for a, b in piece.edges), similar=True)
    return labels


CLIQUE, LONE, PAIR = nx.complete_graph(12), nx.empty_graph(1), nx.path_graph(2)
GRAPHS = {
    "one label": [(0, LONE)],
    "a lone label in a theme": [(0, CLIQUE), (1, CLIQUE), (0, LONE)],
    "a lone label in a theme of its own": [(0, CLIQUE), (1, LONE)],
    "a lone label with no theme": [(0, CLIQUE), (None, LONE)],
    "small components": [(0, CLIQUE), (0, PAIR), (1, PAIR), (2, PAIR)],
    "no edges": [(0, nx.empty_graph(40))],
    "many themes": [(theme, PAIR) for theme in range(150)],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_labels_are_evenly_spread_in_their_themes_discs(name):
    labels = themed(*GRAPHS[name])
    places, discs = lay_out(labels)
    points = np.array([places[node] for node in labels])
    assert pdist(points).min(initial=1) >= 1
    assert np.ptp(points, axis=0).max() <= 3 * len(labels) ** 0.5
    for node, theme in labels.nodes(data="theme"):
        around = [d.theme for d in discs if np.hypot(*np.subtract(places[node], d[1:3])) < d.radius]
        assert around == [theme]


def test_linked_labels_lie_near_each_other():
    labels = themed((0, nx.grid_2d_graph(6, 6)))
    places = lay_out(labels)[0]
    lengths = [np.hypot(*np.subtract(places[a], places[b])) for a, b in labels.edges]
    assert np.mean(lengths) < 0.6 * pdist(list(places.values())).mean()


def test_a_parent_with_no_theme_lies_among_its_kin():
    labels = themed((0, CLIQUE), (1, CLIQUE))
    for child, parent in (("1 0", "up"), ("1 1", "up"), ("0 0", "up"), ("up", "top")):
        labels.add_edge(child, parent, parent=parent)
    places, (disc, _) = lay_out(labels)
    assert disc.theme == 1
    for parent in ("up", "top"):
        assert np.hypot(*np.subtract(places[parent], disc[1:3])) < disc.radius


@pytest.mark.parametrize("newest", [1, 3])
def test_unconsolidated_labels_leave_the_rest_room_in_the_picture(newest):
    memory, (points, labels) = SyntheticMemory(rules=["abstract", "link"]), blobs(12 + newest, 8)
    memory.observe(points[labels < 12], labels[labels < 12])
    memory.consolidate()
    memory.observe(points[labels >= 12] + 20, labels[labels >= 12])
    assert nx.number_of_isolates(label_graph(memory.graph())) == newest
    (figure := draw_graph(memory.graph())).draw_without_rendering()
    (axes,) = figure.axes
    dots = np.concatenate([own.get_offsets() for own in axes.collections[1:]])
    inches = axes.transData.transform(dots) / figure.dpi
    assert len(inches) == 12 + newest and pdist(inches).min() > 0.5
    assert (inches > 0).all() and (inches < figure.get_size_inches()).all()


def test_the_legend_of_many_themes_leaves_the_graph_most_of_the_picture():
    graph = nx.MultiDiGraph()
    for n in range(120):
        graph.add_node(f"label {n}", kind="label", label=f"a long name\n{n} " * 9, theme=n // 2)
    (figure := draw_graph(graph)).draw_without_rendering()
    assert figure.axes[0].get_position().width > 0.5
    assert figure.legends[0].get_title().get_text() == "Themes (24 of 60)"
    assert figure.legends[0].get_window_extent().height < figure.bbox.height
