"""A run's `code` follows the modules that it depends on, and no others."""

import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

import sma
from sma.evaluation import config
from sma.evaluation.fingerprint import fingerprint
from sma.learners import METHODS

LEARNER = """
import numpy
import sma.whole
from typing import TYPE_CHECKING
from sma.parts import Wanted, inner
from sma.rules import RULES

if TYPE_CHECKING:
    from sma.hint import Hint

NETWORK = "sma.deferred:Network"

def learn(x):
    from sma.lazy import step
    return step(x[1:], "a")
"""
TREE = {
    "__init__": "raise SystemExit",
    "learner": LEARNER,
    "lazy": "from sma.deep import step\nfrom sma.learner import learn",
    "parts/__init__": "from sma.parts.wanted import Real as Wanted\nfrom sma.parts.other import x",
    "rules/__init__": "from sma.rules.first import First\nRULES = [First, 'sma.listed:Listed']",
}
USED = ["whole", "deep", "deferred", "parts/wanted", "parts/inner", "rules/first"]
UNUSED = ["hint", "listed", "unrelated", "parts/other"]


@pytest.fixture
def digest(tmp_path):
    """Of the learner, in a new copy of the tree that has these files changed."""
    copies = count()

    def of(edits):
        root = tmp_path / str(next(copies))
        for name, source in (dict.fromkeys(USED + UNUSED, "x = 1") | TREE | edits).items():
            (root / "sma" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "sma" / name).with_suffix(Path(name).suffix or ".py").write_text(
                source, "utf-8"
            )
        return fingerprint("sma.learner", root=root)

    return of


@pytest.mark.parametrize("module", USED + UNUSED)
def test_only_an_edit_to_what_is_imported_counts(digest, module):
    assert (digest({module: "x = 2"}) != digest({})) == (module in USED)
    assert "sma.learner" not in sys.modules


def test_a_package_that_only_re_exports_may_grow(digest):
    more = TREE["parts/__init__"] + "\nfrom sma.unrelated import x"
    assert digest({"parts/__init__": more}) == digest({})


def test_but_not_point_a_name_elsewhere(digest):
    assert digest({"parts/__init__": TREE["parts/__init__"].replace("Real", "Other")}) != digest({})


def test_data_files_count_beside_the_modules_that_do(digest):
    for name in ("parts/words.txt", "parts/chats/one.yaml"):
        assert digest({name: "a"}) != digest({name: "b"})
    assert digest({"unused/__init__": "", "unused/words.txt": "a"}) == digest({})


def test_comments_docstrings_and_formatting_change_nothing(digest):
    edited = LEARNER.replace("learn(x):", 'learn(\n    x,\n):  # Café\n    """Learn."""\n')
    edited = '"""A learner."""\n' + edited.replace('"a"', "('a')")
    assert digest({"learner": edited}) == digest({})


def test_every_change_of_meaning_does(digest):
    calls = ["x[1:], 'a'", "x[:1], 'a'", "x[1.0:], 'a'", "x[True:], 'a'", "x[1:], 'b'", "x[1:]"]
    calls += ["x[1:], None", "'a', x[1:]", "(x[1:], 'a')", "x[1:], a"]
    sources = [LEARNER.replace('x[1:], "a"', call) for call in calls]
    assert len({digest({"learner": source}) for source in sources}) == len(calls)


def test_it_is_the_same_on_every_version_of_python(digest):
    source = "class A:\n    def f(self, *, x=None):\n        return f'é{x!r:>{x}}{self:.1f}', {**x}"
    assert digest({"deep": source}) == "f9aa3ff74c23"


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """A copy of SMA in which all that a plain baseline does not use has changed."""
    root = tmp_path_factory.mktemp("edited")
    shutil.copytree(Path(sma.__file__).parent, root / "sma", ignore=lambda *_: ["__pycache__"])
    unused = "reporting cli dialogue prediction consolidation memory evaluation/dialogue"
    files = [file for name in unused.split() for file in (root / "sma" / name).rglob("*.py")]
    for file in [*files, root / "sma/learners/__init__.py", root / "sma/learners/regularised.py"]:
        file.write_bytes(file.read_bytes() + b"\nEDITED = True\n")
    return root


@pytest.mark.parametrize("method", ["ncm", "finetune", "icarl", "ewc", "sma", "mine.py:Mine"])
def test_a_baselines_runs_outlast_edits_elsewhere(edited, method, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("from sma.learners.regularised import EWC\nclass Mine(EWC): ...")
    (job,) = config.plan({"methods": [method]})[1]
    key = job.key
    monkeypatch.setattr(config, "fingerprint", lambda *names: fingerprint(*names, root=edited))
    assert (job.key == key) == (method in ("ncm", "finetune", "icarl"))


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("evaluation/jobs.py", "history, job.eval_every", "history, 0", True),
        ("evaluation/config.py", "str(stream.frequencies)", "'equal'", True),
        ("evaluation/statistics.py", "0.975", "0.9", True),  # The encoder imports it.
        ("evaluation/jobs.py", "_RETRIES = 2", "_RETRIES = 3", False),
    ],
)
def test_the_code_that_sets_a_run_up_counts(tmp_path, monkeypatch, file, old, new, counts):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(sma.__file__).parent, "sma", ignore=lambda *_: ["__pycache__"])
    path = Path("sma", file)
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    Path("mine.py").write_text("from sma.evaluation.statistics import estimate\nsame = abs")
    (job,) = config.plan({"methods": ["ncm"], "encoder": "mine.py:same"})[1]
    key = job.key
    monkeypatch.setattr(config, "fingerprint", lambda *names: fingerprint(*names, root=tmp_path))
    assert (job.key != key) == counts


def test_so_does_the_class_that_a_methods_name_stands_for(monkeypatch):
    (job,) = config.plan({"methods": ["ncm"]})[1]
    key = job.key
    monkeypatch.setitem(METHODS.data, "ncm", METHODS.data["teen"])
    assert job.key != key
