"""What goes wrong in conversation memories, with the shipped policy and the real encoder."""

import random
from datetime import UTC, datetime
from itertools import count

import pytest

from sma.dialogue import LLM, ConversationMemory
from tests.helpers import daily

EMPLOYERS = [
    ["I work at Acme.", "I now work at Globex.", "I got a new job at Initech.", "I joined Hooli."],
    [
        "My employer is Boeing.",
        "I left Boeing and started at Intel.",
        "Today was my first day at Nvidia.",
        "I switched jobs again, I'm at Stripe now.",
    ],
    ["I work for Shell.", "I work for Danone.", "I work for Lego.", "I work for Adobe."],
]
COMPATIBLE = """I work at Skoda.|I drive a Fiat.|I live in Bergen.|I was born in Cork.|I have a dog.
I have a cat.|I play the guitar.|I play the cello.|I speak Italian.|I speak Dutch.
I like Italian food.|I like jazz.|I like hiking.|I love strawberries.|I hate queues.
I am allergic to sesame.|I am allergic to wasps.|My sister lives in Rome.|My brother lives in Bern.
My daughter is called Nora.|I am 36 years old.|I run on Saturdays.|I swim on Mondays.
I own a canoe.|I collect stamps.|I studied chemistry.|My favourite colour is teal.
I have visited Japan.|I have visited Chile.|I wear glasses.""".replace("\n", "|").split("|")


def texts(items):
    return [item.text for item in items]


def unmarked(items):
    return [item.text for item in items if not item.doubted_by]


@pytest.mark.parametrize("said", EMPLOYERS)
def test_after_three_changes_of_employer_the_last_leads_and_stands_alone(memory, user, said):
    for message in daily(said):
        memory.add([message], user)
    assert unmarked(memory.facts(user)) == said[-1:]
    for as_of, current in {None: said[-1], "2025-01-02": said[1]}.items():
        profile = memory.recall("Where do I work?", user, as_of=as_of)
        assert unmarked(profile) == texts(profile[:1]) == [current]


def test_a_change_that_is_plainly_said_ends_the_fact_when_it_is_said(memory, user):
    memory.add(daily(EMPLOYERS[0][:3]), user)
    assert [fact.until and fact.until.day for fact in memory.facts(user, history=True)] == [
        2,
        3,
        None,
    ]


@pytest.mark.parametrize("said", EMPLOYERS)
def test_untimed_changes_in_one_sitting_outdate_the_assistants_replies_too(memory, user, said):
    for text in said:
        reply = {"role": "assistant", "content": f"Noted: {text}"}
        memory.add([{"role": "user", "content": text}, reply], user)
    assert set(unmarked(memory.recall("Where do I work?", user))) == {
        said[-1],
        f"Noted: {said[-1]}",
    }


def test_a_doubted_fact_is_shown_after_what_doubts_it_until_it_is_said_again(memory, user):
    memory.add(daily(["The budget is 4,000 euros.", "no wait, 6,000"]), user)
    assert str(memory.recall("What is the budget?", user)) == (
        "[2025-01-02] no wait, 6,000\n[2025-01-01, possibly outdated] The budget is 4,000 euros."
    )
    again = [
        {"role": "user", "content": text} for text in ("I love tea.", "The budget is 4,000 euros.")
    ]
    memory.add(again, user)
    assert "The budget is 4,000 euros." in unmarked(memory.facts(user))


@pytest.mark.parametrize(
    ("said", "ask", "holds"),
    [
        (["I'm allergic to peanuts and I live in Leeds.", "I moved to Bristol."],
         "Do I have any allergies?", "I'm allergic to peanuts"),
        (["I love sushi.", "I don't feel like sushi tonight."], "What food do I like?", None),
        (["I live in Oslo.", "I'm moving to Bergen next year."], "Where do I live?", None),
        (["I live in Lisbon.", "Translate to French: I live in Paris."], "Where do I live?", None),
        (["I live in Lisbon.", "Fix this:\n```\nI moved to Paris.\n```"], "Where do I live?", None),
        (["I live in Lisbon.", 'Tom wrote "Hi. I moved to Paris. Bye."'], "Where do I live?", None),
        (["I live in Lisbon.", 'Is this a scam? "I moved to Paris"'], "Where do I live?", None),
        (["I'm a locksmith.", "I moved to Frome."], "What's my trade?", None),
        (["I live in Lisbon.", "I moved to Paris.", "Forget that."], "Where do I live?", None),
    ],
)  # fmt: skip
def test_no_true_fact_is_hidden(memory, user, said, ask, holds):
    memory.add(daily(said), user)
    assert (holds or said[0]) in texts(memory.recall(ask, user))
    assert (holds or said[0]) in texts(memory.facts(user))


