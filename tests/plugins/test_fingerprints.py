"""A run's key is of the code that it runs."""

import pickle
import sys
from importlib import import_module
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from sma import SMAError, SyntheticMemory
from sma._utils.plugins import pinned
from sma.evaluation.config import plan
from sma.evaluation.jobs import run_job
from sma.evaluation.sweep import sweep
from tests.helpers import blobs

RULE = """
import shared_helper

def note(context):
    from lazy.inner import FACTOR

    context.log(value={own} * shared_helper.FACTOR * FACTOR)
"""
NAMES = ["code/their_rule.py:note", "their_rule:note", "note"]


def write(own=1, helper=1, lazy=1):
    Path("code/lazy").mkdir(parents=True, exist_ok=True)
    Path("code/their_rule.py").write_text(RULE.format(own=own))
    Path("code/shared_helper.py").write_text(f"FACTOR = {helper}\n")
    Path("code/lazy/inner.py").write_text("from .deep import FACTOR\n")
    Path("code/lazy/deep.py").write_text(f"FACTOR = {lazy}\n")


@pytest.fixture(autouse=True)
def their_code(tmp_path, monkeypatch, blobs_benchmark):
    monkeypatch.chdir(tmp_path)
    write()
    points = {"note": EntryPoint("note", "their_rule:note", "sma.rules")}
    monkeypatch.setattr("sma._utils.plugins.installed", lambda _: points)


def planned(name, monkeypatch):
    if ".py" not in name:
        monkeypatch.syspath_prepend(Path("code").absolute())
    rules = {"extra_rules": [name], "period": 100}
    config, (job,) = plan({"benchmark": "blobs", "methods": ["sma"], "stop_after": 2, "sma": rules})
    return config, job


def logged(record):
    return {value for _, value in record["log"]["note.value"]}


def stop(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("edit", ["own", "helper", "lazy"])
@pytest.mark.parametrize("name", NAMES)
def test_after_an_edit_no_checkpoint_of_the_old_code_is_taken_up(monkeypatch, name, edit):
    config, old = planned(name, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        run_job(old, config.folder, stop)
    assert planned(name, monkeypatch)[1].key == old.key
    write(**{edit: 3})
    _, new = planned(name, monkeypatch)
    assert new.key != old.key
    assert logged(run_job(new, config.folder)) == {3}


@pytest.mark.parametrize("name", NAMES)
def test_an_edit_during_a_run_changes_neither_its_code_nor_its_key(monkeypatch, name):
    config, job = planned(name, monkeypatch)
    key, sent = job.key, pickle.dumps(job)
    write(2, 3, 5)
    (record,) = sweep([job], config).runs
    assert logged(record) == {1} and (config.folder / "records" / f"{key}.json").exists()

    # A worker that starts after the edit, on a machine without the files.
    Path("code").rename("elsewhere")
    for module in [*job.settings["extra_rules"][0].code.sources]:
        sys.modules.pop(module, None)
    theirs = pickle.loads(sent)
    assert theirs.key == key and logged(run_job(theirs, config.folder)) == {1}


def test_a_name_keeps_its_part_when_it_is_made_a_text():
    # Through `map`, since Python takes a short cut for `str(name)` in code that has run often.
    named, given = map(str, [pinned(NAMES[0]), pinned(print)])
    assert named.code.digests and named.target.__name__ == "note" and given.target is print


def test_a_resumed_run_has_its_whole_log(monkeypatch):
    config, job = planned(NAMES[0], monkeypatch)
    whole = run_job(job, config.folder)["log"]["note.value"]
    with pytest.raises(KeyboardInterrupt):
        run_job(job, config.folder, stop)
    resumed = run_job(job, config.folder)["log"]["note.value"]
    assert list(map(tuple, resumed)) == whole and len(whole) > 1


def test_a_module_that_the_program_imported_is_used_until_it_is_edited(monkeypatch):
    monkeypatch.syspath_prepend(Path("code").absolute())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("code/imported_first.py").write_text(
        "def note(context):\n    context.log(value=X)\nX = 1\n"
    )
    import_module("imported_first").X = 2
    config, job = planned("imported_first:note", monkeypatch)
    assert logged(run_job(job, config.folder)) == {2}
    Path("code/imported_first.py").write_text("def note(context):\n    context.log(value=30)\n")
    config, job = planned("imported_first:note", monkeypatch)
    assert logged(run_job(job, config.folder)) == {30}


def test_two_files_each_get_their_own_sibling_but_never_in_place_of_a_library():
    for number in (1, 2):
        Path(f"{number}").mkdir()
        Path(f"{number}/sibling.py").write_text(f"VALUE = {number}\n")
        Path(f"{number}/numpy.py").write_text("raise SystemExit\n")
        rule = f"import numpy, sibling\ndef r{number}(c):\n    c.log(x=sibling.VALUE)\n"
        Path(f"{number}/rule.py").write_text(rule)
    memory = SyntheticMemory(rules=["1/rule.py:r1", "2/rule.py:r2"], period=240)
    memory.observe(*blobs())
    assert memory.take_log() == {"r1.x": [(0, 1)], "r2.x": [(0, 2)]}


def test_an_installed_part_is_fingerprinted_and_an_object_is_refused():
    (job,) = plan({"methods": ["sma"], "sma": {"gnn": "torch_geometric.nn:GCNConv"}})[1]
    assert list(job.config["files"]) == ["torch_geometric"]
    with pytest.raises(SMAError, match="by name, not as an object"):
        str(plan({"methods": ["sma"], "sma": {"extra_rules": [print]}})[1][0].key)


def test_an_edited_encoder_is_not_answered_from_the_cache():
    scores = []
    for columns in (16, 1):
        Path("encoder.py").write_text(f"def first(rows):\n    return rows[:, :{columns}]\n")
        config, jobs = plan(
            {"benchmark": "blobs", "methods": ["ncm"], "encoder": "encoder.py:first"}
        )
        scores.append(sweep(jobs, config).runs[0]["final_accuracy"])
    assert scores[0] > scores[1] + 0.3
