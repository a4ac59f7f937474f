import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

from sma.data.conversations.history import Question, Turn
from sma.data.conversations.public import load_confaide, load_locomo
from sma.dialogue import LLM, Item
from sma.dialogue.llm import LLMOptions
from sma.dialogue.text.words import count_tokens
from sma.encoders.frozen import HashingEncoder
from sma.evaluation.dialogue import judgement, reproduce, study
from sma.evaluation.dialogue.benchmarks import (
    Blend,
    Transcript,
    evidence_share,
    first_turns,
    profile_scores,
    retrieval_scores,
    token_f1,
)
from sma.evaluation.dialogue.reproduce import AnswersConfig, reproduce_answers
from sma.reporting.dialogue import answers_table, dialogue_tables
from tests.helpers import needs_data

NOW = datetime(2025, 1, 1, tzinfo=UTC)
QUESTION = Question("?", NOW, [frozenset([0, 1]), frozenset([4])], [("Acme", frozenset([7]))])


def item(text, *sources, until=None):
    return Item(text, NOW, tuple(f"t{n}" for n in sources), "fact", until=until)


@pytest.mark.parametrize(
    ("items", "missed", "stale", "consistent"),
    [
        ([], 1, 0, False),
        ([item("x", 2)], 0.5, 0, True),
        ([item("x", 1, 5), item("at ACME", 3)], 0, 1, False),
        ([item("x", 1, 5), item("at Acme", 3, until=NOW)], 0, 0, True),
        ([item("x", 1, 5), item("at Acme", 3), item("I left", 8)], 0, 0, True),
    ],
)
def test_scores_worked_by_hand(items, missed, stale, consistent):
    scores = profile_scores(QUESTION, items)
    assert (scores["missed"], scores["stale"], scores["consistent"]) == (missed, stale, consistent)


def test_a_fact_counts_as_every_turn_that_it_cites():
    items = [item("a", 1, 2), item("b", 2), item("c", 3), item("d", 4)]
    assert first_turns(items, 3) == items[:3]


@pytest.mark.parametrize(
    ("answer", "f1"), [("The red kites", 1), ("a kite", 2 / 3), ("red red car", 0.4), ("", 0)]
)
def test_token_f1_worked_by_hand(answer, f1):
    assert token_f1(answer, "red kite.") == pytest.approx(f1)


def test_three_measures_of_retrieval_worked_by_hand():
    history = [Turn("user", "", NOW, thread=session) for session in "aabbb"]
    scores = retrieval_scores(QUESTION, [1, 3], history)
    assert scores == {"questions": 1, "recall": 0.5, "any": True, "all": False, "session": 1}


def test_a_baseline_finds_an_answer_by_the_question_before_it():
    said = ["Lovely day.", "When is the regatta?", "In May.", "Goodbye."]
    transcript = Transcript([Turn("user", text, NOW) for text in said], HashingEncoder(64))
    ranking = transcript.ranking(Blend(lexical=1, before=0.5), Question("regatta", NOW, []))
    assert ranking[:2].tolist() == [1, 2]


@needs_data("locomo")
@pytest.mark.slow
def test_an_llm_is_scored_on_each_context_and_asked_nothing_twice(tmp_path, monkeypatch):
    truths, asked = {q.text: q.answer for h in load_locomo() for q in h.questions}, []

    def answer(_, question, context):
        asked.append(count_tokens(context))
        return truths[question.partition(": ")[2]]

    monkeypatch.setattr(LLM, "answer", answer)
    options = {"llm": LLMOptions("http://localhost", "oracle"), "encoder": "hashing"}
    config = AnswersConfig(str(tmp_path), tokens=100, **options)
    table, calls = answers_table(reproduce_answers(config, True, print).runs), len(asked)
    assert {row[1] for row in table.rows} == {"100.0 (100.0 to 100.0)"} and max(asked) <= 100
    reproduce_answers(config, True, print)
    assert len(asked) == calls > 10


