"""Each kind of part does its job, is counted, and comes back from a file."""

import pickle
import warnings
from copy import deepcopy
from importlib.metadata import EntryPoint

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.base import clone
from torch import nn
from torch_geometric import nn as geometric

from sma import SMAError, StoredMemory, SyntheticMemory, merge
from sma.evaluation.config import plan
from sma.evaluation.sweep import sweep
from sma.integrations.sklearn import SMAClassifier
from sma.storage.state import part, state_bytes
from tests.helpers import assert_same_state, blobs


def taught(budget="16kB", data=None, **settings):
    memory = SyntheticMemory(budget, period=60, **settings)
    memory.observe(*data or blobs(8, 60, noise=1.0))
    memory.consolidate()
    return memory


def accuracy(memory, noise=1.0):
    points, labels = blobs(8, 20, noise=noise, seed=1)
    return (memory.predict(points) == labels).mean()


PARTS = {
    "gnn": "Attentive",
    "network": "small",
    "readout": "Nearest",
    "sampler": "surprising",
    "eviction": "oldest_first",
}


@pytest.mark.parametrize("kind", PARTS)
def test_by_file_module_entry_point_or_object_a_part_is_the_same(mine, monkeypatch, kind):
    name = PARTS[kind]
    points = {kind: {"theirs": EntryPoint("theirs", f"mine:{name}", f"sma.{kind}s")}}
    monkeypatch.setattr("sma._utils.plugins.installed", points.get)
    ways = f"mine.py:{name}", f"mine:{name}", "theirs", getattr(mine, name)
    data, queries = blobs(4, 150, noise=1.5), blobs(4, 5, noise=1.5, seed=1)[0]
    first, *others = (taught("8kB", data, **{kind: way}) for way in ways)
    usual = taught("8kB", data)
    assert not np.allclose(first.predict_proba(queries), usual.predict_proba(queries), atol=1e-4)
    for other in others:
        assert_same_state(other.state(), first.state())
        np.testing.assert_array_equal(other.predict_proba(queries), first.predict_proba(queries))


def test_a_memory_of_nothing_but_users_parts_saves_stores_merges_and_goes_on(mine):
    parts = {kind: getattr(mine, name) for kind, name in PARTS.items() if kind != "network"}
    own = {"extra_rules": [mine.chain], "forgetting": {"signals": {mine.confused: 2}}}
    settings = parts | own | {"encoder": nn.Linear(16, 12), "gnn_settings": {"hidden": 5}}
    plugins = [*parts.values(), mine.chain, mine.confused, settings["encoder"]]
    memory, (points, labels) = taught("8kB", **settings), blobs(9, 30, noise=1.0, seed=2)
    assert memory.sizes()["evictions"] and memory.nbytes == state_bytes(memory.state()) <= 8000
    memory.save("memory")
    for left_out in range(len(plugins)):
        with pytest.raises(SMAError, match="pass plugins="):
            SyntheticMemory.load("memory", plugins=plugins[:left_out] + plugins[left_out + 1 :])
    with StoredMemory("memory.db", "8kB", period=60, **settings) as stored:
        stored.observe(*blobs(8, 60, noise=1.0))
        stored.consolidate()
    merge(["memory.db"], "merged.db", plugins=plugins)
    assert StoredMemory("merged.db", plugins=plugins).labels == memory.labels
    named = [f"mine.py:{each.__name__}" for each in plugins[:-1]] + plugins[-1:]
    copies = (
        SyntheticMemory.load("memory", plugins=named),
        StoredMemory("memory.db", plugins=plugins),
    )
    for each in (memory, *copies):
        each.observe(points, labels)
    for copy in copies:
        assert_same_state(copy.state(), memory.state())


