from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sma import SMAError, SyntheticMemory
from sma.evaluation.config import plan
from sma.evaluation.sweep import sweep
from tests.helpers import assert_same_state, blobs

ROOT = Path(__file__).parents[2]
STRAYS = f"{ROOT}/experiments/drop_strays.py:DropStrays"


def with_strays(name):
    memory, (points, labels) = SyntheticMemory(rules=["abstract", name]), blobs(3, 100)
    labels[[5, 150]] = 2
    ids = memory.observe(points, labels)
    memory.consolidate()
    return memory, ids


@pytest.mark.parametrize("name", [STRAYS, "experiments.drop_strays:DropStrays", "strays"])
def test_a_rule_is_found_by_file_module_or_entry_point(name, monkeypatch):
    point = EntryPoint("strays", "experiments.drop_strays:DropStrays", "sma.rules")
    monkeypatch.setattr("sma._utils.plugins.installed", lambda _: {"strays": point})
    memory, ids = with_strays(name)
    assert memory.erase(ids[[5, 150]]) == 0
    assert memory.erase(ids) == 298


def test_a_rules_state_is_saved_and_its_code_runs_only_when_named_again(tmp_path):
    memory, _ = with_strays(STRAYS)
    memory.save(tmp_path / "memory")
    with pytest.raises(SMAError, match="pass plugins="):
        SyntheticMemory.load(tmp_path / "memory")
    loaded = SyntheticMemory.load(
        tmp_path / "memory", plugins=["experiments.drop_strays:DropStrays"]
    )
    assert_same_state(loaded.state(), memory.state())
    assert loaded.sizes()["DropStrays.dropped"] == 2


def test_the_pages_rule_gets_a_row(page, monkeypatch, tmp_path, blobs_benchmark):
    monkeypatch.chdir(ROOT)
    config, jobs = plan(page.rule | {"benchmark": "blobs", "out": str(tmp_path)})
    plain, careful = sweep(jobs, config).runs
    assert (plain["kept_share"], careful["method"]) == (1, "careful")
    assert careful["kept_share"] < 0.97
    assert b"memory/DropStrays.dropped" in next(tmp_path.glob("*/careful/*/*")).read_bytes()


def test_the_pages_config_runs_and_logs(page, mine):
    config, jobs = plan(page.most)
    ours, changed, theirs = sweep(jobs, config).runs
    assert (theirs["benchmark"], theirs["method"]) == ("Corners", "LastExample")
    assert 0.5 < theirs["final_accuracy"] < ours["final_accuracy"] < 0.99
    assert theirs["final_accuracy"] < changed["final_accuracy"] != ours["final_accuracy"]
    steps, values = zip(*changed["log"]["chain.changed"], strict=True)
    assert steps == tuple(range(len(steps))) and min(values) >= 1 and "log" not in ours
    events = EventAccumulator(str(next(config.folder.glob("tensorboard/changed/*")))).Reload()
    logged = [(each.step, each.value) for each in events.Scalars("log/chain.changed")]
    assert logged == list(zip(steps, values, strict=True))


def test_a_signal_decides_what_is_kept(mine):
    signals = {"mine.py:Favoured": 100}
    own = {"signals": signals, "signal_settings": {"Favoured": {"label": 2}}}
    memory, (points, labels) = SyntheticMemory("7kB", forgetting=own), blobs(4, 300)
    ids = memory.observe(points, labels)
    assert memory.erase(ids[labels == 1]) > 290
    assert memory.erase(ids[labels == 0]) < 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sma": {"rules": ["absent.py:Rule"]}}, "Could not load the rule .*FileNotFoundError"),
        ({"sma": {"rules": [STRAYS[:-1]]}}, "did you mean 'DropStrays'"),
        (
            {"sma": {"rules": [STRAYS], "rule_settings": {"DropStrays": {"ratio": "x"}}}},
            "Bad value",
        ),
        ({"sma": {"rules": [STRAYS], "rule_settings": {"DropStray": {}}}}, "mean 'DropStrays'"),
        ({"sma": {"rules": ["numpy:pi"]}}, "must be a function"),
        ({"methods": [STRAYS]}, "must be a subclass"),
        ({"methods": ["sma.learners:Baseline"]}, "must define arrays, build"),
        ({"benchmark": "numpy:pi"}, "must be a Benchmark"),
        ({"benchmark_settings": {"noise": 1}}, "takes no settings"),
        ({"sma": {"gnn": "mine"}}, "Unknown gnn 'mine': name your own as file.py:Name"),
        ({"sma": {"gnn_settings": {"hidden": 3}}}, "needs a GNN of your own"),
        ({"sma": {"sampler": "uniforn"}}, "Unknown sampler 'uniforn': did you mean 'uniform'"),
        ({"sma": {"rule_settings": {"spread": {"reech": 1}}}}, "mean 'rule_settings.spread.reach'"),
        ({"sma": {"gnn_edges": [0, 0]}}, "each once"),
        ({"sma": {"readout": "absent"}}, "Unknown readout 'absent'"),
        ({"sma": {"eviction": "no_such_module:x"}}, "Could not load the eviction .*ModuleNotFound"),
        ({"sma": {"sampler_settings": {"x": 1}}}, "takes no settings"),
        ({"sma": {"extra_rules": ["link"]}}, "have the same name"),
        ({"sma": {"extra_rules": STRAYS}}, "as a list"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(SMAError, match=message):
        plan(options)


def test_a_signal_out_of_range_is_refused():
    memory = SyntheticMemory("7kB", forgetting={"signals": {"builtins:len": 1}})
    with pytest.raises(SMAError, match="a value from 0 to 1"):
        memory.observe(np.ones((900, 16)), [0] * 900)