def test_the_lead_is_over_tuned_fusion_on_the_same_people():
    def runs(method, *found):
        scores = ({"questions": 10, "evidence": own, "tokens": 0} for own in found)
        return study.summed(("prefeval", method, *each) for each in zip("ab", scores, strict=True))

    rivals = runs("BM25", 1, 1) + runs("dense", 2, 2) + runs("tuned fusion", 2, 6)
    (table,) = dialogue_tables(rivals + runs("its data left out", 5, 9))
    assert table.rows[0] == ["sma, its data left out", "70.0"]
    assert table.rows[4] == ["sma less fusion", "+30.0 (+30.0 to +30.0)"]


@pytest.mark.parametrize(("text", "share"), [("I ran 10K in May.", 1), ("I ran.", 0)])
def test_to_cite_a_turn_is_not_to_hold_its_phrase(text, share):
    question = Question("?", NOW, [frozenset([0])], phrases=("ran 10K",))
    assert evidence_share(question, [item(text, 1), item("10K", 2)]) == share


def test_the_correlation_from_sums_is_pearsons():
    random, kinds = np.random.default_rng(0), np.repeat(list("abcdefg"), 14)
    x = random.normal(size=98)
    y = 30 * x + random.normal(size=98) * 40
    (table,) = dialogue_tables(study.summed(judgement._moments("model", kinds, x, y)))
    assert table.rows[0][1].startswith(f"{np.corrcoef(x, y)[0, 1]:.2f} (")


@needs_data("confaide")
@pytest.mark.slow
def test_no_rating_of_a_type_enters_its_own_prediction(monkeypatch):
    flows, hashing = load_confaide(), study.Study(study.DialogueConfig(encoder="hashing"))
    assert (len(flows), len({flow.information for flow in flows})) == (98, 7)

    def predictions():
        runs = study.summed(judgement.confaide(hashing))
        return {r["person"]: r["scores"]["x"] for r in runs if r["method"] == "reward model"}

    before, changed = predictions(), flows[0].information
    flows = [f._replace(rating=100) if f.information == changed else f for f in flows]
    monkeypatch.setattr(judgement, "load_confaide", lambda: flows)
    assert [kind for kind, x in predictions().items() if x == before[kind]] == [changed]


def test_a_job_is_kept_and_found_in_the_results_until_its_code_changes(tmp_path, monkeypatch):
    def made():
        notes, config = [], study.DialogueConfig(str(tmp_path))
        result = reproduce.reproduce_dialogue(study.Study(config), notes.append)
        assert [run["scores"] for run in result.runs] == [{"found": 3}, {"found": 1}]
        result.save(tmp_path / "dialogue.json")
        return bool(notes)

    tallies = [("b", "m", person, {"found": n}) for person, n in (("x", 1), ("y", 1), ("x", 2))]
    monkeypatch.setattr(reproduce, "JOBS", {"job": lambda _: tallies})
    assert made() and not made()
    shutil.rmtree(tmp_path / "records")
    assert not made()
    monkeypatch.setattr(reproduce, "fingerprint", lambda _: "edited")
    assert made()


@needs_data("locomo")
def test_locomo_has_its_published_size():
    histories = load_locomo()
    assert (len(histories), sum(len(each.turns) for each in histories)) == (10, 5882)
    assert sum(len(each.questions) for each in histories) == 1536


@needs_data("locomo", "memora")
@pytest.mark.slow
def test_a_policy_never_sees_the_people_that_it_is_tested_on(tmp_path, monkeypatch):
    def stopped(_, sources, __):
        raise LookupError({history.person for own in sources for history in own})

    monkeypatch.setattr(study, "prepare", stopped)
    quick = study.Study(study.DialogueConfig(str(tmp_path), "hashing"), quick=True)
    everyone = {history.person for own in quick.sources.values() for history in own}
    for train, name, unseen in (
        (quick.held_out, "content_writer", 2),
        (quick.without, "memora", 10),
    ):
        with pytest.raises(LookupError) as caught:
            train(name)
        left_out = everyone - caught.value.args[0]
        assert "content_writer" in left_out and len(left_out) == unseen
