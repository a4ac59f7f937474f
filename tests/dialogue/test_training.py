import pytest
import torch

from sma.data.conversations.invented import invented_history
from sma.dialogue.policy import Policy
from sma.dialogue.training.labels import UNKNOWN
from sma.dialogue.training.lessons import make_lesson
from sma.dialogue.training.losses import advantages
from sma.dialogue.training.traces import trace
from sma.dialogue.training.train import Training, train
from sma.encoders.hashing import HashingEncoder


@pytest.fixture(scope="module")
def lessons():
    return [make_lesson(invented_history(seed), HashingEncoder(128)) for seed in range(0, 10, 2)]


def outcome(policy, lesson):
    torch.manual_seed(0)
    seen = torch.ones(len(lesson.columns))
    with torch.no_grad():
        return torch.cat(
            [trace(policy, lesson, c, seen, seen).outcomes for c in lesson.cases]
        ).mean()


def test_advantages_are_relative_to_the_group():
    rewards = torch.tensor([[1.0, 5], [2, 5], [3, 5]])
    assert advantages(rewards).flatten().tolist() == pytest.approx([-1, 0, 0, 0, 1, 0], abs=1e-3)


@pytest.mark.parametrize("reward", ["outcome", "stages", "contrast"])
def test_each_reward_alone_improves_the_outcome_on_an_unseen_history(lessons, reward):
    before, after = (train([lessons[1:]], Training(n, rewards=[reward])) for n in (1, 120))
    assert outcome(after, lessons[0]) > outcome(before, lessons[0]) + 0.05


def test_stage_rewards_teach_the_filter_and_the_policy_survives_its_file(lessons, tmp_path):
    train([lessons[1:]], Training(120)).save(tmp_path / "policy.safetensors")
    policy, unseen = Policy.load(tmp_path / "policy.safetensors"), lessons[0]
    answers = unseen.answers["filter"]
    right = policy("filter", unseen.features["filter"].float()).argmax(1) == answers
    assert right[answers != UNKNOWN].float().mean() > 0.9
    assert 0.2 < (answers == 1).float().mean() < 0.8


def test_without_the_gnn_no_message_reaches_recall(lessons):
    policy = train([lessons[1:]], Training(5, gnn=False))
    features = lessons[0].cases[0].features.float()
    heard = torch.tensor([":" in name for name in lessons[0].columns])
    assert features[:, heard].any()
    assert torch.equal(policy("recall", features), policy("recall", features * ~heard))
