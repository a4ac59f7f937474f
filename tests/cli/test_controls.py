import json
from pathlib import Path

import pytest

from tests.helpers import daily

SAID = ["I live in Oslo.", "I have asthma.", "I love [red]jazz\x1b[2J."]


@pytest.fixture
def add(sma):
    def call(memory, texts, options="--user ann"):
        Path("chat.jsonl").write_text("\n".join(map(json.dumps, daily(texts))))
        status, output = sma(f"dialogue add {memory} chat.jsonl encoder=hashing {options}")
        assert status == 0
        return output

    return call


def listed(sma, options="--user ann"):
    return {i["id"]: i for i in json.loads(sma(f"dialogue list m.db --json {options}")[1])}


def test_each_control_in_turn(sma, add):
    add("m.db", SAID)
    add("m.db", ["The office opens at nine."], "--user ann --common")
    output = sma("dialogue list m.db --user ann")[1]
    assert "t2     turn, health" in output and "[red]" in output and "\x1b" not in output
    assert sma("dialogue recall m.db asthma --user ann --audience shop") == (0, "")
    assert "shows 'shop' nothing" in sma.notes
    assert "asthma" in sma("dialogue recall m.db asthma --user ann")[1]
    assert "ann: The office" in sma("dialogue recall m.db office --user bob")[1]
    assert sma("dialogue recall m.db office --user bob --private") == (0, "")

    assert sma("dialogue edit m.db t1 --user ann", "-I live in Rome.")[0] == 0
    assert sma("dialogue pin m.db --user ann --id t1")[0] == 0
    item = json.loads(sma("dialogue view m.db t1 --user ann")[1])
    assert (item["text"], item["pinned"]) == ("-I live in Rome.", True)
    assert sma("dialogue erase m.db --user ann --id t2")[0] == 0
    assert listed(sma).keys() >= {"t1", "t3"} and b"asthma" not in Path("m.db").read_bytes()

    assert sma("dialogue export m.db --user ann --out ann.json")[0] == 0
    assert "has 2 of the 2" in sma("dialogue add other.db ann.json --user ann encoder=hashing")[1]
    assert "nothing for the user 'anne'" in sma("dialogue erase m.db --user anne")[0]
    assert sma("dialogue erase m.db --user ann")[0] == 0
    assert listed(sma) == listed(sma, "--user bob --common") == {}
    log = json.loads(sma("dialogue audit m.db --user ann --json")[1])
    actions = {"stored", "recalled", "changed", "pinned", "erased", "exported"}
    assert {event["action"] for event in log} == actions
    assert "the whole user" in sma("dialogue audit m.db")[1]


def test_a_policy_and_consent(sma, add):
    Path("p.yaml").write_text("categories:\n  health: {store: consent}\n")
    assert "--set p.yaml" in sma("dialogue privacy m.db p.yaml")[0]
    assert "store: consent" in sma("dialogue privacy m.db --set p.yaml")[1]
    assert "has 2 of the 3" in add("m.db", SAID) and "health needs consent" in sma.notes
    assert sma("dialogue consent m.db --user ann --give health")[1] == "ann consents to: health.\n"
    assert "has 3 of the 3" in add("m.db", SAID)
    Path("p.yaml").write_text("categories:\n  everything: {keep_days: 30}\n")
    assert "--erase" in sma("dialogue privacy m.db --set p.yaml")[0]
    assert sma("dialogue privacy m.db --set p.yaml --erase")[0] == 0
    assert listed(sma) == {} and sma("dialogue expire m.db") == (0, "Erased 0 expired items.\n")


@pytest.mark.parametrize(
    "command", ["erase m.db --user ann", "list m.db --user ann", "expire m.db"]
)
def test_a_missing_file_is_not_made(sma, command):
    assert "does not exist" in sma(f"dialogue {command}")[0] and not Path("m.db").exists()


def test_the_key_comes_from_the_environment(sma, add, monkeypatch):
    monkeypatch.setenv("SMA_KEY", "right")
    add("m.db", SAID)
    assert b"Oslo" not in Path("m.db").read_bytes() and "t1" in listed(sma)
    monkeypatch.setenv("SMA_KEY", "wrong")
    for command in ("dialogue list m.db --user ann", "inspect m.db", "merge m.db --out c.db"):
        assert "The key does not open m.db" in sma(command)[0]


def test_merge_reports_its_conflicts(sma):
    for name, label in {"a": "cards", "b": "[red]theft"}.items():
        Path("t.csv").write_text(f"text,label\nmy card is gone,{label}\nhello {name},greeting\n")
        assert sma(f"learn {name}.db t.csv encoder=hashing")[0] == 0
    status, output = sma("merge a.db b.db --out c.db budget=1MiB")
    assert status == 0 and "settled 1 conflict." in output and "[red]theft" in output
    assert json.loads(sma("inspect c.db --json")[1])["budget"] == 2**20
    assert "never overwrites" in sma("merge a.db b.db --out c.db")[0]


def test_a_reward_model_is_trained_shown_and_used(sma, add):
    silence = {"context": "user", "chosen": None, "rejected": {"action": "recall", "text": SAID[1]}}
    Path("p.jsonl").write_text(f"{json.dumps(silence)}\n" * 20)
    assert "agrees with 20 of its 20" in sma("reward train p.jsonl r.json encoder=hashing")[1]
    assert "sensitivity" in sma("reward show r.json")[1] and "clinic" in sma("reward show")[1]
    add("m.db", SAID)
    assert "asthma" in sma("dialogue recall m.db asthma --user ann")[1]
    assert "asthma" not in sma("dialogue recall m.db asthma --user ann reward=r.json")[1]
