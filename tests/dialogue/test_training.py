from dataclasses import replace

import pytest
import torch

from sma.data.conversations.invented import invented_history
from sma.dialogue import train_reward
from sma.dialogue.policy import Policy
from sma.dialogue.training.examples import Case, make_example
from sma.dialogue.training.labels import UNKNOWN
from sma.dialogue.training.losses import advantages, contrastive_loss
from sma.dialogue.training.traces import Stage, Traces, trace
from sma.dialogue.training.train import Training, train
from sma.encoders.hashing import HashingEncoder


def threaded(history):  # So that binding has answers too.
    turns = [replace(turn, thread=f"session {turn.thread[-1]}") for turn in history.turns]
    return replace(history, turns=turns)


@pytest.fixture(scope="module")
def examples():
    histories = map(invented_history, [0, *range(8, 32, 2)])
    return [make_example(threaded(history), HashingEncoder(128)) for history in histories]


def outcome(policy, example):
    torch.manual_seed(0)
    seen = torch.ones(len(example.columns))
    with torch.no_grad():
        return torch.cat(
            [trace(policy, example, c, seen, seen).outcomes for c in example.cases]
        ).mean()


def test_advantages_are_relative_to_the_group():
    rewards = torch.tensor([[1.0, 5], [2, 5], [3, 5]])
    assert advantages(rewards).flatten().tolist() == pytest.approx([-1, 0, 0, 0, 1, 0], abs=1e-3)


@pytest.mark.parametrize(("reward", "steps"), [("outcome", 2000), ("stages", 600)])
@pytest.mark.slow
def test_a_reward_alone_improves_the_outcome_on_an_unseen_history(examples, reward, steps):
    before, after = (train([examples[1:]], Training(n, 0.02, rewards=[reward])) for n in (1, steps))
    assert outcome(after, examples[0]) > outcome(before, examples[0]) + 0.05


@pytest.mark.slow
def test_a_reward_model_alone_teaches_the_policy_its_taste():
    sides = [{"action": "recall", "relevance": value} for value in (0, 1)]
    contrary = train_reward([{"context": "user", "chosen": sides[0], "rejected": sides[1]}])
    seen, unseen = (
        make_example(threaded(invented_history(n)), HashingEncoder(128), reward=contrary)
        for n in (0, 2)
    )

    def earned(steps):
        policy, total = train([[seen]], Training(steps, rewards=[])), 0
        for case in unseen.cases:
            total += case.rewards[
                policy("recall", case.features.float())[:, 0].topk(10).indices
            ].mean()
        return total / len(unseen.cases)

    assert earned(150) > earned(1) + 0.1


@pytest.mark.parametrize("blocking", [["filter", "relate"], ["relate"], []])
def test_contrast_blames_only_the_earliest_stage_that_went_wrong(blocking):
    """Of two traces, the first picks the evidence, candidate 0, and the second does not."""
    cites, none = torch.tensor([[True], [False]]), torch.zeros(2, 0, dtype=torch.bool)
    case = Case(*[None] * 5, cites, none, none)
    chances = {name: torch.zeros(2, 1, requires_grad=True) for name in ("filter", "relate")}
    stages = {
        name: Stage(own, torch.tensor([0]), torch.tensor([[0, 0], [name in blocking, 0]]).bool())
        for name, own in chances.items()
    }
    scores, picks = torch.zeros(2, 2, requires_grad=True), torch.tensor([[0], [1]])
    contrastive_loss(Traces(case, stages, scores, picks, picks >= 0, None)).backward()
    moved = {
        name: own.grad[own.grad != 0].tolist()
        for name, own in (chances | {"recall": scores}).items()
        if own.grad is not None and own.grad.any()
    }
    assert moved == {[*blocking, "recall"][0]: [-0.5, 0.5]}


@pytest.mark.slow
def test_stage_rewards_teach_the_filter_and_the_policy_survives_its_file(examples, tmp_path):
    train([examples[1:]], Training(120)).save(tmp_path / "policy.safetensors")
    policy, unseen = Policy.load(tmp_path / "policy.safetensors"), examples[0]
    answers = unseen.answers["filter"]
    right = policy("filter", unseen.features["filter"].float()).argmax(1) == answers
    assert right[answers != UNKNOWN].float().mean() > 0.9
    assert 0.2 < (answers == 1).float().mean() < 0.8


def test_without_the_gnn_no_message_reaches_recall(examples):
    policy = train([examples[1:]], Training(5, gnn=False))
    features = examples[0].cases[0].features.float()
    received = torch.tensor([":" in name for name in examples[0].columns])
    assert features[:, received].any()
    assert torch.equal(policy("recall", features), policy("recall", features * ~received))
