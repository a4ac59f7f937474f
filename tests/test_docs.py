"""The docs' examples run, and the reference lists what exists."""

import re
from dataclasses import asdict, fields
from pathlib import Path

import pytest
import yaml

from sma.core import MemorySettings
from sma.evaluation.config import RunConfig, plan

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_prints_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = blocks("README.md", "python")
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", example)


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
    for group in ("graph", "readout", "forgetting"):
        for name, default in asdict(MemorySettings())[group].items():
            if isinstance(default, int | float) and not isinstance(default, bool):
                assert f"| `{group}.{name}` | {default:g} |" in REFERENCE
