"""Every setting that decides a result is written down, and takes effect."""

import gc
import math
import shutil
import sqlite3
import weakref
from contextlib import closing
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from sma import SMAError, StoredMemory, SyntheticMemory, merge
from sma._utils.settings import fill
from sma.consolidation import RULES
from sma.consolidation.replay import Replay
from sma.evaluation.config import plan
from sma.evaluation.options import merge as merge_options
from sma.evaluation.options import read_options
from sma.memory.settings import MemorySettings
from sma.memory.stored import backend_of
from sma.storage.migrations import upgraded
from sma.storage.snapshot import load_snapshot
from tests.helpers import assert_same_state, blobs

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests/formats"


@dataclass
class LaterReplay(Replay):
    """The rule as a later release might have it."""

    steps: int = 3
    questions: int = 100


def leaves(settings, path=()):
    for key, value in settings.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [(*path, key)]


def goes_on(memory):
    memory.observe(*blobs(8, 40, noise=1.0))
    memory.consolidate()
    return memory.state()


def test_a_changed_default_makes_a_new_run(monkeypatch):
    def key(**settings):
        return plan({"methods": ["sma"], "sma": settings})[1][0].key

    usual = key()
    assert key(rule_settings={"replay": {"steps": Replay.steps}}) == usual
    monkeypatch.setitem(RULES, "replay", LaterReplay)
    assert (
        key()
        != usual
        == key(rule_settings={"replay": {"steps": Replay.steps, "questions": Replay.questions}})
    )


@pytest.mark.parametrize("released", [False, True])
def test_a_changed_default_leaves_a_saved_memory_as_it_was(tmp_path, monkeypatch, released):
    (memory := SyntheticMemory("9kB")).observe(*blobs())
    memory.save(tmp_path / "memory")
    path = FORMATS / "1-vectors.safetensors" if released else tmp_path / "memory"
    expected, usual = goes_on(SyntheticMemory.load(path)), goes_on(SyntheticMemory("9kB"))
    monkeypatch.setitem(RULES, "replay", LaterReplay)
    assert_same_state(goes_on(SyntheticMemory.load(path)), expected)
    with pytest.raises(AssertionError):
        assert_same_state(goes_on(SyntheticMemory("9kB")), usual)


@pytest.mark.parametrize("released", [1, 2])
def test_an_earlier_format_is_given_a_value_for_every_setting(released):
    """A new setting needs, in the migrations, the value with which releases behaved."""
    described, _ = upgraded(*load_snapshot(FORMATS / f"{released}-vectors.safetensors", "memory"))
    assert set(leaves(described["settings"])) == set(leaves(asdict(MemorySettings())))


@pytest.mark.parametrize("released", [1, 2])
def test_a_stored_memory_takes_the_new_format_only_when_it_is_written(tmp_path, released):
    def version():
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    path = shutil.copy(FORMATS / f"{released}-table.db", tmp_path)
    with StoredMemory(path, period=30) as memory:
        memory.predict([[0, 0]])
    assert version() == released
    with StoredMemory(path) as memory:
        memory.consolidate()
    assert version() == 3
    assert backend_of(memory).settings.readout.frequencies == "equal"
    with pytest.raises(SMAError, match="made with gnn=auto"):
        StoredMemory(path, gnn="torch_geometric.nn:GCNConv")


class Mode(Enum):
    SOFT, HARD = 1, 2


@dataclass
class Odd:
    mode: Mode = Mode.SOFT
    limit: float = math.inf
    sizes: tuple[int, ...] = (1, 2)
    folder: Path = Path("here")
    table: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def __call__(self, context):
        assert (self.limit, self.sizes, self.folder) == (math.inf, (1, 2), Path("here"))
        context.log(mode=self.mode.value)


