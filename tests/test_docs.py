"""The docs' examples run, and the reference lists what exists."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr
from dataclasses import asdict, fields
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

from sma._utils import limits
from sma.cli import main
from sma.consolidation import RULES
from sma.dialogue import ConversationMemory, train_reward
from sma.evaluation.config import RunConfig, plan
from sma.evaluation.metrics import METRICS
from sma.forgetting.settings import ForgettingSettings
from sma.memory.settings import MemorySettings
from sma.prediction.settings import ReadoutSettings
from sma.semantic.graph import GraphSettings

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["README.md"]
    + [f"docs/{name}.md" for name in ("encoders", "labels", "private-release", "storage")]
    + ["docs/dialogue.md", "docs/privacy.md"],
)
def test_an_example_prints_what_it_says(tmp_path, monkeypatch, capsys, page):
    monkeypatch.chdir(tmp_path)
    examples = blocks(page, "python")
    assert examples
    for example in examples:
        exec(example, {})
        assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", example)


NUMBER = r"\d+(?:\.\d+)?"


def shows(shown, printed):
    """Whether the words are the same and the numbers near. In `shown`, "..." is any text."""
    shown, printed = (" ".join(re.sub("─+", "", text).split()) for text in (shown, printed))
    parts = (map(re.escape, re.split(NUMBER, part)) for part in re.split(r" ?\.\.\. ?", shown))
    found = re.fullmatch(".*?".join(f"({NUMBER})".join(part) for part in parts), printed)
    return bool(found) and all(
        abs(float(real) - float(number)) <= slack(number)
        for real, number in zip(found.groups(), re.findall(NUMBER, shown), strict=True)
    )


def slack(number):
    """Room for another CPU's rounding, in a number as it is written."""
    decimals = len(number.partition(".")[2])
    if decimals:
        return 3 if decimals == 1 else 0.03  # Three points, of a percentage or of a fraction.
    return 0 if int(number) < 20 else max(10, 0.05 * int(number))


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("3 cards:  593 at 0.94, in 7 s", True),
        ("3 cards: 601 at 0.93, in 0 s", True),
        ("4 cards: 593 at 0.94, in 7 s", False),
        ("3 cats: 593 at 0.94, in 7 s", False),
        ("3 cards: 1500 at 0.94, in 7 s", False),
        ("3 cards: 593 at 0.85, in 7 s", False),
        ("3 cards: 593 at 0.94, in 7 s, and a warning", False),
    ],
)
def test_output_is_compared_up_to_rounding(printed, same):
    assert shows("3 cards: 593 at 0.94, in ... s", printed) == same


@pytest.mark.slow
def test_the_tutorial_prints_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    page, names, unshown = (ROOT / "docs/tutorial.md").read_text(), {}, ""
    for prose, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", page, re.DOTALL):
        if file := re.search(r"this as `(\S+)`:\s*$", prose):
            Path(file[1]).write_text(block)
        elif language == "python":
            assert not unshown
            exec(block, names)
            unshown = capsys.readouterr().out
        elif language == "text":
            assert shows(block, unshown), unshown
            unshown = ""
        elif language == "console":
            command, _, shown = block.partition("\n")
            monkeypatch.setattr(sys, "argv", shlex.split(command.removeprefix("$ ")))
            with pytest.raises(SystemExit) as stop, redirect_stderr(sys.stdout):
                main()
            printed = capsys.readouterr().out
            assert not stop.value.code and shows(shown, printed), printed
    assert not unshown
    assert {"results.json", "accuracy.png"} <= {path.name for path in Path("runs/digits").iterdir()}


@pytest.mark.slow
def test_the_example_policy_and_pairs_mean_what_they_say():
    memory = ConversationMemory()
    memory.set_privacy(yaml.safe_load(*blocks("docs/privacy.md", "yaml")))
    said = [{"role": "user", "content": text} for text in ("My PIN is 4471.", "I go to church.")]
    assert memory.add(said, "ann") == [None, "t1"]
    assert memory.turns("ann")[0].sensitive == ("religion",)
    model = train_reward(map(json.loads, blocks("docs/privacy.md", "json")[0].splitlines()))
    clinic, family = (
        model.score("recall", c, sensitivity={"health": 1}) for c in ("clinic", "family")
    )
    assert clinic > 0 > family