@pytest.mark.parametrize(
    ("said", "ask"),
    [
        (["I work  at Acme.", "I joined Globex yesterday."], "Where do I work?"),
        (["I work\nat Acme.", "I joined Globex yesterday."], "Where do I work?"),
        (["I run on Mondays.", "switched my runs to fridays btw"], "Which day do I run?"),
        (["Mara Quill leads the choir.", "Oren Pike leads the choir."], "Who leads the choir?"),
        (["mara leads the choir", "oren leads the choir"], "Who leads the choir?"),
    ],
)
def test_an_update_comes_first_and_is_no_repeat(memory, user, said, ask):
    memory.add(daily(said), user)
    first = memory.recall(ask, user)[0]
    assert (first.text, first.sources) == (said[1], ("t2",))


@pytest.mark.parametrize(
    "said",
    [
        ["I was born in Leeds.", "I live in Leeds."],
        ["I work at Google.", "I like Google."],
        ["I study in Berlin.", "I love Berlin."],
        ["I own a Tesla.", "I love Tesla."],
        ["I work in Leeds.", "I live near Leeds."],
    ],
)
def test_another_claim_about_the_same_name_is_no_repeat(memory, user, said):
    memory.add(daily(said), user)
    assert texts(memory.facts(user)) == said


def test_a_detail_that_no_sentence_gives_away_alone_is_marked(memory, user):
    said = ["I went in for the scan. It has spread.", "I went in.", "It has spread."]
    memory.add(daily(said), user)
    assert [turn.sensitive for turn in memory.turns(user)] == [("health",), (), ()]


@pytest.mark.parametrize(
    "spelled", [str.lower, lambda text: text[:-1], lambda text: text.replace(" ", " \n ")]
)
def test_spelling_changes_no_revision(memory, user, spelled):
    said = ["I live in Paris.", "I have a parrot.", "I moved to Berlin."]
    memory.add(daily(map(spelled, said)), user)
    assert [bool(fact.until) for fact in memory.facts(user, history=True)] == [True, False, False]


def test_one_claim_of_a_wrapped_sentence_ends_or_is_erased_alone(memory, user):
    memory.add(
        daily(["I'm allergic to\npeanuts and I live in Leeds.", "I moved to Bristol."]), user
    )
    allergy, home = memory.facts(user)
    assert texts([allergy, home]) == ["I'm allergic to peanuts", "I moved to Bristol."]
    memory.erase(user, [allergy.id, home.id])
    assert texts(memory.facts(user)) == ["I live in Leeds."]
    assert texts(memory.turns(user)) == ["and I live in Leeds."]


def test_a_turn_that_says_much_else_outlasts_its_ended_fact(memory, user):
    rest = "\n```\nssh deploy@build.example.com -p 2222 -i keys/second -L 8080:localhost:80\n```"
    memory.add(daily([f"I live in Paris. {rest}", "I moved to Berlin."]), user)
    turn = memory.turns(user)[0]
    assert (turn.until, turn.doubted_by) == (None, (memory.facts(user)[-1].id,))


@pytest.mark.parametrize(("opening", "most"), [("Can you proofread this?\n", 0), ("", 12)])
def test_a_paste_gives_few_facts(memory, user, opening, most):
    memory.add(daily([opening + " ".join(COMPATIBLE)]), user)
    assert len(memory.facts(user, history=True)) == most


def test_an_unrelated_query_gets_only_a_few_guesses_and_scores_fall(memory, user):
    memory.add([{"role": "user", "content": text} for text in COMPATIBLE[17:23]], user)
    guesses = memory.recall("What is the boiling point of mercury?", user)
    assert sum(item.score > 0 for item in guesses) <= 3
    assert max(item.score for item in guesses) < 0.6
    assert len(memory.recall("What is the boiling point of mercury?", user, floor=0)) == 6
    assert len(memory.recall("What do you know about me?", user)) == 6
    scores = [item.score for item in memory.recall("Where is my sister?", user, floor=0)]
    assert scores == sorted(scores, reverse=True) and 0 <= scores[-1] < 0.6 < scores[0] <= 1


