import sys

import pytest

from qpmlab.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a new folder; returns what it printed, or its error."""
    monkeypatch.chdir(tmp_path)

    def run(command, fails=False):
        monkeypatch.setattr(sys, "argv", ["qpmsim", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        assert bool(stopped.value.code) == fails, stopped.value.code
        return stopped.value.code if fails else capsys.readouterr().out

    return run
