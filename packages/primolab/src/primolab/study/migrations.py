"""Bring the run.json of an earlier format up to today's. The file itself is never changed."""

from typing import Any

from primorl.migrations import market_of_format_1, settings_of_format_1

# What the folders of format 1 hold. They kept no list of their files, so --force goes by these.
MODEL_FILES_OF_FORMAT_1 = tuple(
    f"*_seed-*_fold-*/{name}"
    for name in ("agent.json", "weights.safetensors", "curve.csv", "tensorboard/events.out.*")
)
FILES_OF_FORMAT_1 = (
    *("run.json:features_from", "report.html", "transfer.csv"),
    *("metrics.csv", "equity.csv", "trades.csv", "comparisons.csv"),
    *(f"agents/{name}" for name in MODEL_FILES_OF_FORMAT_1),
)


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of a run.json in today's format."""
    if stored.get("format_version") != 1:
        return stored
    study = dict(stored["study"])
    tickers = study["data"]["tickers"]
    study["market"] = market_of_format_1(study["market"])
    if study["agent"]:
        width = 1 if study["market"]["per_ticker"] else len(tickers)
        study["agent"] = settings_of_format_1(study["agent"], width)
    # Format 1 told an ablation only by its name, such as "ppo/no-news".
    ablations = (key["strategy"].partition("/")[2] for key in stored["agents"])
    return stored | {
        "format_version": 2,
        "study": study,
        "tickers": tickers,
        "ablations": list(dict.fromkeys(filter(None, ablations))),
    }
