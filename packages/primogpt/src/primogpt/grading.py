"""How well scores agree with labels, and what they say about prices."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from primogpt.datasets.alpaca import Example, ExampleSource, read_examples
from primogpt.datasets.moves import bars_around, read_bars
from primogpt.datasets.selection import check_period
from primogpt.inference.backend import Backend
from primogpt.inference.scoring import as_scorer, score_days
from qtcore.clock import Clock, Day, Fill
from qtcore.errors import InputError, unknown_name
from qtcore.reading import Source, read_features
from qtcore.reading.sources import source_name
from qtcore.scales import FEATURES


class Scope(TypedDict, total=False):
    """What is graded, and on which clock. Meanings and defaults are those of `select_days`."""

    tickers: Sequence[str] | None
    start: Day | None
    end: Day | None
    fill: Fill
    exchange: str
    timezone: str | None


def agreement(scores: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """For each feature and their `mean`: `accuracy`, `majority`, `correlation` and `days`.

    Soft scores are rounded for the accuracy. `majority` is the accuracy of always giving these
    labels' commonest value. A constant has no correlation, and adds zero to the mean.
    """
    names = [name for name in FEATURES if name in scores]
    table = pd.DataFrame(
        {
            "accuracy": (scores[names].round() == labels[names]).mean(),
            "majority": labels[names].agg(lambda column: column.value_counts(normalize=True).max()),
            "correlation": {name: _correlation(scores[name], labels[name]) for name in names},
        }
    )
    table.loc["mean"] = table.fillna(0).mean()
    return table.assign(days=len(labels)).rename_axis("feature")


def grade_model(
    model: str | Path | Backend,
    labels: ExampleSource,
    *,
    soft: bool = False,
    day_tokens: int | None = None,
    cache: str | Path | bool = True,
    **scope: Unpack[Scope],
) -> pd.DataFrame:
    """The `agreement` of a model with instruction data, scored on that data's own articles."""
    examples = _labelled(labels, scope)
    scorer = as_scorer(model, soft, day_tokens)
    days = [scorer.fit(example.day) for example in examples if example.day]
    scores, _ = score_days(days, scorer, cache)
    truth = pd.DataFrame([example.scores for example in examples], columns=FEATURES)
    return agreement(scorer.table(days, scores), truth)


def grade_labels(features: Source, labels: ExampleSource, **scope: Unpack[Scope]) -> pd.DataFrame:
    """The `agreement` of a feature file with the labels of the same tickers and sessions."""
    scores = _by_session(features, scope)
    if not set(FEATURES) & set(scores):
        raise InputError(f"{source_name(features)} has none of the seven scores to compare.")
    rows = [
        (item.ticker, pd.Timestamp(item.date), *(item.scores or ()))
        for item in _labelled(labels, {})
    ]
    truth = pd.DataFrame(rows, columns=["ticker", "session", *FEATURES]).set_index(
        ["ticker", "session"]
    )
    truth = truth[truth.index.isin(scores.index)]
    if truth.empty:
        raise InputError(
            f"{source_name(features)} and the labels have no ticker and session in common. "
            "To score the labels' own articles, give --model instead."
        )
    return agreement(scores.reindex(truth.index).reset_index(), truth.reset_index())


def grade_prices(features: Source, prices: Source, **scope: Unpack[Scope]) -> pd.DataFrame:
    """What each ticker's features say about its price, over the sessions from start to end.

    `accuracy` is the paper's: how often the sign of a score matched the move from the last known
    close to the next. `past_correlation` is with the move that the prompt stated, and
    `tradable_correlation` with the return from this decision's fill to the next.
    """
    clock = _clock(scope)
    scores = _by_session(features, scope)
    bars, _ = read_bars(prices, list(scores.index.unique("ticker")), clock, scope.get("timezone"))
    tables = {}
    for ticker, rows in scores.groupby("ticker"):
        rows = rows.droplevel("ticker")
        moves = _moves(bars[ticker], rows.index, clock, scope)
        if moves.empty:
            raise InputError(
                f"{source_name(prices)} has no two closes of {ticker} around a row of its "
                "features. Add them, widen --start and --end, or leave it out with --tickers."
            )
        tables[ticker] = _against_moves(rows.loc[moves.index], moves)
    return pd.concat(tables, names=["ticker", "feature"])


