"""What a memory does with pixels when it is told nothing about them."""

import numpy as np
import pytest
import torch

from sma import StoredMemory, SyntheticMemory, merge
from sma.encoders.layers import build_network
from sma.storage.state import state_bytes
from sma.storage.weights import Weights
from tests.helpers import assert_same_state, bars


def trains(memory):
    return bool(list(memory.network.parameters()))


@pytest.mark.parametrize(
    ("shape", "settings", "expected"),
    [
        ((1, 16, 16), {}, True),
        ((3, 64, 17), {"budget": "200kB"}, True),
        ((20, 20), {"budget": None}, True),
        ((256,), {}, False),
        ((1, 8, 8), {}, False),
        ((1, 65, 65), {}, False),
        ((16, 16, 16), {}, False),
        ((1, 16, 16), {"budget": "199kB"}, False),
        ((1, 16, 16), {"network": "none"}, False),
        ((1, 16, 16), {"keep_episodes": False}, False),
        ((1, 16, 16), {"rules": ["abstract", "link"]}, False),
    ],
)
def test_images_get_a_network_where_one_can_be_trained(shape, settings, expected):
    memory, inputs = SyntheticMemory(**settings), np.random.default_rng(0).random((8, *shape))
    memory.observe(inputs.cumsum(-1) / shape[-1], [0, 1] * 4)  # Smooth, as pictures are.
    memory.consolidate()
    assert trains(memory) == expected
    assert len(memory.predict(inputs)) == 8


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (-60_000, 60_000), (1e-6, 0)])
def test_the_network_learns_shapes_that_pixels_confuse_at_any_scale(scale, offset):
    def accuracy(**settings):
        (train, labels), (test, truth) = bars(120, (24, 24)), bars(200, (24, 24), seed=1)
        (memory := SyntheticMemory(period=120, **settings)).observe(scale * train + offset, labels)
        return (memory.predict(scale * test + offset) == truth).mean()

    assert accuracy() > max(0.9, accuracy(network="none") + 0.2)


def test_brightness_alone_tells_labels_apart():
    labels = np.arange(128) % 2
    noise = np.random.default_rng(0).normal(0, 0.05, (128, 1, 16, 16))
    images = 0.3 + 0.4 * labels[:, None, None, None] + noise
    (memory := SyntheticMemory(period=64)).observe(images[:64], labels[:64])
    assert (memory.predict(images[64:]) == labels[64:]).all()


def test_eight_bit_weights_are_near_the_originals_and_round_only_once():
    network, _ = build_network("auto", (3, 32, 32))
    before = [weights.clone() for weights in network.parameters()]
    weights, twin = Weights(), Weights()
    weights.put("network", network)
    assert weights.nbytes < 1.03 * sum(own.numel() for own in before)
    for old, new in zip(before, network.parameters(), strict=True):
        assert (old - new).abs().max() <= old.abs().max() / 127
    other, _ = build_network("auto", (3, 32, 32))
    twin.put("network", other)
    twin.restore(weights.state())
    twin.round()
    assert all(map(torch.equal, network.parameters(), other.parameters()))
    assert_same_state(twin.state(), weights.state())


def test_coded_images_are_more_and_go_on_the_same_from_any_file(tmp_path):
    settings = {"budget": "16kB", "network": "conv:4-4-4", "bits": 3}
    settings["rule_settings"] = {"represent": {"passes": 2}}
    memory, plain = SyntheticMemory(**settings), SyntheticMemory(**settings, entropy_coded=False)
    images, labels = bars(400, (1, 24, 24))
    with StoredMemory(tmp_path / "memory.db", **settings) as stored:
        for each in (memory, plain, stored):
            each.observe(images[:350], labels[:350])
    memory.save(tmp_path / "snapshot")
    copies = SyntheticMemory.load(tmp_path / "snapshot"), StoredMemory(tmp_path / "memory.db")
    for each in (memory, *copies):
        each.observe(images[350:], labels[350:])
        assert each.nbytes == state_bytes(each.state()) <= 16_000
        assert_same_state(each.state(), memory.state())
    assert memory.sizes()["episodes"] > 2 * plain.sizes()["episodes"]


def test_stored_memories_of_images_merge_unless_asked_to_train(tmp_path):
    for seed in range(2):
        with StoredMemory(tmp_path / f"{seed}.db") as memory:
            memory.observe(*bars(8, seed=seed))
    merge([tmp_path / "0.db", tmp_path / "1.db"], tmp_path / "both.db")
    assert StoredMemory(tmp_path / "both.db").sizes()["episodes"] == 16
    with StoredMemory(tmp_path / "trained.db", network="auto") as memory:
        memory.observe(*bars(8))
    assert trains(StoredMemory(tmp_path / "trained.db"))
