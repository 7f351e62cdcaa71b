"""Commands that are killed without warning, and then run again."""

import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

from primogpt.cache import default_folder
from support import newsroom

# Small batches, so that a tiny model's run has many moments at which to die.
SMALL_BATCHES = "from primogpt.inference import local; local.CPU_BATCH_TOKENS = 1_200"


def stored():
    address = f"file:{default_folder()}/scores-v1.sqlite?mode=ro"
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(address, uri=True)) as database,
    ):
        return database.execute("SELECT count(*) FROM scores").fetchone()[0]
    return 0


def kill_after(answers, command, setup="pass"):
    code = f"{setup}; from primocli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", code, *map(str, command)]) as process:
        while stored() < answers:
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()


def test_scoring_resumes_to_the_very_same_file(primo, inputs, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("primogpt.inference.local.CPU_BATCH_TOKENS", 1_200)
    newsroom.news(120).to_csv(tmp_path / "news.csv", index=False)
    command = ["score", *inputs, "--model", tiny, "--soft", "--out"]
    kill_after(
        random.Random(1).randint(5, 40),
        [*command, tmp_path / "killed.csv"],
        SMALL_BATCHES,
    )
    assert not list(tmp_path.glob("killed*"))

    resumed = primo(*command, tmp_path / "killed.csv")
    assert " 0 scored" not in resumed.out
    assert " 0 from the cache" not in resumed.out
    primo(*command, tmp_path / "whole.csv", "--no-cache")
    assert (tmp_path / "killed.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_labelling_resumes_and_repeats_only_the_calls_under_way(primo, inputs, server, tmp_path):
    command = [
        "label",
        *inputs,
        "--teacher",
        "t",
        "--server",
        server.url,
        "--concurrency",
        2,
        "--out",
    ]
    server.delay = 0.1
    kill_after(random.Random(2).randint(1, 20), [*command, tmp_path / "killed.json"])
    assert not list(tmp_path.glob("killed*"))

    server.delay = 0
    primo(*command, tmp_path / "killed.json")
    assert 40 <= len(server.requests) <= 42
    primo(*command, tmp_path / "whole.json", "--no-cache")
    assert (tmp_path / "killed.json").read_bytes() == (tmp_path / "whole.json").read_bytes()
