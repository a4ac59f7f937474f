import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from sma.evaluation import reproduce

ROOT = Path(__file__).parents[2]


def test_run_writes_results_and_a_figure_and_report_reads_them(sma):
    status, output = sma("run benchmark=blobs seeds=[0,1] methods=[sma,finetune,joint] out=here")
    results = json.loads(Path("here/results.json").read_text())
    assert (status, results["format"], len(results["runs"])) == (0, 1, 6)
    for run in results["runs"]:
        assert [len(row) for row in run["accuracy_matrix"]] == [1, 2, 3, 4, 5]
        assert (run["forgetting"] is None) == (run["method"] == "joint")
        assert run.keys() >= {
            "state_bytes",
            "train_seconds",
            "eval_seconds",
            "versions",
            "hardware",
        }
    mean = sum(run["overall_accuracy"] for run in results["runs"] if run["method"] == "sma") / 2
    assert re.search(rf"sma +{100 * mean:.1f} ±", output)
    assert Image.open("here/accuracy.png").width > 1000

    assert sma("report here")[0] == 0
    assert {path.suffix for path in Path("here/tables").iterdir()} == {".md", ".tex", ".csv"}
    assert len(list(Path("here/figures").glob("*.p??"))) == 4
    page = Path("here/index.html").read_text()
    assert f"{100 * mean:.1f} ±" in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#][^"]*)', page)} == {"data:"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run benchmrk=icd10", "did you mean 'benchmark'"),
        ("run benchmark=intent", "did you mean 'intents'"),
        ("run methods=[sma,ewk]", "did you mean 'ewc'"),
        ("run methods=sma", r"as a list: \[sma\]"),
        ("run methods=[]", "at least one method"),
        ("run seeds=[-1]", "Seeds run from 0"),
        ("run seeds=[a]", "Bad value for seeds"),
        ("run seeds=[0", "Could not read"),
        ("run ewc.strenght=1", "did you mean 'ewc.strength'"),
        ("run ewc=1", "ewc.KEY=VALUE"),
        ("run sma.graph.neigbours=1", "did you mean 'sma.graph.neighbours'"),
        ("run sma.rules=[abstract,lnk]", "did you mean 'link'"),
        ("run budget=1MiBs", "not a size"),
        ("run device=gpu", "Unknown device"),
        ("run launcher=ray", "needs address"),
        ("run absent.yaml", "neither a YAML file nor"),
        ("run benchmark=blobs budget=2kB", "2,000 bytes is too small"),
        ("run benchmark=blobs tasks=12", "11 labels cannot fill 12 tasks"),
        ("run benchmark=blobs sma.network=conv", "needs images"),
        ("run benchmark=blobs encoder=hashing", "does not take"),
        ("run benchmark=blobs probes=3", "no labels aside"),
        ("run encoder=identity", "Texts need an encoder"),
        ("reproduce mian", "did you mean 'main'"),
        ("reproduce budget methods=[smaa]", "did you mean 'sma'"),
        ("report absent", "no result file"),
    ],
)
def test_bad_input_gets_one_sentence_before_any_work(sma, command, message):
    status, _ = sma(command)
    assert re.fullmatch(rf"Error: [^\n]*{message}[^\n]*", status)
    assert not Path("runs").exists()


def test_list_names_everything(sma):
    status, output = sma("list")
    assert status == 0
    assert {"icd10", "cls-er", "abstract", "plausibility"} <= set(output.split())


def test_reproduce_makes_each_run_once(sma, monkeypatch):
    experiment = {"benchmark": "blobs", "methods": ["slda", "knn"]}
    specs = {
        "main": {"experiments": [experiment]},
        "budget": {"shared": experiment, "experiments": [{"budget": b} for b in ("0.5kB", "1MiB")]},
        "transfer": {"experiments": [experiment | {"shots": 1}]},
    }
    monkeypatch.setattr(reproduce, "table_specs", lambda: specs)
    status, output = sma("reproduce main --quick workers=1 methods=[knn]")
    assert (status, output.split()[0]) == (0, "2")
    status, output = sma("reproduce main budget transfer --quick workers=1")
    assert (status, output.split()[0]) == (0, "10")
    assert "only the first 2 tasks" in output
    assert "| slda | does not fit |" in Path("runs/quick/tables/budget.md").read_text()
    assert Path("runs/quick/figures/budget.pdf").read_bytes().startswith(b"%PDF")
    assert Path("runs/quick/tables/few-shot-growth.csv").read_text().count("\n") == 3
    shutil.rmtree("runs/quick/records")  # As in a fresh clone.
    assert sma("reproduce main --quick methods=[slda]")[1].startswith("0 runs")
    assert len(json.loads(Path("runs/quick/main.json").read_text())["runs"]) == 4


def test_help_does_not_import_torch():
    code = (
        "import sys, sma.cli; sma.cli.app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "reproduce" in output
    assert "torch" not in output.split()


@pytest.mark.slow
def test_the_wheel_runs_outside_the_checkout(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for name in ("sma", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-n"], cwd=source, check=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(installed)
    assert (installed / "sma/configs/tuned/icd10.yaml").is_file()
    # `python -m` looks in the working folder first, so this is the wheel's copy.
    command = [sys.executable, "-m", "sma", "run", "encoder=hashing:64", "stop_after=3"]
    done = subprocess.run(command, cwd=installed, capture_output=True, text=True, check=True)
    assert re.search(r"sma +\d.*\n +finetune +\d.*\n +ewc +\d", done.stdout)
    assert "Warning" not in done.stderr