def _moves(
    bars: pd.DataFrame, sessions: pd.DatetimeIndex, clock: Clock, scope: Scope
) -> pd.DataFrame:
    """The moves around each decision whose next move lies wholly inside the period."""
    bars = bars.loc[slice(*_period(scope))]
    past, coming = bars_around(bars, sessions, clock)
    tradable = coming["move"]
    if clock.fill == "next-open":
        sold = bars["open"].shift(-1).where(bars.index != bars.index.max(), bars["close"])
        tradable = (sold / bars["open"] - 1).reindex(sessions)
    moves = pd.DataFrame({"past": past["move"], "next": coming["move"], "tradable": tradable})
    return moves[past["close"].notna() & coming["close"].notna()]


def _against_moves(scores: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    # The authors' conventions: no change counts as up, and a score of zero repeats the last move
    # of the row before, which for the first row is up.
    went_up = moves["next"] >= 0
    repeated = (moves["past"] >= 0).shift(fill_value=True)
    relevant = scores.get("news_relevance", 1) != 0
    if {"sentiment", "trend_direction"} <= set(scores):
        scores = scores.assign(
            combined=(scores["sentiment"] + scores["trend_direction"]) * relevant
        )

    def accuracy(score: pd.Series) -> float:
        return ((score > 0).where(score != 0, repeated) == went_up).mean()

    rows = {
        name: {
            "accuracy": np.nan if name == "news_relevance" else accuracy(score),
            "past_correlation": _correlation(score, moves["past"]),
            "tradable_correlation": _correlation(score, moves["tradable"]),
        }
        for name, score in scores.items()
    }
    rows["always up"] = {"accuracy": went_up.mean()}
    return pd.DataFrame.from_dict(rows, orient="index").assign(days=len(moves))


def _by_session(features: Source, scope: Scope) -> pd.DataFrame:
    """The features that reach each decision, indexed by ticker and session."""
    clock = _clock(scope)
    sessions = clock.sessions(*_period(scope))
    table = read_features(
        features,
        tickers=scope.get("tickers"),
        timezone=scope.get("timezone"),
        exchange=clock.exchange,
    )
    table["session"] = clock.first_session(table.pop("available_at"))
    table = table[table["session"].isin(sessions)]
    if table.empty:
        raise InputError(
            f"{source_name(features)} has no row in that period. Widen --start and --end."
        )
    return table.drop(columns="articles", errors="ignore").groupby(["ticker", "session"]).mean()


def _labelled(labels: ExampleSource, scope: Scope) -> list[Example]:
    examples = [example for example in read_examples(labels) if example.day]
    first, last = _period(scope)
    if examples and (tickers := scope.get("tickers")) is not None:
        wanted = {ticker.upper() for ticker in tickers}
        known = {str(example.ticker) for example in examples}
        if absent := wanted - known:
            raise unknown_name("ticker of the labels", min(absent), known)
        examples = [example for example in examples if example.ticker in wanted]
    if first:
        examples = [example for example in examples if pd.Timestamp(example.date) >= first]
    if last:
        examples = [example for example in examples if pd.Timestamp(example.date) <= last]
    if not examples:
        raise InputError(
            "The labels hold no day of news with its seven scores, for these tickers and dates. "
            "Give data from `primo label`, or PrimoGPT's own."
        )
    return examples


def _clock(scope: Scope) -> Clock:
    return Clock(scope.get("exchange", "XNYS"), scope.get("fill", "next-open"))


def _period(scope: Scope) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    for name in scope.keys() - Scope.__optional_keys__:
        raise unknown_name("option", name, Scope.__optional_keys__)
    return check_period(scope.get("start"), scope.get("end"))


def _correlation(first: pd.Series, second: pd.Series) -> float:
    both = first.notna() & second.notna()
    constant = min(first[both].nunique(), second[both].nunique()) < 2
    return np.nan if constant else first.corr(second)
