"""The audit of the news: stretches in which a feed was down, and scores that never vary."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from primolab.evaluation.audit.findings import Remark, studied
from primolab.evaluation.wording import listing
from primolab.study.inputs import Inputs
from qtcore.arrays import Flags, Integers
from qtcore.clock import first_decision
from qtcore.data.price_checks import Fault
from qtcore.evaluation.signal.degeneracy import describe_degenerate

WORTH_A_REMARK = 10
WORTH_A_FINDING = 20
# News comes in bursts, so chance must be far too small before a silence counts.
BY_CHANCE = 1e-6


def coverage_gaps(inputs: Inputs) -> Iterator[Fault | Remark]:
    """Each ticker's longest run of sessions without news, held against its usual rate."""
    if inputs.features is None:
        return
    sessions, traded, has_news = _coverage(inputs, inputs.features)
    in_study = studied(inputs, sessions)
    # Beyond a ticker's first and last row there is no gap: a period that reaches there is refused.
    spans = inputs.features.groupby("ticker")["available_at"].agg(["min", "max"])
    decisions = inputs.panel.clock.decision_times(sessions)
    short: list[str] = []
    for column, ticker in enumerate(inputs.panel.tickers):
        if ticker not in spans.index:
            continue
        begin, end = first_decision(decisions, spans.loc[ticker])
        rows = np.flatnonzero(traded[:, column] & in_study)
        rows = rows[(rows >= begin) & (rows <= end)]
        news = has_news[rows, column]
        silence = _longest_silence(news)
        if len(silence) == 0:
            continue
        first, last = sessions[rows[silence[[0, -1]]]]
        length = len(inputs.panel.clock.sessions(first, last))
        # With no news at all in the study, there is no usual rate that could excuse it.
        rate = news.sum() / (len(news) - len(silence)) if news.any() else 1.0
        if length >= WORTH_A_REMARK and len(news) * (1 - rate) ** len(silence) < BY_CHANCE:
            usually = f", against a usual coverage of {rate:.0%}" if news.any() else ""
            case = (
                f"{ticker} has no news in the {length:,} sessions from {first:%Y-%m-%d} to "
                f"{last:%Y-%m-%d}{usually}"
            )
            if length >= WORTH_A_FINDING:
                yield Fault("gap in the news", case, ticker, first.date())
            else:
                short.append(case)
    if short:
        yield Remark("gap in the news", f"{listing(short)}.")


def degenerate_scores(inputs: Inputs) -> Iterator[Remark]:
    if inputs.features is not None and (said := describe_degenerate(inputs.features)):
        yield Remark("degenerate scores", said)


def _coverage(inputs: Inputs, features: pd.DataFrame) -> tuple[pd.DatetimeIndex, Flags, Flags]:
    """The sessions, and for each of them and each ticker whether it traded and had news."""
    panel = inputs.panel
    has_news = np.count_nonzero(panel.news, axis=2) > 0
    if "articles" in features:
        # Articles that all scored 0 are news too.
        counted = features[features["articles"] > 0]
        decisions = pd.DatetimeIndex(panel.schedule["decided_at"])
        rows = first_decision(decisions, counted["available_at"])
        columns = pd.Index(panel.tickers).get_indexer(counted["ticker"])
        kept = (rows < len(panel)) & (columns >= 0)
        has_news[rows[kept], columns[kept]] = True
    sessions, starts = np.unique(panel.schedule["session"], return_index=True)
    traded = np.logical_or.reduceat(np.isfinite(panel.candles.close), starts)
    return pd.DatetimeIndex(sessions), traded, np.logical_or.reduceat(has_news, starts)


def _longest_silence(has_news: Flags) -> Integers:
    edges = np.concatenate([[-1], np.flatnonzero(has_news), [len(has_news)]])
    longest = np.diff(edges).argmax()
    return np.arange(edges[longest] + 1, edges[longest + 1])
