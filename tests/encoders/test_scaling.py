import numpy as np
import pytest

from sma.encoders.layout import Layout
from sma.encoders.scaling import Scaling

POINTS = np.random.default_rng(0).normal(size=(500, 40))


def test_units_and_offsets_make_no_difference():
    other = POINTS * np.geomspace(1e-6, 1e6, 40) + np.geomspace(1e-3, 1e12, 40)
    expected = Scaling.of(POINTS)(POINTS)
    np.testing.assert_allclose(Scaling.of(other, embedding=True)(other), expected, atol=1e-4)
    assert expected.std() == pytest.approx(1, abs=0.05)


def test_an_embedding_is_left_as_it_is():
    layout = Layout(vectors={"v": 40}).fitted(POINTS)
    np.testing.assert_array_equal(layout.scaled(POINTS), POINTS.astype(np.float32))


def test_a_typo_neither_flattens_its_column_nor_swamps_the_others():
    points = POINTS[:, :2].copy()
    points[0, 0] = 1e9
    scaled = Scaling.of(points)(points)
    assert scaled[1:, 0].std() == pytest.approx(1, abs=0.1)
    assert scaled[0, 0] < 70


def test_constant_and_missing_features_stay_finite():
    scaling = Scaling.of(np.array([[0.0, 5.0, np.nan]]))
    scaled = scaling(np.array([[0, 5, np.nan], [3, 20, 3]]))
    np.testing.assert_allclose(scaled, [[0, 0, 0], [3 * np.arcsinh(1)] * 3], rtol=1e-6)
