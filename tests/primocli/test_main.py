import subprocess
import sys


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
