import numpy as np
import pytest

from sma import SyntheticMemory
from sma.encoders.units import Units
from tests.helpers import bars, blobs


def fitted(rows, batch):
    units = Units.blank(rows.shape[1])
    for start in range(0, len(rows), batch):
        units = units.updated(rows[start : start + batch])
    return units


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_normal_columns_get_their_deviation_whatever_comes_first(batch):
    deviations = np.array([1e-6, 1, 1e6, 3])
    rows = np.random.default_rng(0).normal(size=(1000, 4)) * deviations + [5, -1e4, 0, 0]
    rows[1], rows[500, 3] = rows[0] + 1e-4 * deviations, 1e12
    units = fitted(rows, batch)
    assert (np.abs(np.log(units.scales / deviations)) < np.log(1.6)).all()
    np.testing.assert_allclose(
        units.inverse(units(rows)) / deviations, rows / deviations, 1e-4, 1e-4
    )


def test_a_rare_flag_counts_no_more_than_a_common_one_and_a_constant_for_nothing():
    flags = np.random.default_rng(0).random((2000, 4)) < [0.5, 0.1, 0.005, 2]
    scores = fitted(flags.astype(float), 100)(np.array([[0.0] * 4, [1] * 4]))
    steps = scores[1] - scores[0]
    assert (steps[:3] > 1).all() and (steps[:3] < 3).all() and steps[3] == 0


@pytest.mark.parametrize("budget", ["256MiB", "32kB"])
@pytest.mark.parametrize("width", [2, 31, 32])
def test_offset_and_scale_do_not_matter(width, budget):
    (points, labels), random = blobs(4, 200, width, width**0.5 / 3), np.random.default_rng(0)
    scales = 10 ** random.uniform(-5, 5, width)

    def answers(rows):
        (memory := SyntheticMemory(budget)).observe(rows[::2], labels[::2])
        return memory.predict(rows[1::2])

    assert (answers(scales * (points + 1e9 * np.ones(width))) == answers(points)).mean() > 0.98


def test_recall_measures_in_the_users_own_units():
    points = np.random.default_rng(0).normal(size=(300, 3)) * [100, 1, 1] + 5000
    (memory := SyntheticMemory()).observe(points, np.arange(300) % 2)
    query = points[7] + [900, 0, 0]
    (found,), distances = memory.recall(query[None], k=1)[0], np.square(points - query).sum(1)
    assert found.id - 1 == distances.argmin()
    assert found.distance == pytest.approx(distances.min(), rel=0.03)


def test_only_pictures_get_a_network():
    images, labels = bars()
    shuffled = images.reshape(100, -1)[:, np.random.default_rng(0).permutation(256)]
    for inputs, trains in ((images, True), (shuffled.reshape(images.shape), False)):
        memory, copy = SyntheticMemory(), SyntheticMemory()
        memory.reserve(images.shape[1:], 4)
        memory.observe(inputs, labels)
        copy.restore(memory.state())
        assert [any(True for _ in own.network.parameters()) for own in (memory, copy)] == [
            trains
        ] * 2


@pytest.mark.parametrize("seed", range(12))
def test_a_column_that_lies_on_one_side_of_its_first_centre_keeps_its_scale(seed):
    random = np.random.default_rng(seed)
    rows = np.maximum(random.normal(-0.3, 1, size=(20, 1)), 0)
    units = Units.blank(1).updated(rows)
    for batch in random.uniform(0.1, 2, size=(10, 32, 1)):
        units, rows = units.updated(batch), np.vstack([rows, batch])
        assert units.scales[0] > rows.std() / 3
