import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from sma.episodic.bank import EpisodicBank
from sma.storage.codec import RotatedCodec
from sma.storage.state import state_bytes
from sma.storage.table import VectorTable
from tests.helpers import assert_same_state

WIDTH = 11
STEPS = st.lists(st.tuples(st.sampled_from("aaecm"), st.integers(0, 12)), min_size=1, max_size=10)


@given(steps=STEPS, k=st.integers(0, 30))
def test_search_agrees_with_brute_force_whatever_happened_before(steps, k):
    random, anchors = np.random.default_rng(0), VectorTable(RotatedCodec(WIDTH))
    anchors.add(random.normal(size=(2, WIDTH)), 8)
    bank, texts = EpisodicBank(anchors.codec, anchors), {}
    queries = random.normal(size=(3, WIDTH)).astype(np.float32)
    for step, size in steps:
        if step == "a":
            ids = bank.add(
                random.normal(size=(size, WIDTH)), 8, concept=random.integers(3, size=size)
            )
            texts |= {number: "é\0" * number for number in ids.tolist()}
            bank.set_texts(bank.rows(ids), [texts[number] for number in ids.tolist()])
        elif step == "e":
            gone = random.permutation(list(texts))[:size].astype(int)
            bank.remove(bank.rows(gone))
            texts = {number: text for number, text in texts.items() if number not in gone}
        elif step == "c":
            bank.coarsen(random.integers(1, 9, len(bank)))
        else:
            anchors.write(np.array([size % 2]), random.normal(size=(1, WIDTH)), 8)

        rows, distances = bank.search(queries, k)
        exact = cdist(queries, bank.vectors(), "sqeuclidean")
        assert rows.shape == (3, min(k, len(texts)))
        np.testing.assert_allclose(distances, np.sort(exact)[:, :k], atol=1e-3)
        np.testing.assert_allclose(distances, np.take_along_axis(exact, rows, 1), atol=1e-3)
        assert dict(zip(bank["id"], map(bank.text, range(len(bank))), strict=True)) == texts
        assert bank.nbytes == state_bytes(bank.state())

    copy = EpisodicBank(anchors.codec, anchors)
    copy.restore(bank.state())
    assert_same_state(copy.state(), bank.state())
    np.testing.assert_array_equal(copy.vectors(), bank.vectors())


def test_an_anchor_makes_the_same_bits_lose_less():
    random, anchors = np.random.default_rng(0), VectorTable(RotatedCodec(64))
    centre = random.normal(size=(1, 64))
    anchors.add(centre, 8)
    vectors, bank = (
        centre + 0.1 * random.normal(size=(50, 64)),
        EpisodicBank(anchors.codec, anchors),
    )
    anchored, plain = (bank.rows(bank.add(vectors, 1, concept=concept)) for concept in (1, 0))
    errors = [np.square(bank.vectors(rows) - vectors).mean() for rows in (anchored, plain)]
    assert errors == pytest.approx([0.01 * 0.36, 1.01 * 0.36 * centre.var()], rel=0.25)