def test_a_gnn_of_ones_own_trains_and_pays_for_its_weights(mine):
    original = mine.Attentive(17)
    before, memory = deepcopy(original.state_dict()), taught("9kB", gnn=original)
    weights = part(memory.state(), "model.gnn")
    assert state_bytes(weights) == 2 * sum(each.numel() for each in original.parameters())
    assert (
        any((weights[key] != own.half().numpy()).any() for key, own in before.items())
        and memory.nbytes <= 9000
        and accuracy(memory, noise=0.7) > 0.9
    )
    torch.testing.assert_close(original.state_dict(), before)
    memory.save("memory")
    with pytest.raises(SMAError, match="do not fit the gnn"):
        SyntheticMemory.load("memory", plugins=[mine.Attentive(17, hidden=3)])
    with pytest.raises(SMAError, match="too small"):
        taught("9kB", gnn=mine.Attentive, gnn_settings={"hidden": 200})


@pytest.mark.parametrize(
    ("layer", "settings"),
    [
        ("torch_geometric.nn:GCNConv", {}),
        (geometric.SAGEConv(-1, 4), {}),
        (geometric.GATConv, {"heads": 2, "out_channels": 3, "dropout": 0.5}),
        (geometric.RGCNConv, {"num_relations": 2}),
        (geometric.TransformerConv, {"edge_dim": 2}),
        (geometric.GINConv(nn.Linear(17, 16)), {}),
        (geometric.GraphSAGE, {"hidden_channels": 4, "num_layers": 2}),
        (geometric.SimpleConv, {}),
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value)[:30],
)
def test_a_bare_layer_of_torch_geometric_trains_and_loads(tmp_path, layer, settings):
    memory = taught(gnn=layer, gnn_settings=settings, gnn_edges=[0, 1])
    assert memory.state()["model.gnn.output"].any() and accuracy(memory, noise=0.7) > 0.9
    memory.save(tmp_path / "memory")
    loaded, points = SyntheticMemory.load(tmp_path / "memory", plugins=[layer]), blobs(noise=2)[0]
    np.testing.assert_array_equal(loaded.predict_proba(points), memory.predict_proba(points))


def test_edges_of_ones_own_kind_reach_the_gnn_in_training_and_prediction(mine):
    seen = {}

    class Spy(mine.Attentive):
        def forward(self, graph):
            seen[self.training] = graph
            return super().forward(graph)

    alike = np.random.default_rng(0).normal(size=(480, 16)), np.arange(480) // 60
    memory = taught(data=alike, gnn=Spy, extra_rules=[mine.chain], gnn_edges=[0, 7])
    assert memory.sizes()["nodes"] == 8  # All of them contend.
    memory.predict(np.zeros((1, 16)))
    own = seen[False].edge_type == 1
    assert own.sum() == 7 and (seen[False].edge_attr[own] == 1).all()
    assert (~own).sum() == 3 * 7 and (seen[True].edge_type == 1).any()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "gnn", geometric.GCNConv(16, 16)),
        lambda model: setattr(model, "network", nn.Linear(16, 16)),
        lambda model: setattr(model.gnn, "attention", nn.Linear(16, 99)),
    ],
)
def test_a_rule_that_swaps_layers_is_told_how_to_and_no_broken_file_is_made(mine, tmp_path, change):
    memory = SyntheticMemory(
        gnn=mine.Attentive, extra_rules=[lambda context: change(context.model)]
    )
    memory.observe(*blobs())
    before = set(tmp_path.iterdir())
    with pytest.raises(SMAError, match=r"as (gnn|network)=file\.py:Name"):
        memory.consolidate()
    try:
        memory.save(tmp_path / "memory")
    except SMAError:
        assert set(tmp_path.iterdir()) == before
    else:
        loaded = SyntheticMemory.load(
            tmp_path / "memory", plugins=[mine.Attentive, lambda context: None]
        )
        assert loaded.nbytes == memory.nbytes == state_bytes(memory.state())


def test_a_readout_of_ones_own_decides(mine):
    (points, labels), queries = blobs(4, 30, noise=2), blobs(4, 30, noise=2, seed=1)[0]
    memory = taught(None, (points, labels), readout=mine.Nearest(k=1))
    assert (memory.predict(queries) == labels[cdist(queries, points).argmin(1)]).mean() > 0.98


