"""The audit of the news: stretches in which a feed was down, and scores that never vary."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from primolab.evaluation.audit.findings import Remark, studied
from primolab.evaluation.wording import listing
from primolab.study.inputs import Inputs
from qtcore.arrays import Flags, Integers
from qtcore.clock import Clock
from qtcore.data.price_checks import Fault
from qtcore.data.scores import arrange_scores
from qtcore.evaluation.signal.degeneracy import describe_degenerate

WORTH_A_REMARK = 10
WORTH_A_FINDING = 20
# News comes in bursts, so chance must be far too small before a silence counts.
BY_CHANCE = 1e-6


def coverage_gaps(inputs: Inputs) -> Iterator[Fault | Remark]:
    """The longest run of sessions without news, held against the usual rate.

    It is sought for each ticker, or in a dated universe for the feed as a whole.
    """
    for feed in inputs.tables.feeds:
        sessions, traded, has_news = _coverage(inputs, feed)
        label = f" with {feed.select_dtypes('number').columns[0]}" * (len(inputs.tables.feeds) > 1)
        if inputs.panel.dated_universe:
            yield _describe_coverage(traded, has_news, label)
            traded, has_news = (
                np.max(flags, axis=1, keepdims=True) for flags in (traded, traded & has_news)
            )
        tickers = [None] if inputs.panel.dated_universe else inputs.panel.tickers
        short = []
        for column, ticker in enumerate(tickers):
            news = pd.Series(has_news[:, column], sessions)[traded[:, column]]
            if silence := _improbable_silence(news, inputs.panel.clock):
                length, first, words = silence
                case = f"{ticker or 'The whole feed'} has no news{label} {words}"
                if length >= WORTH_A_FINDING:
                    yield Fault("gap in the news", case, ticker, first)
                else:
                    short.append(case)
        if short:
            yield Remark("gap in the news", f"{listing(short)}.")


def degenerate_scores(inputs: Inputs) -> Iterator[Remark]:
    for said in filter(None, map(describe_degenerate, inputs.tables.feeds)):
        yield Remark("degenerate scores", said)


def _coverage(inputs: Inputs, feed: pd.DataFrame) -> tuple[pd.DatetimeIndex, Flags, Flags]:
    """The sessions, and for each of them and each ticker whether it counts and had news."""
    panel = inputs.panel
    # Articles that all scored 0 are news too.
    is_news = (feed.select_dtypes("number").fillna(0) != 0).any(axis=1).astype(float)
    rows = feed[["ticker", "available_at"]].assign(is_news=is_news)
    shares = arrange_scores(rows, panel.tickers, panel.schedule, panel.clock)[0][:, :, 0]
    counts = np.isfinite(panel.candles.close) & panel.member
    counts &= studied(inputs, panel.schedule["session"])[:, None]
    if not panel.dated_universe:
        # A period that reaches beyond a ticker's first or last row is refused before this.
        has_row = np.isfinite(shares)
        counts &= np.logical_or.accumulate(has_row) & np.logical_or.accumulate(has_row[::-1])[::-1]
    sessions, starts = np.unique(panel.schedule["session"], return_index=True)
    traded, has_news = (np.logical_or.reduceat(flags, starts) for flags in (counts, shares > 0))
    return pd.DatetimeIndex(sessions), traded, has_news


def _describe_coverage(traded: Flags, has_news: Flags, label: str) -> Remark:
    covered, members = traded & has_news, traded.any(axis=0)
    return Remark(
        "news coverage",
        f"Of {members.sum():,} members with prices, {covered.any(axis=0).sum():,} have news{label} "
        f"in the study's periods, on {covered.sum() / max(traded.sum(), 1):.1%} of all their "
        "sessions. A ticker without rows counts as having no news.",
    )


def _improbable_silence(news: pd.Series, clock: Clock) -> tuple[int, date, str] | None:
    """The length, first day and description of the longest silence, unless chance explains it."""
    silence = _longest_silence(news.to_numpy())
    if len(silence) == 0:
        return None
    first, last = news.index[silence[[0, -1]]]
    length = len(clock.sessions(first, last))
    # With no news at all in the study, there is no usual rate that could excuse it.
    rate = news.sum() / (len(news) - len(silence)) if news.any() else 1.0
    if length < WORTH_A_REMARK or len(news) * (1 - rate) ** len(silence) >= BY_CHANCE:
        return None
    usually = f", against a usual coverage of {rate:.0%}" if news.any() else ""
    words = f"in the {length:,} sessions from {first:%Y-%m-%d} to {last:%Y-%m-%d}{usually}"
    return length, first.date(), words


def _longest_silence(has_news: Flags) -> Integers:
    edges = np.concatenate([[-1], np.flatnonzero(has_news), [len(has_news)]])
    longest = np.diff(edges).argmax()
    return np.arange(edges[longest] + 1, edges[longest + 1])