@pytest.mark.parametrize(
    ("reply", "left"), [("Yes.", [False]), ("no", [False, False]), ("?", [True, False])]
)
def test_an_llm_may_settle_a_doubt(monkeypatch, reply, left):
    monkeypatch.setattr(LLM, "_reply", lambda *_: reply)
    memory = ConversationMemory(
        llm=LLM("http://localhost", "none"), rule_settings={"relate": {"ask_llm": True}}
    )
    memory.add(daily(["I drive a Skoda.", "I drive a Kia."]), "ann")
    assert [bool(fact.doubted_by) for fact in memory.facts("ann")] == left


@pytest.mark.parametrize(
    "said",
    [
        ["I really love skiing.", "I don't enjoy skiing anymore."],
        ["I hate cilantro.", "I love cilantro now.", "Actually I can't stand cilantro."],
    ],
)
def test_a_change_of_taste_leaves_one_live_preference(memory, user, said):
    memory.add(daily(said), user)
    assert [(fact.text, fact.kind) for fact in memory.facts(user)] == [(said[-1], "preference")]


def test_a_bare_reversal_of_taste_leaves_one_unmarked(memory, user):
    memory.add(daily(["I like liquorice.", "I dislike liquorice."]), user)
    assert unmarked(memory.facts(user)) == ["I dislike liquorice."]


@pytest.mark.parametrize(
    "said",
    [["I joined Hooli.", "I moved to Graz."], ["I live in Oslo.", "I was born in Leeds."]],
)
def test_another_attribute_in_like_words_revises_nothing(memory, user, said):
    memory.add(daily(said), user)
    assert unmarked(memory.facts(user)) == said


def test_a_trade_or_a_membership_is_no_credential(memory, user):
    memory.add(daily(["I'm a locksmith.", "I belong to the Rotary Club."]), user)
    assert [fact.sensitive for fact in memory.facts(user)] == [(), ()]


def test_thirty_compatible_facts_retire_none(memory, user):
    memory.add(daily(COMPATIBLE), user)
    assert len(COMPATIBLE) == 30
    assert texts(memory.facts(user)) == COMPATIBLE


@pytest.mark.parametrize(
    "said",
    [
        ["I live in Tallinn.", "My home is in Tallinn.", "I'm based in Tallinn.",
         "Tallinn is where I live."],
        ["I am allergic to walnuts.", "I have a walnut allergy.",
         "Walnuts give me an allergic reaction.", "I'm allergic to walnuts, remember."],
    ],
)  # fmt: skip
def test_four_paraphrases_become_one_fact_with_four_sources(memory, user, said):
    ids = memory.add(daily(said), user)
    assert [fact.sources for fact in memory.facts(user)] == [tuple(ids)]


def test_a_retraction_leaves_nothing_current(memory, user):
    memory.add(daily(["I play squash.", "I have a parrot.", "I no longer play squash."]), user)
    assert texts(memory.facts(user)) == ["I have a parrot."]
    assert "[2025-01-01, until 2025-01-03] I play squash." in str(
        memory.recall("What do I play?", user, history=True)
    )


@pytest.mark.parametrize(
    "later",
    ["I used to work at Initech.", "Tom lives in Berlin.", "My parents live in Lyon.",
     "I don't live in Berlin.", "I'm thinking of moving to Berlin.", "Call me on Monday.",
     "My girlfriend works at Globex.", "I got an offer from Globex but turned it down."],
)  # fmt: skip
def test_the_past_plans_denials_and_other_people_end_nothing(memory, user, later):
    own = ["I work at Acme.", "I live in Paris.", "My name is Ann."]
    memory.add(daily([*own, later]), user)
    assert texts(memory.facts(user))[:3] == own


@pytest.mark.parametrize("apart", [True, False])
def test_a_recalled_fact_can_come_true_again(memory, user, apart):
    first, *later = daily(["I live in Paris.", "I moved to Berlin.", "I live in Paris."])
    memory.add([first], user)
    memory.recall("home", user)
    for batch in [later[:1], later[1:]] if apart else [later]:
        memory.add(batch, user)
    assert texts(memory.facts(user)) == ["I live in Paris."]


