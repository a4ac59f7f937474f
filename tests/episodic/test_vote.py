import numpy as np
import pytest
import torch

from sma.episodic.vote import episodic_vote


@pytest.mark.parametrize("episodes", [0, 1, 4, 30])
def test_the_vote_is_its_definition_with_the_full_covariance(episodes):
    random = np.random.default_rng(0)
    queries, stored = random.normal(size=(5, 8)), random.normal(size=(episodes, 8))
    shape = np.eye(8) + stored.T @ stored / 0.5
    lengths = np.einsum("ij,jk,ik->i", queries, np.linalg.inv(shape), queries)
    volume = np.linalg.det(shape) ** (1 / 8)
    expected = np.log((0.1 + (queries**2).sum(1)) / (0.1 + volume * lengths))
    votes = episodic_vote(torch.tensor(queries), torch.tensor(stored), prior=0.5, floor=0.1)
    np.testing.assert_allclose(votes, expected, atol=0.01)
