import re
import subprocess
import sys

from support.markets import write_study


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "primocli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "torch", "pydantic"}
    assert "backtest" in result.stdout


def test_a_missing_file_is_named_without_a_traceback(primo, tmp_path):
    result = primo("run", tmp_path / "absent.toml", "--out", tmp_path / "run")
    assert (result.status, "absent.toml" in result.err) == (2, True)


def test_a_path_that_cannot_be_written_is_named(primo, tmp_path):
    study = write_study(tmp_path)
    result = primo("run", study, "--out", study / "run")
    assert result.status == 2
    assert re.fullmatch(r"primo: .*study\.toml.*: Not a directory\. Check the path\.\n", result.err)
