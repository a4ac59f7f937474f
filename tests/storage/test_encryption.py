import sys
from pathlib import Path

import pytest

from sma import SMAError, StoredMemory, merge
from sma.dialogue import ConversationMemory
from tests.helpers import daily

KEY, SAID = "it's a 'key'; -- é", "I live in Quixblat."


def in_the_clear(folder):
    return any(b"Quixblat" in file.read_bytes() for file in folder.iterdir())


@pytest.fixture
def path(tmp_path):
    with ConversationMemory(path := tmp_path / "m.db", encoder="hashing", key=KEY) as memory:
        memory.add(daily([SAID]), "Quixblat")
    return path


def test_no_file_ever_has_a_word_in_the_clear(path):
    with (
        ConversationMemory(path, key=KEY) as memory,
        StoredMemory(path, encoder="hashing", key=KEY) as labels,
    ):
        labels.observe([SAID], ["Quixblat"])
        memory.add(daily(["Hello.", "I love Quixblat."]), "Quixblat")
        assert SAID in str(memory.recall("home", "Quixblat"))
        assert len(list(path.parent.iterdir())) == 3 and not in_the_clear(path.parent)
        memory.erase("Quixblat", "t3")
        assert labels.predict([SAID]).tolist() == ["Quixblat"] and not in_the_clear(path.parent)
    assert len(ConversationMemory(path, key=KEY, read_only=True).turns("Quixblat")) == 2


@pytest.mark.parametrize("opener", [ConversationMemory, StoredMemory])
@pytest.mark.parametrize(
    ("key", "cause"), [("wrong", "key does not open"), (None, "is encrypted"), ("", "not blank")]
)
def test_a_wrong_key_gets_a_clear_error_and_harms_nothing(path, opener, key, cause, capfd):
    before = path.read_bytes()
    with pytest.raises(SMAError, match=cause):
        opener(path, key=key)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before
    assert capfd.readouterr().err == ""


def test_a_plain_file_refuses_a_key_and_a_merge_encrypts_a_copy(tmp_path):
    with ConversationMemory(plain := tmp_path / "plain.db", encoder="hashing") as memory:
        memory.add(daily([SAID]), "ann")
    assert in_the_clear(tmp_path)
    with pytest.raises(SMAError, match="is not encrypted"):
        ConversationMemory(plain, key=KEY)
    merge([plain], tmp_path / "locked.db", key=KEY)
    plain.unlink()
    assert not in_the_clear(tmp_path)
    memory = ConversationMemory(tmp_path / "locked.db", key=KEY)
    assert (memory.turns("ann")[0].text, memory.audit()[0].reason) == (SAID, "a message was added")


def test_without_sqlcipher_a_key_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlcipher3.dbapi2", None)
    with pytest.raises(SMAError, match="needs SQLCipher"):
        StoredMemory(tmp_path / "m.db", key=KEY)


@pytest.mark.skipif(not Path("/proc/locks").exists(), reason="the system lists no locks")
@pytest.mark.parametrize(("held", "other"), [(KEY, None), (None, KEY)])
def test_the_other_library_never_drops_this_processs_locks(tmp_path, held, other):
    with ConversationMemory(path := tmp_path / "m.db", encoder="hashing", key=held) as memory:
        memory.add(daily([SAID]), "ann")
        with pytest.raises(SMAError, match="encrypted"):
            ConversationMemory(path, key=other)
        merge([path], tmp_path / "copy.db", key=KEY)
        assert f":{path.stat().st_ino} " in Path("/proc/locks").read_text()
