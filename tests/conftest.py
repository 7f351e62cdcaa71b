import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

# Tests run side by side, and small tensors gain nothing from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("PRIMO_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PRIMO_REAL_DATA")
    if not folder:
        pytest.skip("PRIMO_REAL_DATA is not set, and vendors' data cannot ship with the project")
    return Path(folder).resolve()


@pytest.fixture
def primo(monkeypatch, capsys):
    """Run the command in this process; gives its `status`, `out` and `err`."""
    from primocli.main import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["primo", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_.value.code, out=out, err=err)

    return run
