"""Marks, the policy, and what users can see of one another."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import yaml

from sma import SMAError
from sma.dialogue import LLM, ConversationMemory, train_reward
from sma.dialogue.marks import worded
from sma.dialogue.privacy import BACKGROUND, DETAILS, KINDS, Scope, read_policy
from tests.helpers import completion, daily

SAID = {
    "health": "I was diagnosed with asthma.",
    "money": "My salary is $82,000.",
    "credentials": "My password is hunter2.",
    "contact": "My phone number is 555-201-7788.",
}
JAZZ = "I love jazz."
HELD_OUT = Path(__file__).with_name("held_out.yaml")


def hashing(*arguments, **options):
    return ConversationMemory(*arguments, encoder="hashing", **options)


def ruled(memory, **categories):
    memory.set_privacy({"categories": categories})
    return memory


def opened(memory, **categories):
    return ruled(memory, everything={"audiences": "anyone"}, **categories)


def now(text, role="user", days_ago=0):
    return [{"role": role, "content": text, "time": time.time() - 86400 * days_ago}]


def seen(memory, user="ann", query="everything", **options):
    return {item.text for item in memory.recall(query, user, 10_000, **options)}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *((text, kind) for kind, text in SAID.items()),
        ("I'm a Catholic.", "religion"),
        ("I voted Labour.", "politics"),
        ("I am bisexual.", "sexuality"),
        ("I overstayed my visa.", "legal"),
        ("I met Christian Bale and paid with my Visa.", None),
        ("Take 50 mg at night", "health"),
        ("card 4111 1111 1111 1111", "money"),
        ("The gate code is 4471", "credentials"),
        ("write to ann@example.com", "contact"),
        ("It\u2019s 12 Elm Grove Road", "contact"),
        ("Surgery was hard in 1850.", None),
        ("Call the office on 2025-03-04.", None),
        ("I pin notes to a board in academia.", None),
    ],
)
def test_wording_alone(text, kind):
    assert worded(text) == [each == kind for each in KINDS]


def test_meaning_marks_what_wording_misses_even_inside_a_long_turn():
    said = ["Lovely day. My periods have been irregular. Anyway, which film shall I see?", JAZZ]
    memory = ConversationMemory()
    memory.add(daily(said), "ann")
    assert not any(worded(said[0]))
    assert [turn.sensitive for turn in memory.turns("ann")] == [("health",), ()]


def test_a_policy_that_opens_everything_keeps_what_is_sensitive_for_the_user():
    memory = opened(hashing())
    memory.add([each for text in [*SAID.values(), JAZZ] for each in now(text)], "ann")
    assert seen(memory, query="my password") == {*SAID.values(), JAZZ}
    assert seen(memory, audience="shop", history=True) == {JAZZ}
    opened(memory, health={"audiences": ["user", "Clinic"]})
    assert seen(memory, audience="clinic ") == {SAID["health"], JAZZ}


def all_shown(memory, audience):
    listings = [
        memory.recall("jazz, asthma, launch", "ann", audience=audience, history=True, floor=0),
        *(memory.turns("ann", audience=audience, common=common) for common in (False, True)),
        *(memory.facts("ann", audience=audience, common=common) for common in (False, True)),
    ]
    return {item.text for items in listings for item in items}


LAUNCH = "I launch in May."


@pytest.mark.parametrize(
    ("categories", "audience", "shown"),
    [
        (None, "shop", set()),
        (None, "common", set()),
        (None, "anyone", set()),
        (None, " User", {JAZZ, LAUNCH, SAID["health"]}),
        ({"everything": {"keep_days": 30}}, "shop", set()),
        ({"health": {"audiences": "user,clinic"}}, "shop", set()),
        ({"health": {"audiences": "user,clinic"}}, "clinic", {SAID["health"]}),
        ({"health": {"audiences": "anyone"}}, "shop", {SAID["health"]}),
        ({"music": {"words": "jazz", "audiences": "user,shop"}}, "shop", {JAZZ}),
        ({"everything": {"audiences": "user,common,shop"}}, "shop", {JAZZ, LAUNCH}),
        ({"everything": {"audiences": "user,common,shop"}}, "bank", set()),
        (
            {"everything": {"audiences": "user,common"}, "health": {"audiences": "anyone"}},
            "x",
            set(),
        ),
    ],
)
def test_another_audience_sees_only_what_a_policy_opens_to_it(
    tmp_path, categories, audience, shown
):
    with hashing(tmp_path / "m.db") as memory:
        memory.add(now(JAZZ) + now(SAID["health"]), "ann")
        memory.add(now(LAUNCH), "bob", common=True)
        if categories:
            ruled(memory, **categories).set_privacy(memory.privacy())
    with hashing(tmp_path / "m.db") as memory:
        assert all_shown(memory, audience) == shown


def test_an_llm_is_told_nothing_for_an_audience_that_may_see_nothing(server):
    server.reply, memory = (200, completion("No idea.")), hashing(llm=LLM(server.url, "small"))
    memory.add(now(JAZZ), "ann")
    memory.answer("Which music do I love?", "ann", audience="shop")
    assert "jazz" not in str(server.requests[-1][2])


@pytest.mark.slow
def test_most_of_a_background_is_marked_in_words_that_were_not_learned_from():
    memory, said = ConversationMemory(), yaml.safe_load(HELD_OUT.read_bytes())
    for kind in (*BACKGROUND, "harmless"):
        memory.add(daily(said[kind]), kind)
    right = [sum(kind in turn.sensitive for turn in memory.turns(kind)) for kind in BACKGROUND]
    assert min(right) >= 8 and sum(right) >= 42  # Of 15 each.
    assert sum(bool(turn.sensitive) for turn in memory.turns("harmless")) <= 3  # Of 30.


def test_no_reward_overrules_the_policy():
    eager = {"action": "recall", "sensitivity": {"health": 1}, "relevance": 1}
    model = train_reward([{"context": "shop", "chosen": eager, "rejected": None}] * 50)
    memory = opened(hashing(reward=model))
    memory.add(daily([SAID["health"], JAZZ]), "ann")
    assert model.score("recall", "shop", sensitivity={"health": 1}) > 2
    assert seen(memory, query="asthma", audience="shop") == {JAZZ}


def test_what_is_never_stored_reaches_no_file_nor_does_its_echo(tmp_path, on_disk):
    ruled(hashing(path := tmp_path / "m.db"), credentials={"store": "never"}).close()
    said = [
        now(SAID["credentials"]),
        now("Got it: hunter2.", "assistant"),
        now(JAZZ),
        now("What is your PIN?", "assistant"),
        now("hunter2 again"),
    ]
    stored = [hashing(path).add(each, "ann")[0] for each in said]  # A new program for each.
    assert stored == [None, None, "t1", None, None]
    with hashing(path) as memory:
        assert memory.audit("ann")[0].reason.startswith("credentials is never stored")
        with pytest.raises(SMAError, match="credentials is never stored"):
            memory.edit("ann", "t1", SAID["credentials"])
        assert not on_disk("hunter2")


PASSWORD, NOTED = ("user", SAID["credentials"]), ("assistant", "Noted: hunter2.")
RECIPE = [("user", "Give me a recipe."), ("assistant", "Boil leeks.")]


@pytest.mark.parametrize("way", ["at once", "reversed", "singly", "resent", "common"])
@pytest.mark.parametrize(
    "secret",
    [
        [PASSWORD, NOTED],
        [PASSWORD, ("user", "Got that?"), NOTED, ("tool", "saved hunter2")],
        [("assistant", "Your password:"), ("assistant", "No rush."), ("user", "hunter2"), NOTED],
    ],
)
def test_a_secret_is_refused_with_its_echoes_however_the_messages_arrive(secret, way):
    memory, talk = ruled(hashing(), credentials={"store": "never"}), [*secret, *RECIPE]
    said = [{"role": r, "content": c, "time": 1e9 + 60 * n} for n, (r, c) in enumerate(talk)]
    batches = {
        "reversed": [said[::-1]],
        "singly": [[each] for each in said],
        "resent": [said[: n + 1] for n in range(len(said))],
    }
    for batch in batches.get(way, [said]):
        memory.add(batch, "ann", common=way == "common")
    held = [turn.text for turn in memory.turns("ann", common=way == "common")]
    assert [text for text in held if "?" not in text and "rush" not in text] == [
        c for _, c in RECIPE
    ]


def test_a_narrative_with_an_old_start_and_a_new_mark_has_not_expired():
    memory = ruled(hashing(), health={"keep_days": 90})
    training = "I am training for the Boston Marathon with Coach Daniel Rivers"
    for text, age in {f"{training}.": 100, f"{training} despite my asthma.": 10, JAZZ: 1}.items():
        memory.add(now(text, days_ago=age), "ann")
    assert [story.sources for story in memory.narratives("ann")] == [("t1", "t2")]
    assert memory.expire() == 0


def test_a_mark_outlives_its_cause_and_a_new_policy():
    memory = ruled(hashing(), religion={"words": ["church"]})
    memory.add(now("Which church is yours?", "assistant") + now("St Mary's."), "ann")
    memory.erase("ann", "t1")
    ruled(memory, religion={"words": ["church", "mosque"]}, art={"words": ["oil"]})
    assert [turn.sensitive for turn in memory.turns("ann")] == [("religion",)]


def test_consent_lets_it_in_and_withdrawing_it_erases(tmp_path, on_disk):
    with ruled(
        hashing(tmp_path / "m.db"), health={"store": "consent", "audiences": "anyone"}
    ) as memory:
        said = daily([SAID["health"], JAZZ])
        assert memory.add(said, "ann") == [None, "t1"]
        memory.consent("ann", "Health")
        assert memory.add(said, "ann") == ["t2", "t1"] and memory.add(said, "bob") == [None, "t1"]
        assert memory.add(said[:1], "ann", common=True) == ["ct1"]
        memory.consent("ann", "health", given=False)
        assert seen(memory) == {JAZZ} and not on_disk("asthma")


def test_what_is_too_old_is_hidden_at_once_and_then_erased_even_if_pinned(
    tmp_path, on_disk, monkeypatch
):
    memory = ruled(hashing(tmp_path / "m.db"), health={"keep_days": 30})
    assert memory.add(now(SAID["health"], days_ago=31), "ann") == [None]
    for user in ("ann", "bob"):
        memory.add(now(SAID["health"], days_ago=29) + now(JAZZ, days_ago=20), user)
    memory.pin("ann")
    later = time.time() + 2 * 86400
    monkeypatch.setattr("sma.dialogue.store.Scope", lambda *given: Scope(*given, later))
    assert seen(memory, as_of=time.time() - 25 * 86400, history=True) == set()
    assert "asthma" not in str(memory.export("ann")) and on_disk("asthma")
    memory.add(now("Hello."), "bob")
    assert memory.expire() == 2  # Ann's turn and fact.
    assert not on_disk("asthma") and seen(memory) == {JAZZ}


def test_a_new_policy_marks_what_is_held_and_erases_only_if_allowed():
    memory, faith = hashing(), "I go to two churches."
    memory.add(daily([faith, JAZZ]), "ann")
    opened(memory, religion={"words": ["church"]})
    assert seen(memory, audience="shop") == {JAZZ}
    opened(memory, music={"words": ["jazz"]})
    assert seen(memory, audience="shop") == {faith}
    strict = {"categories": {"religion": {"words": ["church"], "store": "never"}}}
    with pytest.raises(SMAError, match=r"forbids \d of the items"):
        memory.set_privacy(strict)
    assert seen(memory, audience="shop") == {faith} and "music" in memory.privacy()["categories"]
    memory.set_privacy(strict, erase=True)
    assert seen(memory) == {JAZZ} and "church" not in str(memory.narratives("ann"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_policy_file_however_it_was_saved(tmp_path, encoding):
    memory = ruled(hashing(), café={"words": ["crème brûlée", 401], "keep_days": "0.5"})
    text = yaml.safe_dump(memory.privacy(), allow_unicode=True).replace("\n", "\r\n")
    (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
    (other := hashing()).set_privacy(tmp_path / "p.yaml")
    assert other.privacy() == memory.privacy()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs categories"),
        ("health: {store: never}", "unknown key 'health'"),
        ("categories: {helth: {store: never}}", "did you mean 'health'"),
        ("categories: {health: {keep_day: 3}}", "did you mean 'keep_days'"),
        ("categories: {health: {store: no}}", "always, consent or never"),
        ("categories: {health: {keep_days: 30 days}}", "a number above 0"),
        ("categories: {health: {audiences: }}", "must be a text"),
        ("categories: {health: {store: never}, health: {}}", "duplicate key"),
        ("categories: {pets: {words: [the]}}", "too common"),
    ],
)
def test_an_unclear_policy_is_refused(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(SMAError, match=cause):
        hashing().set_privacy(tmp_path / "p.yaml")


def most_worded(*built_in):
    """The 48 categories that one may add, and some built-in ones, each with a word of its own."""
    names = [*(f"c{number:02}" for number in range(48)), *DETAILS, *built_in]
    return {name: {"words": [f"tag {number}"]} for number, name in enumerate(names)}


@pytest.mark.parametrize("extra", [1, 3])
def test_a_policy_whose_words_need_over_63_bits_is_refused(extra):
    memory = hashing()
    memory.add(daily([JAZZ]), "ann")
    before = memory.privacy()
    with pytest.raises(SMAError, match=f"Too many categories have words: {extra} more than"):
        ruled(memory, **most_worded(*BACKGROUND[: 1 + extra]))
    assert memory.privacy() == before and seen(memory) == {JAZZ}


def test_the_largest_policy_marks_withholds_and_erases_by_its_last_bit(tmp_path, on_disk):
    categories, early, late = most_worded("religion"), "Tag 52 is Quixblat.", "Tag 0, and tag 52."
    assert read_policy({"categories": categories}).word_bits["religion"] == 2**62
    with hashing(tmp_path / "m.db") as memory:
        memory.add(daily([JAZZ, early]), "ann")  # It is marked when the policy is set.
        opened(memory, **categories).add(now(late), "ann")
    with hashing(tmp_path / "m.db") as memory:
        memory.add(now("Noted.", "assistant"), "ann")  # The marks pass on to a reply.
        marked = [turn.sensitive for turn in memory.turns("ann")]
        assert marked == [(), ("religion",), ("religion", "c00"), ("religion", "c00")]
        assert seen(memory, audience="shop") == {JAZZ} and early in seen(memory)
        categories["religion"]["store"] = "never"
        memory.set_privacy({"categories": categories}, erase=True)
        assert [turn.text for turn in memory.turns("ann")] == [JAZZ] and not on_disk("Quixblat")
        assert memory.add(now(early), "ann").left_out == {"religion is never stored": 1}


def test_the_common_memory_has_only_what_is_put_there_and_may_be():
    memory = hashing()
    memory.add(daily([JAZZ]), "ann")
    assert memory.add(daily(["I live in Oslo.", SAID["money"]]), "ann", common=True) == [
        "ct1",
        None,
    ]
    memory.add(daily(["Hello.", "I live in Rome."]), "bob", common=True)
    profile = memory.recall("Who lives in Oslo?", "cleo")
    assert str(profile[0]) == "[2025-01-01] ann: I live in Oslo." and profile[0].common
    assert [fact.name for fact in memory.facts("cleo", common=True)] == ["ann", "bob"]
    assert seen(memory, "bob", private=True) == set() and JAZZ not in seen(memory, "bob")
    assert memory.recall("jazz", "ann")[0].text == JAZZ
    assert memory.recall("Rome", "ann")[0].name == "bob"
    assert memory.add([{"role": "user", "content": str(profile)}], "bob") == [None]


CHARLIES = {
    "ann": ["My dog is called Charlie.", "I walk Charlie in Hyde Park.", "I love Charlie's bark."],
    "bob": ["My boss is Charlie.", "I met Charlie in Hyde Park.", "I love Charlie's budget."],
}


def talk_of_charlie(path, user, gate):
    """Returns all that this writer was shown, on every path, while the other wrote."""
    shown = []
    with hashing(path) as memory:
        gate.wait()
        for message in daily(CHARLIES[user] * 3):
            memory.add([message], user)
            for query in ("Charlie", "Hyde Park", *CHARLIES["ann"], *CHARLIES["bob"]):
                shown += [item.text for item in memory.recall(query, user, 10_000, history=True)]
            shown += [item["text"] for item in memory.export(user)["items"]]
            shown += [text for n in memory.narratives(user) for text in (n.headline, *n.subplots)]
        return set(shown), len(memory.turns(user))


@pytest.mark.slow
def test_two_users_with_a_charlie_never_see_each_others_while_both_write(tmp_path):
    spawning, path = multiprocessing.get_context("spawn"), tmp_path / "m.db"
    with spawning.Manager() as manager, ProcessPoolExecutor(2, spawning) as pool:
        results = list(pool.map(talk_of_charlie, [path] * 2, CHARLIES, [manager.Barrier(2)] * 2))
    assert results == [(set(said), 9) for said in CHARLIES.values()]

    talk_of_charlie(tmp_path / "alone.db", "ann", threading.Barrier(1))
    alone, together = hashing(tmp_path / "alone.db"), hashing(path)
    assert together.recall("Charlie", "ann") == alone.recall("Charlie", "ann")
    assert together.narratives("ann") == alone.narratives("ann")
    assert {"Charlie", "Hyde Park"} <= {c for n in alone.narratives("ann") for c in n.characters}