def test_settings_that_json_lacks_survive_a_file(tmp_path):
    SyntheticMemory(rules=[Odd(Mode.HARD)]).save(tmp_path / "memory")
    settings = load_snapshot(tmp_path / "memory", "memory")[0]["settings"]["rule_settings"]["Odd"]
    assert settings == {"mode": "HARD", "limit": "inf", "sizes": [1, 2], "folder": "here"}
    for offered in (Odd, Odd()):
        goes_on(memory := SyntheticMemory.load(tmp_path / "memory", plugins=[offered]))
        assert memory.take_log()["Odd.mode"][0] == (0, 2)


@pytest.mark.parametrize(
    ("layers", "on"),
    [
        ([{}], set()),
        ([{"recency": 1}], {"plausibility", "use", "recency"}),
        ([{"recency": 1, "builtins:len": 1}, {}], set()),
        ([{}, {"recency": 1}], {"recency"}),
    ],
)
def test_no_signals_means_none(layers, on):
    layers = [{"forgetting": {"signals": signals}} for signals in layers]
    for settings in (fill(MemorySettings, *layers), fill(MemorySettings, merge_options(*layers))):
        again = fill(MemorySettings, asdict(settings))
        assert {name for name, weight in again.forgetting.signals.items() if weight} == on


def test_no_signals_on_the_command_line_is_the_ablation_of_importance():
    zeros = [f"sma.forgetting.signals.{name}=0" for name in ("plausibility", "use")]
    empty, spelled, usual = (
        plan(read_options(["methods=[sma]", *own]))[1][0].key
        for own in (["sma.forgetting.signals={}"], zeros, [])
    )
    assert empty == spelled != usual


@pytest.mark.parametrize(("novelty", "concepts"), [(0.45, 2), (1e6, 1)])
def test_novelty_holds_before_consolidation_and_in_a_merge(tmp_path, novelty, concepts):
    settings, points = {"rule_settings": {"abstract": {"novelty": novelty}}}, blobs(2, 30)[0]
    memory = SyntheticMemory(**settings)
    for half, own in enumerate(np.split(points, 2)):
        memory.consolidate()
        memory.observe(own, ["one"] * 30)
        with StoredMemory(tmp_path / f"{half}.db", **settings) as stored:
            stored.observe(own, ["one"] * 30)
    assert memory.explain(points[-1:])[0][0].examples == 60 // concepts
    merge([tmp_path / "0.db", tmp_path / "1.db"], tmp_path / "both.db")
    assert StoredMemory(tmp_path / "both.db").sizes()["nodes"] == concepts


@pytest.mark.parametrize("network", ["none", "mlp:8"])
@pytest.mark.parametrize("stored", [False, True])
def test_a_memory_is_freed_as_soon_as_it_is_dropped(tmp_path, network, stored):
    def used(name):
        kind = (lambda **own: StoredMemory(tmp_path / name, **own)) if stored else SyntheticMemory
        memory = kind(budget="9kB", network=network)
        memory.observe(*blobs(4, 200, noise=1.5))
        for method in (memory.predict, memory.recall, memory.explain):
            method(blobs(4, 2, noise=2)[0])
        core = memory._engine
        return list(
            map(weakref.ref, (core, core.bank, core.graph.nodes, core.model, core.bank.index))
        )

    used("first")  # Libraries keep some frames of their first import.
    gc.disable()
    try:
        assert [alive() for alive in used("second")] == [None] * 5
    finally:
        gc.enable()


def test_what_recall_changes_in_a_stored_memory_is_in_its_snapshot(tmp_path):
    plain, stored = SyntheticMemory("1GiB"), StoredMemory(tmp_path / "memory.db")
    for memory in (plain, stored):
        memory.observe(*blobs())
        memory.recall(blobs()[0][:3])
    stored.save(tmp_path / "snapshot")
    for copy in (SyntheticMemory.load(tmp_path / "snapshot"), StoredMemory(tmp_path / "memory.db")):
        assert copy.state()["bank.column.uses"].sum() == 15
        assert_same_state(copy.state(), plain.state())
