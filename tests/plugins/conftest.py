import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from sma._utils.names import read_file


@pytest.fixture(scope="session")
def page():
    """The examples of docs/extending.md."""
    text = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    *parts, checks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    rule, most = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", text, re.DOTALL))
    return SimpleNamespace(source="\n\n".join(parts), checks=checks, rule=rule, most=most)


@pytest.fixture
def mine(page, tmp_path, monkeypatch):
    """The page's `mine.py`, in the working folder and as a module."""
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(page.source)
    return read_file("mine.py").run()
