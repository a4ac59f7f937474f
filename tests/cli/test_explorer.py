import base64
import hashlib
import io
import json
import os
import shutil
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sma import StoredMemory, SyntheticMemory
from sma.memory import contents
from sma.storage.snapshot import load_snapshot, save_snapshot
from tests.browser import CHROMIUM, browser
from tests.formats.make import KEY, PLUGINS
from tests.helpers import bars, blobs

FORMATS = Path(__file__).parents[1] / "formats"
QUICK = {"rules": ["abstract", "link"]}
MARKUP = "</script><img src=x onerror=alert(1)><!--<script>$data &amp;"
# As they were taught, and as they are shown.
ODD = {
    MARKUP: MARKUP,
    "\u202egnp.exe \ud800\0": r"\u202egnp.exe \ud800\x00",
    "שלום\u200f!\u2028": "שלום\u200f!\u2028",
    "w" * 1200: "w" * 1000 + "… (200 more characters)",
}


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.blocks = [], []
        self.feed(Path(file).read_text("utf-8"))
        self.data = json.loads(self.blocks[1])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if self.cdata_elem in ("style", "script"):
            self.blocks.append(text)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Under a tight budget, and with every sort of label and episode."""
    path = tmp_path_factory.mktemp("explorer") / "m.db"
    topics = ["card", "rain", "song", "train"] * 150
    with StoredMemory(path, "24KiB", encoder="hashing:64") as memory:
        memory.observe([f"{own} {own} about {n}" for n, own in enumerate(topics)], topics)
        memory.observe([f"rain rain again {n}" for n in range(5)], pinned=True)
        memory.consolidate()
        memory.describe({"money": MARKUP, "loan": "borrowing"}, parents={"card": "money"})
        memory.observe(list(ODD), [MARKUP] * len(ODD), pinned=True)
        memory.recall([MARKUP], k=1)
    return path


@pytest.fixture
def explore(sma):
    def call(memory, *options):
        code, _ = sma("inspect --html page.html", str(memory), *options)
        assert not code, code
        return Page("page.html")

    return call


def query(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def parts_sum(data):
    return sum(sum(kind["parts"].values()) for kind in data["kinds"])


def test_the_page_has_the_files_episodes_and_edges_and_changes_nothing(stored, explore):
    before = stored.read_bytes()
    data = explore(stored).data
    assert stored.read_bytes() == before and list(stored.parent.iterdir()) == [stored]
    keys = "id", "label", "concept", "bits", "uses", "pinned", "gist"
    rows = query(
        stored, f"SELECT {', '.join(keys[:-1])}, (merged > 0) * (merged + 1) FROM episodes"
    )
    assert [tuple(own.get(key, 0) for key in keys) for own in data["episodes"]] == sorted(rows)
    assert all(any(column) for column in zip(*rows, strict=True))
    assert [own["id"] for own in data["episodes"] if "pending" in own] == [606, 607, 608, 609]
    assert [own["guess"] for own in data["episodes"] if "label" not in own] == [2] * 5
    edges = query(stored, "SELECT source, target FROM edges WHERE kind = 0")
    assert sorted((a, b) for a, b, kind, _ in data["edges"] if kind == "similar") == sorted(edges)
    names = {label["name"]: label for label in data["labels"]}
    assert names["card"]["parent"] == names["money"]["id"] and names["card"]["seen"] == 150
    assert (names["loan"]["description"], names["loan"]["seen"]) == ("borrowing", 0)
    assert data["places"].keys() == set("1234567") and not data["left_out"]


def test_the_bytes_are_those_in_the_file(stored, explore):
    data = explore(stored).data
    with StoredMemory(stored, read_only=True) as memory:
        assert parts_sum(data) == data["used"] == memory.nbytes <= data["budget"] == 24 * 1024
    parts = data["kinds"][0]["parts"]
    sums = "SELECT label, count(*), sum(length(vector)), sum(text_bytes) FROM episodes GROUP BY 1"
    rows = query(stored, sums.replace("text_bytes", "coalesce(length(CAST(text AS BLOB)), 0)"))
    _, count, vectors, texts = np.sum(rows, axis=0)
    assert (parts["Episodes' vectors"], parts["Episodes' texts"]) == (vectors, texts)
    # Besides its rows, a table has counters of 8 bytes. The bank has five.
    each = (parts["Episodes' ids and counts"] - 40) / count
    for label, count, vectors, texts in rows:
        assert data["labels"][label]["bytes"][:2] == [vectors + each * count, texts]
    graph = parts["Concepts and descriptions"] + parts["Edges"] + parts["Residuals"] - 16 - 8 - 16
    shown = sum(label["bytes"][2] for label in data["labels"])  # Each label's part is rounded down.
    assert 0 <= graph + parts["Terms"] - shown < len(data["labels"])


def test_texts_stay_texts_and_only_the_pages_own_script_may_run(stored, explore):
    page = explore(stored)
    assert [own["text"] for own in page.data["episodes"][-4:]] == list(ODD.values())
    assert page.data["labels"][-1]["name"] == page.data["labels"][5]["description"] == MARKUP
    assert page.tags == explore(shutil.copy(FORMATS / "1-texts.db", ".")).tags
    (policy,) = (own["content"] for _, own in page.tags if "http-equiv" in own)
    rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
    style, _, script = page.blocks
    for rule, source in (("style-src", style), ("script-src", script)):
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        assert rules[rule] == f"'sha256-{digest}'"
    assert (rules["default-src"], rules["img-src"]) == ("'none'", "data:")


@pytest.mark.parametrize(
    "name",
    ["texts.db", "table.db", *(f"{n}.safetensors" for n in ("images", "network", "plugins"))],
)
def test_a_file_of_format_1_is_shown_whole(name, explore):
    file = Path(shutil.copy(FORMATS / f"1-{name}", "."))
    plugins = [str(FORMATS.parents[1] / own) for own in PLUGINS]
    data = explore(file, f"plugins={json.dumps(plugins)}").data
    assert file.read_bytes() == (FORMATS / file.name).read_bytes()
    if file.suffix == ".db":
        sources = query(file, "SELECT id, coalesce(source, '') FROM episodes ORDER BY id")
        assert [(own["id"], own.get("source", "")) for own in data["episodes"]] == sources
    else:
        state = load_snapshot(file, "memory")[1]
        assert [own["id"] for own in data["episodes"]] == state["bank.column.id"].tolist()
    assert parts_sum(data) == data["used"]
    assert all(("image" in own) == ("images" in name) for own in data["episodes"])


@pytest.mark.parametrize("network", ["none", "mlp:8"])
def test_kinds_share_labels_and_images_have_thumbnails(explore, network):
    encoder, images = {"text": "hashing:16", "image": "identity"}, bars(6, (3, 16, 16))[0]
    images[:, 0] = 0
    memory = SyntheticMemory(encoder=encoder, network=network, **QUICK)
    ids = [*memory.observe(["a cat", "a dog"], ["cat", "dog"])]
    ids += [*memory.observe(images, ["fox", "dog"] * 3)]
    memory.save("m.safetensors")
    data = explore("m.safetensors").data
    assert [own["id"] for own in data["episodes"]] == ids
    names = [data["labels"][own["label"]]["name"] for own in data["episodes"]]
    assert names == ["cat", "dog", *["fox", "dog"] * 3]
    assert [label["episodes"] for label in data["labels"]] == [0, 1, 4, 3]
    assert len(data["kinds"]) == 2 and parts_sum(data) == memory.nbytes
    for episode, image in zip(data["episodes"][2:], images, strict=True):
        pixels = np.array(Image.open(io.BytesIO(base64.b64decode(episode["image"]))))
        np.testing.assert_allclose(pixels / 255, image.transpose(1, 2, 0), atol=0.03)


def test_an_empty_memory_has_a_page(explore):
    SyntheticMemory().save("new.safetensors")
    with StoredMemory("erased.db") as memory:
        memory.observe([[1.0, 2.0]], ["a"])
        memory.erase(labels=["a"])
    for file in ("new.safetensors", "erased.db"):
        data = explore(file).data
        assert not any(data["totals"].values()) and parts_sum(data) == data["used"]


def test_no_model_is_loaded(explore):
    memory = SyntheticMemory(encoder="hashing:16")
    memory.observe(["hello"], ["greeting"])
    memory.save("m.safetensors")
    description, state = load_snapshot("m.safetensors", "memory")
    description["encoder"]["name"] = name = f"text:{Path('a model that has gone').absolute()}"
    save_snapshot("m.safetensors", "memory", description, state)
    assert explore("m.safetensors").data["kinds"][0]["encoder"] == name


def test_a_page_that_is_full_is_fair_and_says_what_it_lacks(sma, explore, monkeypatch):
    memory, (points, labels) = SyntheticMemory(**QUICK), blobs(6, 50)
    pinned = memory.observe(points[50:51], [1], pinned=True)
    memory.observe(points[20:], labels[20:])
    memory.consolidate()
    memory.save("m.safetensors")
    for name, most in {"LABELS": 5, "CONCEPTS": 4, "EDGES": 3, "EPISODE_BYTES": 2000}.items():
        monkeypatch.setattr(contents, f"MOST_{name}", most)
    data = explore("m.safetensors").data
    assert [label["name"] for label in data["labels"]] == ["", *"12345"]
    assert 1800 < sum(len(json.dumps(own)) for own in data["episodes"]) <= 2000
    shares = np.unique([own["label"] for own in data["episodes"]], return_counts=True)[1]
    assert len(shares) == 5 and np.ptp(shares) <= 1
    assert {pinned[0], 281} <= {own["id"] for own in data["episodes"]}
    note = "5 of the 6 labels, 4 of the 6 concepts, 3 of the 30 edges, "
    note += f"{shares.sum()} of the 281 episodes."
    assert note in data["left_out"] and note in sma.notes
    assert parts_sum(data) == memory.nbytes


def test_nothing_but_an_earlier_page_is_replaced(stored, sma, explore):
    for name in ("m.db", "other.db", "m.html"):
        shutil.copy(stored, name)
    os.link("m.db", "linked.html")
    Path("folder.html").mkdir()
    for page in ("m.db", "folder.html/../m.db", "m.db-wal", "linked.html"):
        assert "the memory's own file" in sma(f"inspect m.db --html {page}")[0]
    assert "the memory's own file" in sma("inspect m.html --html m.html")[0]
    for page in ("other.db", "folder.html"):
        assert "left alone" in sma(f"inspect m.db --html {page}")[0]
    assert "neither --check nor --json" in sma("inspect m.db --json --html page.html")[0]
    assert "does not exist" in sma("inspect absent.db --html page.html")[0]
    assert all(Path(n).read_bytes() == stored.read_bytes() for n in ("m.db", "other.db", "m.html"))
    Path("page.html").write_text("earlier")
    assert explore("m.db").data["name"] == "m.db"


def test_conversations_never_reach_a_page(sma, explore):
    shutil.copy(FORMATS / "1-talk.db", "talk.db")
    error = sma("inspect talk.db --html page.html")[0]
    assert "is a conversation memory" in error and "`sma dialogue list talk.db --user" in error
    assert not Path("page.html").exists()
    with StoredMemory("talk.db", encoder="hashing:16") as memory:
        memory.observe(["hello"], ["greeting"])
    assert [(own["text"], own.get("source")) for own in explore("talk.db").data["episodes"]] == [
        ("hello", None)
    ]


def test_an_encrypted_memory_brings_a_warning(explore, monkeypatch):
    pytest.importorskip("sqlcipher3")
    with StoredMemory("m.db", encoder="hashing:16", key=KEY) as memory:
        memory.observe(["hello"], ["greeting"])
    monkeypatch.setenv("SMA_KEY", KEY)
    with pytest.warns(UserWarning, match=r"m\.db is encrypted, but page\.html is not"):
        assert explore("m.db").data["encrypted"]
    assert KEY not in Path("page.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")
def test_the_page_works_in_a_browser(stored, explore, tmp_path):
    data, page = explore(stored).data, tmp_path / "page.html"
    gist = next(own for own in data["episodes"] if "gist" in own)
    with browser(tmp_path / "profile") as tab:
        tab.open(page)
        tab.click('#map [data-to="label-1"]')
        assert tab.texts("#details h2") == ["card"]
        tab.click('#details a[href="#label-5"]')
        assert tab.texts("#details > .text") == ["money", MARKUP]

        tab.press("/", *"ALERT(", "Enter", "Tab", "Enter")
        assert tab.texts("#details h2") == ["money"]
        tab.press("Escape")
        assert tab.texts("#details mark") == ["alert("]
        tab.click('#list a[href="#label-7"]')
        assert tab.texts("#details .text") == [MARKUP, *reversed(ODD.values())]
        assert tab.texts("#details .badge") == ["pinned", "pending"] * 4
        assert not tab.texts("img")

        tab.click(f'#list a[href="#label-{gist["label"]}"]')
        tab.click(f'#details a[href="#concept-{gist["concept"]}"]')
        assert tab.texts("#details h2") == [f"Concept {gist['concept']}"]
        tab.press("/", *str(gist["id"]))
        assert f"The mean of {gist['gist']} examplesid {gist['id']} " in tab.texts(".episode")[0]
        tab.click('#list a[href="#label-0"]')
        assert ["inferred as rain" in own for own in tab.texts(".episode")] == [True] * 5

        tab.click("#zoom-fit")
        width = "document.querySelector('.disc').getBoundingClientRect().width"
        before = tab.value(width)
        tab.value("document.getElementById('map').focus()")
        tab.press("+")
        assert tab.value(width) == pytest.approx(1.5 * before, rel=0.01)

        tab.click("#to-bytes")
        by_label = "#by-label :is(tbody tr, tfoot tr:nth-child(2)) > :nth-child(3)"
        for numbers in map(tab.texts, ("#by-part tbody tr > :nth-child(2)", by_label)):
            assert sum(int(own.replace(",", "")) for own in numbers) == data["used"]

        tab.send("Page.navigate", url="about:blank")
        tab.open(page, width=360)
        tab.click('#list a[href="#label-7"]')
        assert tab.value("document.documentElement.scrollWidth") <= 360
        assert not tab.complaints
        asked = {own["request"]["url"] for own in tab.heard("Network.requestWillBeSent")}
        assert {url for url in asked if not url.startswith("data:")} == {page.as_uri()}
