"""The episodic vote: how much better a concept explains a query, given its episodes."""

import torch
from torch import Tensor


def episodic_vote(queries: Tensor, episodes: Tensor, prior: float, floor: float) -> Tensor:
    """Queries z [m, d] and episodes E [n, d], both less the concept's centre, to votes [m].

    The episodes show in which directions the concept varies: its covariance is taken to be
    proportional to S = I + E'E / prior. The vote is the log-likelihood ratio, per dimension, of a
    heavy-tailed distribution with that shape to one with the shape I:

        log(floor + z'z) - log(floor + det(S)^(1/d) z' S^-1 z)

    With no episodes it is 0. Woodbury's identity leaves only an n x n system to solve.
    """
    gram = episodes @ episodes.T / prior
    # The relative term keeps the factorisation sound beside an episode that is vastly far out.
    gram.diagonal().mul_(1 + 1e-4).add_(1)
    factor = torch.linalg.cholesky_ex(gram).L
    projected = torch.linalg.solve_triangular(factor, episodes @ queries.T, upper=False)
    lengths = queries.square().sum(1)
    unexplained = (lengths - projected.square().sum(0) / prior).clamp_min(0)
    volume = (2 * factor.diagonal().log().sum() / queries.shape[1]).exp()
    votes: Tensor = ((floor + lengths) / (floor + volume * unexplained)).log()
    return votes