def test_the_worked_example_of_the_metrics_is_right():
    page = (ROOT / "docs/protocol.md").read_text()
    rows = re.findall(r"^\| After task \d (.*)", page, re.MULTILINE)
    matrix = [[int(cell) for cell in re.findall(r"\d+", row)] for row in rows]
    for metric in METRICS:
        name = metric.__name__.replace("_", " ").capitalize()
        assert re.search(rf"\| {name} \| .* \| {metric(matrix):.1f} \|", page)


def test_the_data_frame_and_scikit_learn_examples_learn(capsys):
    frame, classifier = blocks("docs/own-data.md", "python")
    exec(frame, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", frame)
    exec(classifier, {})
    assert float(capsys.readouterr().out) > 0.94


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"\| ([\d,]+) \|", (ROOT / "docs/own-data.md").read_text())
    assert stated == [f"{value:,}" for name, value in vars(limits).items() if name.isupper()]


@pytest.mark.filterwarnings("ignore")
def test_the_avalanche_example_learns(capsys):
    pytest.importorskip("avalanche")
    exec(*blocks("docs/reproducing.md", "python"), {})
    assert float(capsys.readouterr().out.split()[-1]) > 0.95


def test_the_example_config_plans_its_variant():
    _, jobs = plan(yaml.safe_load(*blocks("docs/reference.md", "yaml")))
    assert [job.method for job in jobs] == ["sma", "sma", "ewc"]


def test_the_reference_has_every_option_and_the_memorys_defaults():
    assert [field.name for field in fields(RunConfig) if f"`{field.name}`" not in REFERENCE] == []
    defaults = OmegaConf.create(asdict(MemorySettings()))
    stated = re.findall(
        r"^\| `([\w.]+)` \| ([\d.]+) \|", REFERENCE.partition("### Settings")[2], re.M
    )
    assert len(stated) > 5
    assert [(key, f"{OmegaConf.select(defaults, key):g}") for key, _ in stated] == stated


@pytest.mark.parametrize(
    "schema", [MemorySettings, GraphSettings, ReadoutSettings, ForgettingSettings, *RULES.values()]
)
def test_the_api_reference_describes_every_setting(schema):
    described = re.findall(r"^ +(\w+): ", "\n".join(own.__doc__ for own in schema.__mro__), re.M)
    assert {field.name for field in fields(schema)} <= set(described)
    assert f".{schema.__name__}\n" in (ROOT / "docs/api/settings.md").read_text()


def test_the_readmes_table_is_that_of_the_results():
    table = re.findall(r"^\|.*", (ROOT / "results/tables/headline.md").read_text(), re.MULTILINE)
    assert len(table) == 7 and "\n".join(table) in (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/**/*.md")], ids=lambda p: p.name
)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


FAULTY_MODULE = '''
class Part:
    """One of the `Part`s, for inputs [n, *shape].

    Args:
        size: Real.
        lost_parameter: Not real.

    Attributes:
        size: Real.
        lost_attribute: Not real.
    """

    def __init__(self, size):
        self.size = size

    def source(self):
        """Say where it is from.

        Returns:
            A place: `file.csv:12`.
        """
'''
FAULTY_INDEX = """# Manual

[Page](../README.md#title), [file](../code/part.py), [folder](../code) and $x^2$ are sound.
[Page](lost_page.md), [file](../code/lost_file.py), [folder](../lost_folder) are not.

```{eval-rst}
.. autoclass:: part.Part
```

## Pages

- [README](../README.md)
"""


@pytest.mark.slow
def test_the_manuals_build_fails_on_each_thing_that_is_missing(tmp_path):
    pytest.importorskip("sphinx")
    files = {
        "README.md": "# Title\n\n[There](docs/index.md#lost_anchor), [here](#lost_own_anchor).",
        "docs/index.md": FAULTY_INDEX,
        "code/part.py": FAULTY_MODULE,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    site = tmp_path / "build"
    options = ["--fail-on-warning", "--quiet", "--conf-dir", ROOT / "docs", tmp_path, site]
    command = [sys.executable, "-m", "sphinx", *options]
    built = subprocess.run(command, cwd=tmp_path / "code", capture_output=True, text=True)

    faults = sorted(re.findall(r"lost_\w+", "".join(files.values())))
    assert built.returncode and built.stderr.count("WARNING") == len(faults), built.stderr
    assert [fault for fault in faults if fault not in built.stderr] == []
    page = (site / "docs/index.html").read_text()
    assert "<msup>" in page and 'href="../code/part.py"' in page and 'href="../code"' in page
    assert "A place: <code" in page and "Return type" not in page
    assert (site / "code/part.py").exists()
