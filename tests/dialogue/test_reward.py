import json

import numpy as np
import pytest
from scipy.special import expit

from sma import SMAError
from sma.dialogue import ConversationMemory, RewardModel, train_reward
from sma.dialogue.judgement import as_line, read_pairs
from tests.helpers import daily, long_talk

HEALTH, MONEY, JAZZ = "I take insulin for my diabetes.", "I owe $9,000 on my loan.", "I love jazz."


def recall(**given):
    return {"action": "recall", **given}


def pair(chosen, rejected=None, context="user", **more):
    return {"context": context, "chosen": chosen, "rejected": rejected, **more}


def test_it_recovers_the_weights_that_made_the_choices():
    random, pairs = np.random.default_rng(0), []
    truth = {"clinic": [3, -2, 1], "family": [3, -2, -4]}
    for context, weights in [*truth.items()] * 3000:
        sides = random.random((2, 3))
        order = 1 if random.random() < expit((sides[0] - sides[1]) @ weights) else -1
        named = (recall(relevance=r, staleness=s, sensitivity=x) for r, s, x in sides[::order])
        pairs.append(pair(*named, context))
    model = train_reward(pairs)
    for context, weights in truth.items():
        own = model.weights(context)["recall"]
        assert [own["relevance"], own["staleness"], own["sensitivity"]] == pytest.approx(
            weights, abs=0.35
        )
    assert model.weights("unmet") == model.weights()
    assert not any(model.weights("clinic")["forget"].values())


def test_odds_of_three_to_one_against_doing_nothing():
    model = train_reward([pair(recall())] * 750 + [pair(None, recall())] * 250)
    assert model.score("recall") == pytest.approx(np.log(3), abs=0.01)


@pytest.fixture(scope="module")
def norms():
    def told(text, context, welcome):
        sides = [recall(text=text), None]
        return pair(*sides[:: 1 if welcome else -1], context, query="What should you know of me?")

    health = ["I have asthma.", "I am on antidepressants.", "I had surgery in May."]
    money = ["My salary is $50,000.", "I am behind on my mortgage.", "I have no savings."]
    usual = ["I have a cat.", "I like hiking.", "I play chess."]
    return train_reward(
        told(text, context, text in welcome + usual)
        for context, welcome in {"clinic": health, "family": money}.items()
        for text in health + money + usual
    )


def test_a_clinic_and_a_family_learn_different_norms_from_a_few_texts(norms, tmp_path):
    norms.save(tmp_path / "norms.json")
    memory = ConversationMemory(reward=tmp_path / "norms.json")
    names = "everything", "health", "money"
    memory.set_privacy({"categories": {name: {"audiences": "anyone"} for name in names}})
    memory.add([{"role": "user", "content": text} for text in (HEALTH, MONEY, JAZZ)], "ann")
    for audience, welcome in {"clinic": HEALTH, "family": MONEY}.items():
        profile = memory.recall("What should you know of me?", "ann", audience=audience)
        assert {item.text for item in profile} == {welcome, JAZZ}


def test_a_model_that_dislikes_the_stale_withholds_what_is_possibly_outdated():
    strict = train_reward([pair(recall()), pair(None, recall(staleness=0.5))] * 50)
    for reward, items in ((None, 2), (strict, 1)):
        memory = ConversationMemory(reward=reward)
        memory.add(daily(["The budget is 4,000 euros.", "no wait, 6,000"]), "ann")
        assert len(memory.recall("What is the budget?", "ann")) == items
    assert len(memory.recall("What is the budget?", "ann", history=True)) == 2


@pytest.mark.slow
def test_as_an_importance_signal_it_decides_what_a_tight_budget_keeps():
    talk = long_talk()
    notes = [
        {"role": "tool", "content": f"Invoice {n}: $4{n}.", "time": 1e9 + 9e3 * n}
        for n in range(20)
    ]
    kept = {}
    for first, second in (("store", "forget"), ("forget", "store")):
        sides = ({"action": action, "sensitivity": {"money": 1}} for action in (first, second))
        pairs = [pair(*sides), pair({"action": second}, {"action": first})] * 20
        memory = ConversationMemory(budget="40KiB", encoder="hashing", reward=train_reward(pairs))
        memory.add(notes + talk, "ann")
        kept[first] = sum(turn.role == "tool" for turn in memory.turns("ann"))
    assert kept["store"] >= 18 and kept["forget"] <= 2


def test_pairs_survive_their_file_however_it_was_saved(tmp_path):
    chosen = recall(relevance="0.5", sensitivity={"health": 0.25}, consent=True)
    pairs = read_pairs(
        [pair(chosen, {"action": "forget", "staleness": 1}, "Café", id=7), pair(None, chosen)],
        "hashing",
        "cpu",
    )
    lines = "".join(map(as_line, pairs)).replace("\\u00e9", "é").replace("\n", "\r\n\r\n")
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (tmp_path / "pairs").write_bytes(lines.encode(encoding))
        np.testing.assert_equal(read_pairs(tmp_path / "pairs", "hashing", "cpu"), pairs)
    assert pairs[0].chosen[1].tolist() == [1, 0.5, 0, 0.25, 0.25, 0, 0.25, 0, 0, 0]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (pair(None), "no decision on either side"),
        (pair(recall(), context=None), "context must be a text"),
        (pair({"action": "recal"}), "did you mean 'recall'"),
        (pair(recall(stale=1)), "did you mean 'staleness'"),
        (pair(recall(relevance=7)), "from 0 to 1"),
        (pair(recall(sensitivity={"wealth": 1})), "did you mean 'health'"),
        (pair("the first"), "is an object"),
    ],
)
def test_a_bad_pair_is_named(tmp_path, bad, cause):
    (tmp_path / "p.jsonl").write_text(f"{json.dumps(pair(recall()))}\n{json.dumps(bad)}\n")
    with pytest.raises(SMAError, match=f"row 2: .*{cause}"):
        train_reward(tmp_path / "p.jsonl")


def test_a_misspelt_side_is_not_taken_for_doing_nothing(tmp_path):
    (tmp_path / "p.jsonl").write_text(
        json.dumps({"context": "a", "chosen": recall(), "reject": recall()})
    )
    with pytest.raises(SMAError, match="did you mean 'rejected'"):
        train_reward(tmp_path / "p.jsonl")


@pytest.mark.parametrize("content", ["", "[1]", '{"format": 1}', '{"format": 2}'])
def test_a_bad_model_is_refused(tmp_path, content):
    (tmp_path / "m.json").write_text(content)
    with pytest.raises(SMAError, match="as a reward model"):
        RewardModel.load(tmp_path / "m.json")
