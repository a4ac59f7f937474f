"""What is in every context, what a name leads to, and when a fact held. With the real encoder."""

from datetime import UTC, datetime

import pytest

from sma.dialogue import ConversationMemory
from sma.dialogue.text.words import count_tokens
from tests.dialogue.test_revision import COMPATIBLE, texts
from tests.helpers import daily

ALLERGY, ASIDE = "I'm severely allergic to peanuts.", "What is the boiling point of mercury?"
CHAT = [text for text in COMPATIBLE if "allergic" not in text]


@pytest.mark.parametrize(
    "said",
    [
        ALLERGY,
        "I use a wheelchair.",
        "My son has an egg allergy.",
        "Always keep your answers short.",
    ],
)
def test_a_constraint_is_in_every_context_of_the_users_own(memory, user, said):
    memory.add(daily([said, *CHAT]), user)
    context = texts(memory.recall(ASIDE, user, floor=1))
    assert said in context and "I collect stamps." not in context


def test_no_other_audience_or_user_gets_the_profile(user):
    memory = ConversationMemory()
    opened = {name: {"audiences": "anyone"} for name in ("everything", "health")}
    memory.set_privacy({"categories": opened})
    memory.add(daily([ALLERGY]), user)
    memory.add(daily(["I'm vegan."]), user, common=True)
    assert texts(memory.recall(ASIDE, user, floor=1)) == [ALLERGY]
    assert memory.recall(ASIDE, user, audience="shop", floor=1) == []
    assert memory.recall(ASIDE, "somebody else", floor=1) == []


def test_pinning_adds_to_it_but_never_a_credential(memory, user):
    memory.add(daily(["I collect stamps.", "Always remember that my password is hunter22."]), user)
    assert memory.recall(ASIDE, user, floor=1) == []
    memory.pin(user)
    assert texts(memory.recall(ASIDE, user, floor=1)) == ["I collect stamps."]


def test_it_takes_a_quarter_at_most_and_the_surest_first(memory, user):
    memory.add(daily([*CHAT, ALLERGY]), user)
    memory.pin(user)
    context = memory.recall(ASIDE, user, 200, floor=1)
    assert ALLERGY in texts(context) and 25 < count_tokens(str(context)) <= 50


def test_it_follows_revisions(memory, user):
    memory.add(daily(["I'm vegan.", "I'm not vegan any more."]), user)
    assert "I'm vegan." not in texts(memory.recall(ASIDE, user, floor=1))
    assert texts(memory.recall(ASIDE, user, floor=1, as_of="2025-01-01")) == ["I'm vegan."]


def test_a_full_memory_forgets_an_allergy_last():
    memory = ConversationMemory(budget="24KiB")
    for message in daily([ALLERGY, *CHAT, *(f"I spent {n} euros on day {n}." for n in range(120))]):
        memory.add([message], "ann")
    held = texts(memory.facts("ann"))
    assert ALLERGY in held and len(held) < 100


@pytest.mark.parametrize(
    ("first", "later", "ask"),
    [
        ("My godson is Theo.", "Theo was born on 9 June.", "When is my godson's birthday?"),
        ("Lena is my accountant.", "Lena is away until October.", "Is my accountant available?"),
        ("my niece is freya", "freya is obsessed with dinosaurs", "What would my niece like?"),
    ],
)
def test_a_name_leads_to_what_the_query_does_not_match(memory, user, first, later, ask):
    memory.add(daily([first, *CHAT, later]), user)
    assert {first, later} <= set(texts(memory.recall(ask, user)[:4]))


@pytest.mark.parametrize(
    ("said", "later", "ask"),
    [
        (ALLERGY, "My son is no longer allergic to peanuts.", "What am I allergic to?"),
        ("My dad lives in Hull.", "My mum moved to Derby.", "Where does my dad live?"),
        ("I use an iPhone.", "I'm switching to a Pixel next month.", "What phone do I use?"),
        ("I live in Cardiff.", "If I get the job I'll move to Bristol.", "Where do I live?"),
    ],
)
def test_a_plan_or_someone_elses_change_raises_no_doubt(memory, user, said, later, ask):
    memory.add(daily([said, later]), user)
    assert [item.doubted_by for item in memory.recall(ask, user) if item.text == said] == [()]


def test_old_news_ends_nothing_that_was_said_since(memory, user):
    memory.add(daily(["I live in Paris.", "I moved to Lyon in March 2019."]), user)
    paris, lyon = memory.recall("Where do I live?", user)
    assert (paris.text, paris.doubted_by, paris.since) == ("I live in Paris.", (), None)
    assert lyon.since == datetime(2019, 3, 1, tzinfo=UTC)


def test_a_fact_held_until_its_change_happened_not_until_that_was_told(memory, user):
    said = {"2018-05-01": "I live in Paris.", "2025-01-02": "I moved to Lyon in March 2019."}
    memory.add([{"role": "user", "content": text, "time": t} for t, text in said.items()], user)
    assert memory.facts(user, history=True)[0].until == datetime(2019, 3, 1, tzinfo=UTC)


def test_replies_that_echo_the_user_do_not_crowd_the_user_out(memory, user):
    tips = " ".join(f"Tip {n}: for a race, train {n} days a week and rest." for n in range(12))
    for day in range(1, 9):
        asked = "How should I train for a race?" + " I ran my first 10K in 58 minutes." * (day == 3)
        said = {"user": asked, "assistant": f"How long your first race takes is up to you. {tips}"}
        when = f"2025-01-0{day}T10:00"
        memory.add([{"role": r, "content": c, "time": when} for r, c in said.items()], user)
    assert "58 minutes" in str(memory.recall("How long did my first race take?", user, 200))


def test_an_update_comes_with_the_rest_of_its_short_message(memory, user):
    update = "I gave up on that novel. On to Piranesi!"
    memory.add(daily(["I'm reading the novel Middlemarch.", update]), user)
    assert memory.recall("What am I reading?", user)[0].text == update


def test_no_budget_of_tokens_costs_the_profile_an_item_that_a_smaller_one_had(memory, user):
    said = [ALLERGY, "I drive a Corolla.", "rolling in a used Mazda", "I'm allergic to cats too."]
    memory.add(daily(said), user)
    for tokens in range(80, 130):
        for query in ("What do I drive?", "What am I allergic to?"):
            context = memory.recall(query, user, tokens)
            profile = texts(memory.recall(query, user, tokens, floor=1))
            assert profile and set(profile) <= set(texts(context))
            assert count_tokens(str(context)) <= tokens


def test_of_two_speakers_a_question_favours_the_one_that_it_names_first(memory, user):
    gifts = {
        "Ada": "I got you a scarf for your birthday.",
        "Ben": "I got you a scarf for your birthday!",
    }
    messages = daily(gifts.values())
    memory.add([own | {"name": name} for own, name in zip(messages, gifts, strict=True)], user)
    by_ada, by_ben = (
        {item.name: item.score for item in memory.recall(query, user)}
        for query in ("What did Ada get Ben?", "What did Ben get Ada?")
    )
    assert by_ada["Ada"] > by_ben["Ada"] and by_ben["Ben"] > by_ada["Ben"]


def test_the_scenes_of_one_story_become_one_narrative(memory, user):
    move = [
        "We are moving house in May, and the removal firm has quoted 900 for the van and boxes.",
        "The removal firm came today, and the van took all our boxes to the new house.",
    ]
    memory.add(daily([*CHAT[:5], move[0], *CHAT[5:10], move[1], CHAT[10]]), user)
    assert [own.sources for own in memory.narratives(user) if "t6" in own.sources] == [
        ("t6", "t12")
    ]