def test_a_rule_trains_a_readout_whose_weights_are_counted():
    class Weighted(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.scales = nn.Parameter(torch.ones(width))

        def forward(self, view, embeddings):
            gaps = torch.tensor(embeddings[:, None] - view.concepts.vectors)
            return (-(gaps * self.scales).square().mean(2)).softmax(1)

    def teach(context):
        rows, view, readout = np.arange(len(context.bank)), context.view(), context.model.readout
        optimiser = torch.optim.Adam(readout.parameters(), 0.1)
        for _ in range(10):
            optimiser.zero_grad()
            chances = readout(view, context.bank.embeddings(rows))[rows, view.owners]
            (-chances.clamp_min(1e-9).log().mean()).backward()
            optimiser.step()

    points, labels = blobs(3, 100, width=4, noise=0.1)
    points[:, 0] = 5 * np.random.default_rng(0).normal(size=300)
    whole = {"abstract": {"separation": 1e9, "novelty": 1e9}}
    memory = taught(
        data=(points, labels), readout=Weighted, extra_rules=[teach], rule_settings=whole
    )
    scales = memory.state()["model.readout.scales"]
    assert abs(scales[0]) < abs(scales[1:]).min() / 3
    assert memory.nbytes == state_bytes(memory.state())


def test_a_network_replays_in_proportion_to_the_sampler():
    replayed = []

    class Spy(nn.Linear):
        def forward(self, inputs):
            replayed.extend(inputs[:, 0].round().tolist() if self.training else [])
            return super().forward(inputs)

    def by_label(context, rows):
        context.state["calls"] = context.state.get("calls", 0) + np.ones(1, int)
        return np.array([0, 0, 1, 3])[context.bank["label"][rows]]

    labels = np.arange(240) % 3
    data = np.c_[labels, np.ones(240), -np.ones(240)], labels
    memory = taught(None, data, network=Spy(3, 4), sampler=by_label)
    assert np.bincount(np.int64(replayed)) / len(replayed) == pytest.approx(
        [0, 0.25, 0.75], abs=0.03
    )
    assert memory.sizes()["sampler.calls"] >= 4


def test_an_eviction_policy_chooses_what_goes_but_pinned_episodes_stay(mine):
    memory, (points, labels) = SyntheticMemory("8kB", eviction=mine.oldest_first), blobs(4, 200)
    memory.observe(points[:1], labels[:1], pinned=True)
    memory.observe(points[1:], labels[1:])
    pinned, *rest = memory.state()["bank.column.id"].tolist()
    assert (pinned, rest) == (1, list(range(801 - len(rest), 801))) and 100 < len(rest) < 400


def test_an_encoder_of_ones_own_takes_texts_numbers_or_images(mine):
    memory = SyntheticMemory(encoder="mine.py:letters")
    memory.observe(["aaa ab", "xyz zz"], ["first", "last"])
    assert memory.predict(["aab", "zzy"]).tolist() == ["first", "last"]
    assert memory.recall(["aaa ab"], k=1)[0][0].text == "aaa ab"

    memory = SyntheticMemory(encoder=lambda images: images.mean(axis=(2, 3)))
    images = np.eye(3, dtype=np.uint8)[:, :, None, None] * np.full((4, 4), 255, np.uint8)
    memory.observe(images, ["red", "green", "blue"])
    assert memory.recall(images[1:2] / 255, k=1)[0][0].distance < 1e-3
    assert memory.predict(images[:0]).tolist() == []


def test_an_encoder_with_other_weights_is_refused(tmp_path):
    taught(encoder=nn.Linear(16, 8)).save(tmp_path / "memory")
    with pytest.raises(SMAError, match="made with the encoder Linear@"):
        SyntheticMemory.load(tmp_path / "memory", plugins=[nn.Linear(16, 8)])


def test_two_objects_of_one_class_are_offered_in_turn(tmp_path):
    encoder, network = nn.Sequential(nn.Linear(16, 12)), nn.Sequential(nn.Linear(12, 8))
    (memory := taught(encoder=encoder, network=network)).save(tmp_path / "memory")
    loaded = SyntheticMemory.load(tmp_path / "memory", plugins=[encoder, network])
    assert_same_state(loaded.state(), memory.state())


def test_a_run_gives_every_method_ones_encoder_and_network(mine, blobs_benchmark, tmp_path):
    (tmp_path / "narrow.py").write_text("def first(rows):\n    return rows[:, :2]\n")
    own = {"network": "mine.py:small"}
    options = {"benchmark": "blobs", "methods": ["sma", "replay"], "sma": own, "replay": own}
    scores = []
    for encoder in ("identity", "narrow.py:first"):
        config, jobs = plan(options | {"encoder": encoder})
        scores.append([run["final_accuracy"] for run in sweep(jobs, config).runs])
    assert all(whole > narrow + 0.15 for whole, narrow in zip(*scores, strict=True))


def test_scikit_learn_clones_and_pickles_a_classifier_with_ones_parts(mine):
    settings = {"gnn": geometric.GCNConv, "extra_rules": ["mine.py:chain"]}
    fitted = clone(SMAClassifier(settings=settings)).fit(*blobs())
    assert pickle.loads(pickle.dumps(fitted)).score(*blobs(seed=1)) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gnn": lambda: print}, "must be a torch module"),
        ({"gnn": nn.Identity}, "Could not run the gnn"),
        ({"gnn": geometric.RGCNConv}, "Could not build the gnn .*num_relations"),
        ({"gnn": geometric.GCNConv, "gnn_settings": {"bias": nn.ReLU}}, "takes numbers, texts"),
        ({"network": nn.Linear(3, 3)}, r"Could not give inputs of shape \(16,\) to the network"),
        ({"network": nn.Tanh()}, "give it as the encoder"),
        ({"encoder": lambda rows: rows[:1]}, "1 rows, not 256"),
        ({"encoder": lambda rows: rows * np.nan}, "encoder .* gave: input 0 holds NaN"),
        ({"encoder": 3}, "A part is a name"),
        ({"readout": lambda view, x: np.ones((len(x), len(view.concepts)))}, "summing to 1"),
        ({"sampler": lambda context, rows: -rows}, "weight of 0 or more"),
        ({"eviction": lambda context, importance: [1]}, "a number for each episode"),
        ({"extra_rules": [lambda context: context.log(x=[1, 2])]}, "one number for x"),
    ],
)
def test_a_part_that_breaks_its_contract_is_named(settings, message):
    with pytest.raises(SMAError, match=message):
        accuracy(taught("9kB", **settings))


def test_the_log_is_taken_once_and_costs_no_bytes():
    def note(context):
        context.log(step=context.step, loss=torch.tensor([0.5], requires_grad=True), gap=np.nan)

    memory = taught(data=blobs(2, 60), extra_rules=[note])
    assert memory.take_log() == {
        "note.step": [(0, 0), (1, 1), (2, 2)],
        "note.loss": [(0, 0.5), (1, 0.5), (2, 0.5)],
        "note.gap": [(0, None), (1, None), (2, None)],
    }
    assert memory.take_log() == {}
    assert_same_state(memory.state(), taught(data=blobs(2, 60)).state())


def test_a_network_that_no_rule_trains_gets_one_warning(mine):
    listed = ["abstract", "link", "replay", "appraise", mine.chain]
    with pytest.warns(UserWarning, match="No rule has trained the network mlp:8") as caught:
        taught(network="mlp:8", rules=listed)
    assert len(caught) == 1

    def nudge(context):
        next(context.model.network.parameters()).data *= 1.01

    with warnings.catch_warnings(action="error"):
        taught(network="mlp:8", rules=[nudge, *listed])
        taught(network="mlp:8", extra_rules=[mine.chain])
        taught(rules=listed)
