from copy import deepcopy

import numpy as np
import pytest
import torch

from sma.data.conversations.written import load_chats, written_threads
from sma.dialogue import train_reward
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import COLUMNS, REPLACES, Policy
from sma.dialogue.training import (
    Training,
    advantages,
    case_of,
    remembered,
    train_recall,
    trained_reader,
)
from sma.encoders.frozen import HashingEncoder, Remembering

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    encoder, chats = Remembering(HashingEncoder(128)), load_chats(with_assistant=True)
    policy = trained_reader(encoder, written_threads()[::12], [chats[:1]], Training(200))
    return DialogueModel(encoder, policy)


def cases(model, chats, reward=None):
    memories = [(remembered(model, chat.turns).visible(), chat) for chat in chats]
    return [case_of(own, ask, reward) for own, chat in memories for ask in chat.questions]


@pytest.fixture(scope="module")
def seen_and_unseen(model):
    chats = load_chats(with_assistant=True)
    return cases(model, chats[:2]), cases(model, chats[2:3])


def trained(model, seen, **settings):
    return train_recall(deepcopy(model.policy), [seen], Training(**settings))


def found(policy, unseen):
    """The share of the evidence that is in the first items that fit."""
    shares = []
    for case in unseen:
        order = policy.recall(case.seen).argsort(descending=True)
        given = order[case.costs[order].cumsum(0) <= 1]
        shares.append(case.hits[given].any(0).sum() / case.hits.any(0).sum().clamp_min(1))
    return np.mean(shares)


def test_advantages_are_relative_to_the_group():
    rewards = torch.tensor([[1.0, 5], [2, 5], [3, 5]])
    assert advantages(rewards).flatten().tolist() == pytest.approx([-1, 0, 0, 0, 1, 0], abs=1e-3)


def test_stage_rewards_teach_a_move_from_somebody_elses_and_outlast_the_file(model, tmp_path):
    model.policy.save(tmp_path / "policy.safetensors")
    loaded = DialogueModel(model.encoder, Policy.load(tmp_path / "policy.safetensors"))
    texts = ["I live in Graz.", "I moved to Cork.", "My parents live in Cork.", "What is Cork?"]
    vectors, pairs = loaded.embed(texts), np.array([[0, 1], [0, 2]])
    mine, theirs = loaded.relations(texts, vectors, pairs, np.zeros(2))[0][:, REPLACES]
    assert mine > 5 * theirs
    assert (loaded.salience(loaded.read(texts, vectors)) > 0.5).tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("reward", ["outcome", "stages", "contrast"])
def test_each_reward_alone_improves_on_fusion_in_an_unseen_chat(model, seen_and_unseen, reward):
    seen, unseen = seen_and_unseen
    policy = trained(model, seen, steps=300, rewards=[reward])
    assert found(policy, unseen) > found(model.policy, unseen) + 0.05


def test_a_reward_model_alone_teaches_the_policy_its_taste(model):
    sides = [{"action": "recall", "relevance": value} for value in (0, 1)]
    contrary = train_reward([{"context": "user", "chosen": sides[0], "rejected": sides[1]}])
    seen, unseen = (cases(model, [own], contrary) for own in load_chats(with_assistant=True)[:2])

    def earned(policy):
        return np.mean([c.rewards[policy.recall(c.seen).topk(10).indices].mean() for c in unseen])

    assert earned(trained(model, seen, steps=150, rewards=[])) > earned(model.policy) + 0.1


def test_without_the_gnn_no_message_reaches_recall(model, seen_and_unseen):
    policy, seen = (
        trained(model, seen_and_unseen[0], steps=5, gnn=False),
        seen_and_unseen[1][0].seen,
    )
    received = torch.tensor([name.startswith("from") for name in COLUMNS])
    assert seen.features[:, received].any() and seen.edges.any()
    silent = seen._replace(features=seen.features * ~received, edges=0 * seen.edges)
    assert torch.equal(policy.recall(seen), policy.recall(silent))
