"""Long texts and prefixes."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer

from sma import SMAError, StoredMemory, SyntheticMemory
from sma.dialogue import ConversationMemory
from sma.encoders.pretrained import ROLES, in_pieces
from tests.encoders.checkpoints import describe_as_released, encoder, save_bert, texts
from tests.helpers import daily

LONG = "a b c d e f g. h i j k."  # 13 tokens, and the window has room for 10.


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def peer(bert):
    model = SentenceTransformer(str(bert), device="cpu")
    return lambda *said: model.encode(list(said), normalize_embeddings=True)


def test_a_long_text_is_the_mean_of_its_pieces_and_a_short_one_is_untouched(bert, peer):
    full = "a b c d e f g h i j"
    ours = encoder(f"text:{bert}")
    np.testing.assert_array_equal(ours(texts(full, "", "z")), peer(full, "", "z"))
    mean = np.array([8, 5]) @ peer("a b c d e f g.", "h i j k.")
    expected = [peer("z")[0], mean / np.linalg.norm(mean), peer("y")[0]]
    np.testing.assert_allclose(ours(texts("z", LONG, "y")), expected, atol=1e-6)


def test_every_piece_has_the_prefix_and_room_for_it(bert, peer):
    mean = peer("query: a b c d.", "query: e f g h.").sum(0)
    found = encoder(f"text:{bert}[query:]")(texts("a b c d. e f g h."))
    np.testing.assert_allclose(found[0], mean / np.linalg.norm(mean), atol=1e-6)


@given(st.text("ab 雨.。\n", max_size=200), st.integers(1, 20))
def test_pieces_fit_and_lose_nothing(text, room):
    seen = []

    def embed(pieces):
        seen.extend(pieces)
        return np.ones((len(pieces), 1))

    def tokenizer(piece, **options):
        return SimpleNamespace(input_ids="".join(piece.split()))

    assert in_pieces([text], embed, tokenizer, room).tolist() == [[1]]
    assert max(len(tokenizer(piece).input_ids) for piece in seen) <= room
    assert "".join("".join(seen).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("folder", "ending", "declared", "expected"),
    [
        ("plain", "", {}, ["", "", ""]),
        ("e5-small-v2", "", {}, ["query: ", "query: ", "passage: "]),
        ("e5-small-v2", "[]", {}, ["", "", ""]),
        ("e5-small-v2", "", {"query": "a ", "document": "b "}, ["a ", "a ", "b "]),
        ("plain", "", {"query": "a "}, ["", "a ", ""]),
        ("plain", "", {"query": "a ", "passage": "b ", "Classification": "c "}, ["c ", "a ", "b "]),
        ("plain", "[x:][y:]", {"query": "a "}, ["x: ", "x: ", "y: "]),
    ],
)
def test_prefixes(bert, peer, tmp_path, folder, ending, declared, expected):
    SentenceTransformer(str(bert), prompts=declared).save(
        str(tmp_path / folder), create_model_card=False
    )
    ours = encoder(f"text:{tmp_path / folder}{ending}")
    found = [ours.in_role(role)(texts("z"))[0] for role in ROLES]
    np.testing.assert_allclose(found, peer(*(f"{own}z" for own in expected)), atol=1e-6)


def test_bad_prefixes_are_refused(bert):
    with pytest.raises(SMAError, match="one prefix or two"):
        encoder(f"text:{bert}[a][b][c]")
    with pytest.raises(SMAError, match="fills the whole window"):
        encoder(f"text:{bert}[{LONG}]")(texts("a"))


def test_a_conversation_stores_passages_and_asks_queries(tmp_path, monkeypatch):
    name = f"text:{save_bert(tmp_path / 'e5-base', window=64)}"
    with ConversationMemory(tmp_path / "talk.db", encoder=name) as memory:
        memory.add(daily(["a b c"]), "ann")
    seen, plain = set(), SentenceTransformer.preprocess

    def spy(self, said, prompt, **options):
        seen.update((prompt, text) for text in said)
        return plain(self, said, prompt=prompt, **options)

    monkeypatch.setattr(SentenceTransformer, "preprocess", spy)
    with ConversationMemory(tmp_path / "talk.db") as memory:
        memory.add(daily(["d e f"]), "ann")
        memory.recall("x y", "ann")
    assert {own for own in seen if own[1] in ("d e f", "x y")} == {
        ("passage: ", "d e f"),
        ("query: ", "x y"),
    }


def test_a_released_memory_goes_on_cutting_and_adds_no_prefix(bert, peer, tmp_path, monkeypatch):
    folder = shutil.copytree(bert, tmp_path / "e5-small")
    said, path = [LONG, "x y", "z"], tmp_path / "old.db"
    with monkeypatch.context() as release:
        release.setattr("sma.encoders.pretrained.TextEncoder.unadapted", True)
        describe_as_released(release)
        with StoredMemory(path, encoder=f"text:{folder}") as memory:
            memory.observe(said, range(3))
    for _ in range(2):  # Also once it has learned more, and has gained a probe.
        with StoredMemory(path) as memory:
            found = memory._backend.encode(said, False).vectors
            np.testing.assert_allclose(found, peer(*said), atol=1e-6)
            memory.observe(["w"], [3])
            memory.save(tmp_path / "snapshot")
    loaded = SyntheticMemory.load(tmp_path / "snapshot")._backend
    np.testing.assert_allclose(loaded.encode(said, False).vectors, peer(*said), atol=1e-6)
    assert json.loads(json.dumps(loaded.description()))["encoder"]["probe"]
