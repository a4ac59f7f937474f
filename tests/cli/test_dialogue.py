import json
from pathlib import Path

import pytest

from sma.evaluation.dialogue import study
from tests.helpers import daily, needs_data

SAID = daily(
    ["I work at Acme.", "Café [red]au lait[/red]\x1b[2J, please!", "I now work at Globex."]
)
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in SAID)


def recalled(sma, options=""):
    status, output = sma(f"dialogue recall m.db --user ann --json {options}", "Where do I work?")
    assert status == 0
    return [(item["text"], item["time"], item["sources"]) for item in json.loads(output)]


@pytest.mark.slow
def test_add_then_recall_now_and_as_of(sma):
    Path("chat.jsonl").write_text(LINES, encoding="utf-8")
    assert sma("dialogue add m.db chat.jsonl --user ann")[1].startswith("The memory has 3 of the 3")
    now = recalled(sma)
    assert now[0] == ("I now work at Globex.", "2025-01-03T12:00:00+00:00", ["t3"])
    assert "Acme" not in str(now)
    assert recalled(sma, "--as-of 2025-01-02")[0][::2] == ("I work at Acme.", ["t1"])
    assert "[red]" in (output := sma("dialogue recall m.db coffee --user ann")[1])
    assert "\x1b" not in output
    assert sma("dialogue recall m.db work --user bob --json") == (0, "[]\n")
    assert "nothing for the user 'bob'" in sma.notes
    assert sma("inspect m.db")[0] == 0
    assert "conversations of 1 user (ann)" in sma.notes


@pytest.mark.parametrize(
    "content",
    [
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.replace('"time"', '"Timestamp"').encode("cp1252"),
        json.dumps(SAID, indent=2).encode(),
        json.dumps({"messages": SAID}).encode(),
        json.dumps({"model": "any", "messages": SAID}, indent=2).encode(),
        "\n".join(["role;content;time", *(";".join(m.values()) for m in SAID)]).encode(),
    ],
    ids=["bom", "utf-16", "cp1252", "array", "messages", "indented", "csv"],
)
def test_a_file_however_it_was_saved(sma, content):
    Path("chat").write_bytes(content)
    assert sma("dialogue add m.db chat --user ann encoder=hashing")[0] == 0
    texts = [text for text, *_ in recalled(sma, "--history")]
    assert sorted(texts) == sorted(message["content"] for message in SAID)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"role": "user", "content": "Hi", "time": "soon"}', "row 4: the time 'soon'"),
        ('{"role": "user", "text": "Hi"}', "row 4: it has no content"),
        ('{"role": "user"', "row 4: it is not valid JSON"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(sma, line, cause):
    Path("chat.jsonl").write_text(LINES + line, encoding="utf-8")
    assert cause in sma("dialogue add m.db chat.jsonl --user ann encoder=hashing")[0]
    assert "m.db does not exist" in sma("dialogue recall m.db work --user ann")[0]


def test_a_rule_and_its_settings_are_given_as_options(sma):
    Path("chat.jsonl").write_text(LINES, encoding="utf-8")
    Path("mine.py").write_text("def pin(context):\n    context.bank.set(slice(1), pinned=True)\n")
    add = "dialogue add m.db chat.jsonl --user ann encoder=hashing"
    assert "sma.bitz" in sma(f"{add} sma.bitz=3")[0]
    own = "sma.extra_rules=[mine.py:pin] sma.rule_settings.distil.threshold=1"
    assert sma(f"{add} {own}")[1].endswith("hold for ann: 0.\n")
    assert "plugins=" in sma("dialogue view m.db t1 --user ann")[0]
    assert json.loads(sma("dialogue view m.db t1 --user ann plugins=[mine.py:pin]")[1])["pinned"]
    assert sma("dialogue erase m.db --user ann")[0] == 0


@pytest.mark.slow
@needs_data("locomo", "memora", "prefeval", "confaide")
def test_reproduce_makes_each_run_once(sma, monkeypatch):
    for name in ("load_locomo", "load_memora"):  # Three people are enough to make folds.
        histories = getattr(study, name)()
        people = list(dict.fromkeys(history.person for history in histories))[:3]
        few = [history for history in histories if history.person in people]
        monkeypatch.setattr(study, name, few.copy)
    command = "reproduce dialogue --quick encoder=hashing"
    assert sma(f"{command} methods=[baselines,cross-validated,horizons,judgement,confaide]")[0] == 0
    assert "sma, rules, reward" in Path("runs/quick/tables/dialogue-errors.md").read_text()
    assert sma(command, "methods=[baselines,left out]")[0] == 0
    assert sma.notes == "Dialogue: left out.\n"
    assert "sma less fusion" in Path("runs/quick/tables/dialogue-evidence.md").read_text()
    table = Path("runs/quick/tables/dialogue-memora.csv").read_text()
    assert all(name in table for name in ("its data left out", "sma, cross-validated", "BM25"))
