import os
import sys
import tempfile
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from qpmlab.cli import main
from qpmlab.compiling import QUICK_FLAGS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Most of the time goes to compiling, so the workers and the commands that they start share what they compile."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ |= {"JAX_COMPILATION_CACHE_DIR": cache.name, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1"}
        os.environ.setdefault("XLA_FLAGS", QUICK_FLAGS)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that both workers finish together."""
    longest = ("test_docs", "test_papers", "test_sweeps", "test_through_focus", "test_cli", "test_thin")
    items.sort(key=lambda item: item.path.stem not in longest)


@pytest.fixture(scope="session")
def shared():
    """Reference cases and other people's data, which are kept beside the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def compilations():
    """The names of the functions that XLA compiles during the test."""
    names = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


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
