"""Simulated news, prices and labels for the language model's tests."""

import json

import numpy as np
import pandas as pd

from primogpt import Article, TickerDay, make_example
from qtcore import FEATURES, Clock

WORDS = ["profit", "soars", "sinks", "stock", "news", "hype", "future", "company", "change"]
GOOD, BAD = (2, 1, 3, 1, 2, 2, 1), (1, -1, -2, -1, -1, -3, -2)


def prices(start="2024-01-02", end="2024-12-31", tickers=("ACME",), seed=0):
    sessions = Clock().sessions(start, end)
    rng = np.random.default_rng(seed)
    frames = []
    for ticker in tickers:
        close = 100 * np.exp(rng.normal(0, 0.02, len(sessions)).cumsum())
        frames.append(bars(sessions, close, close * rng.uniform(0.99, 1.01, len(close)), ticker))
    return pd.concat(frames, ignore_index=True)


def bars(sessions, close, opens=None, ticker="ACME"):
    opens = close if opens is None else opens
    return pd.DataFrame(
        {
            "date": pd.to_datetime(sessions),
            "ticker": ticker,
            "open": opens,
            "high": np.maximum(opens, close),
            "low": np.minimum(opens, close),
            "close": close,
            "adj_close": close,
            "volume": 1_000,
        }
    )


def articles(*rows, ticker="ACME"):
    """News from (New York time, headline) or (time, headline, source)."""
    table = pd.DataFrame([(*row, "Wire")[:3] for row in rows], columns=["at", "headline", "source"])
    moments = pd.to_datetime(table.pop("at"), format="ISO8601").dt.tz_localize("America/New_York")
    return table.assign(published_at=moments, ticker=ticker, summary="")


def news(count, start="2024-01-04", ticker="ACME"):
    """One different article before each of `count` sessions."""
    rng = np.random.default_rng(count)
    sessions = Clock().sessions(start)[:count]
    rows = [
        (f"{day:%Y-%m-%d} 07:00", f"Acme {n} {sentence(rng)}") for n, day in enumerate(sessions)
    ]
    return articles(*rows, ticker=ticker)


def sentence(rng):
    return " ".join(rng.choice(WORDS, rng.integers(1, 25)))


def days(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        TickerDay("ACME", "U2", [Article(f"{n} {sentence(rng)}", sentence(rng))])
        for n in range(count)
    ]


def examples(count=24, ticker="ACME"):
    """Labels that follow one word of the headline."""
    return [
        make_example(
            ticker,
            day,
            0.013,
            [f"Acme profit {('soars', 'sinks')[n % 2]}"],
            (GOOD, BAD)[n % 2],
            "rule",
        )
        for n, day in enumerate(Clock().sessions("2023-01-03")[:count])
    ]


def authors_record(move="up by 1-2%", news=(("Acme wins", "A deal."),), release=""):
    """A record with the section marks of PrimoGPT's files, around text of our own."""
    items = " ".join(f"[Headline]: {headline} [Summary]: {summary}" for headline, summary in news)
    text = (
        "[COMPANY BASICS] Acme trades under the ticker ACME. Its market value is $777,777, "
        f"with a price change {move} since yesterday. [RECENT NEWS] Articles: {items} "
        f"[LATEST PRESS RELEASE] If any: {release} [ANALYSIS TASKS] Think. [FUTURE INFORMATION] "
        "From (2024-01-03) to the next trading day (2024-01-04), it will be up to $999.99."
    )
    answer = json.dumps(dict(zip(FEATURES, map(str, BAD), strict=True)))
    return {"instruction": "Analyse.", "input": text, "response": answer}
