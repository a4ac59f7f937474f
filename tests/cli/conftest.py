import sys

import pytest

from sma.cli import main


@pytest.fixture
def sma(monkeypatch, capsys, tmp_path, blobs_benchmark):
    """Runs a command, split at spaces, with any further arguments as they are."""
    monkeypatch.chdir(tmp_path)

    def call(command, *verbatim):
        monkeypatch.setattr(sys, "argv", ["sma", *command.split(), *verbatim])
        with pytest.raises(SystemExit) as stop:
            main()
        output, call.notes = capsys.readouterr()
        return stop.value.code, output

    return call
