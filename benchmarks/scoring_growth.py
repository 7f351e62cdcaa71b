"""CPU time and peak memory of `primo score` on a tenth of the news, and on all of it.

    python benchmarks/scoring_growth.py NEWS PRICES [--model NAME] [--day-tokens N]

The tenth is every tenth session's news, so that its days are as long as the others.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import qtcore
from qtcore.storage.provenance import read_provenance


def measure(news, options, folder):
    qtcore.write_table(news, folder / "news.parquet")
    out = folder / "features.parquet"
    command = [sys.executable, "-c", "from primocli.main import main; main()", "score"]
    command += ["--news", folder / "news.parquet", "--prices", options.prices, "--out", out]
    command += [
        "--model",
        options.model,
        "--day-tokens",
        options.day_tokens,
        "--no-cache",
        "--force",
    ]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("primo score failed.")
    prompts = read_provenance(out)[0].summary["prompts_scored"]
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{len(news):7,} articles {prompts:6,} prompts {cpu:7.1f} CPU s {megabytes:7,.0f} MB")
    return cpu, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("news")
    parser.add_argument("prices")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--day-tokens", default="64")
    options = parser.parse_args()

    news = qtcore.read_news(options.news)
    sessions, _ = qtcore.Clock().first_session(news["published_at"]).factorize()
    with tempfile.TemporaryDirectory() as folder:
        tenth, whole = (
            measure(part, options, Path(folder)) for part in (news[sessions % 10 == 0], news)
        )
    print(f"Time: {whole[0] / tenth[0]:.1f} times. Memory: {whole[1] / tenth[1]:.2f} times.")


if __name__ == "__main__":
    main()