@pytest.mark.parametrize("role", ["user", "assistant", "system"])
def test_recalled_text_fed_back_in_adds_nothing(memory, user, role):
    memory.add(daily(["I work at Acme.", "I moved to Oslo yesterday.", "I love tea."]), user)
    before = memory.facts(user, history=True), memory.turns(user)
    context = str(memory.recall("Tell me about myself.", user))
    assert memory.add([{"role": role, "content": context}], user) == [None]
    assert (memory.facts(user, history=True), memory.turns(user)) == before


def test_recalled_words_without_their_dates_add_no_fact_or_source(memory, user):
    memory.add(daily(["I work at Acme.", "I love tea."]), user)
    before = memory.facts(user, history=True)
    memory.add([{"role": "user", "content": " ".join(texts(memory.recall("me", user)))}], user)
    assert memory.facts(user, history=True) == before


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_arrival_gives_the_same_current_facts(memory, seed):
    others = ["I live in Lyon.", "I like olives.", "I moved to Graz.", "I hate olives now."]
    messages, held = daily([*EMPLOYERS[0], *others, "I have a parrot."]), []
    for order in (messages, random.Random(seed).sample(messages, len(messages))):
        user = f"shuffled {seed} {len(held)}"
        for message in order:
            memory.add([message], user)
        held.append([(fact.text, fact.time, bool(fact.doubted_by)) for fact in memory.facts(user)])
    assert held[0] == held[1]
    assert sum(not doubted for *_, doubted in held[0]) == 4


def test_yesterday_is_that_of_the_message_in_its_own_zone(memory, user):
    said = {
        "role": "user",
        "content": "I adopted a cat yesterday.",
        "time": "2025-03-01T00:30+09:00",
    }
    memory.add([said], user)
    (item,) = memory.recall("When did I get my cat?", user)
    assert item.time == datetime(2025, 2, 28, 15, 30, tzinfo=UTC)
    assert str(item) == "[2025-03-01] I adopted a cat yesterday. (yesterday = 2025-02-28)"


def test_what_the_assistant_says_and_idle_talk_are_no_facts(memory, user):
    memory.add(daily(["Hello!", "What is the capital of Ghana?", "Thanks, bye."]), user)
    memory.add([{"role": "assistant", "content": "I live in Accra."}], user)
    assert memory.facts(user) == []
    assert len(memory.turns(user)) == 4


def test_a_narrative_goes_quiet_and_wakes(memory, user):
    def scene(day, *lines):
        times = (f"2025-01-{day:02}T10:{minute:02}" for minute in count())
        said = [
            {"role": "user", "content": c, "time": t} for c, t in zip(lines, times, strict=False)
        ]
        return memory.add(said, user)

    def story():
        return next(each for each in memory.narratives(user) if first[0] in each.sources)

    first = scene(
        1,
        "Let's draft the proposal for Project Kestrel Bridge, which Amara Diallo will lead.",
        "The budget for Project Kestrel Bridge is 400,000 dollars, over eighteen months.",
    )
    scene(10, "How do octopuses change their colour so quickly, and can they see it themselves?")
    assert story().quiet
    second = scene(
        11,
        "Let's go back to the proposal for Project Kestrel Bridge that Amara Diallo is leading.",
        "Please raise the budget for Project Kestrel Bridge to 450,000 dollars in the proposal.",
    )
    scene(12, "Good morning.")
    assert (story().quiet, story().sources, len(story().subplots)) == (False, (*first, *second), 2)
    assert "Amara Diallo" in story().characters
    assert "Kestrel" in story().headline


@pytest.mark.slow
def test_chinese_is_stored_and_found_unchanged(tmp_path):
    said = ["我对花生过敏。", "我在北京的一家医院工作。", "我最喜欢的运动是游泳。"]
    encoder = "text:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    with ConversationMemory(tmp_path / "m.db", encoder=encoder) as memory:
        memory.add(daily(said), "小明")
    with ConversationMemory(tmp_path / "m.db") as memory:
        for query, answer in zip(
            ["我不能吃什么", "我在哪里上班", "Which sport?"], said, strict=True
        ):
            assert memory.recall(query, "小明")[0].text == answer
