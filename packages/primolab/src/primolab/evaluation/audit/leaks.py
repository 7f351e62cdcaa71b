"""Two ways for features to know the future: a wrong timestamp, and a model's memory."""

from collections.abc import Iterator
from datetime import date

import numpy as np
from scipy.special import ndtri

from primolab.evaluation.audit.findings import Remark
from primolab.study.inputs import Inputs
from qtcore.arrays import Flags, Floats
from qtcore.data.panel import Panel
from qtcore.data.price_checks import Fault
from qtcore.storage.provenance import Provenance, read_provenance

# A correlation is a finding if it reaches IMPLAUSIBLE, and luck cannot have lifted it from
# GENEROUS. Trading on GENEROUS every day would already earn a Sharpe ratio above 2.
IMPLAUSIBLE = 1 / 3
GENEROUS = 0.15
FALSE_ALARMS = 0.01
# A stamp may be days early, as when a Friday stands for the week that follows.
BARS_AHEAD = 3
MIN_BARS = 10
# Without this, one crash that meets one strong score passes for a pattern.
CLIPPED_TAIL = 0.025


def implausible_features(inputs: Inputs) -> Iterator[Fault]:
    """Correlate each feature with the return that it is traded on, and with the next few."""
    panel = inputs.panel
    if not panel.news_names:
        return
    returns = _traded_returns(panel)
    in_test = np.zeros(len(panel), bool)
    in_test[panel.rows(*inputs.study.data.test)] = True
    for column, ticker in enumerate(panel.tickers):
        news = np.ascontiguousarray(panel.news[:, column], np.float64)
        samples = _samples(news, in_test)
        tests = len(panel.tickers) * len(panel.news_names) * BARS_AHEAD * len(samples)
        leaks = _leaks(news, returns[:, column], samples, -ndtri(FALSE_ALARMS / 2 / tests))
        if leak := max(leaks, key=lambda leak: abs(leak[0]), default=None):
            correlation, feature, ahead, bars = leak
            target = f"the return {ahead} bar(s) later" if ahead else "the return it is traded on"
            yield Fault(
                "look-ahead",
                f"{ticker}'s {panel.news_names[feature]} correlates {correlation:.2f} with "
                f"{target}, over {bars:,} bars",
                ticker,
            )


def remembered_dates(inputs: Inputs) -> Iterator[Fault | Remark]:
    """Compare the study's periods with the last dates that the language model has seen."""
    if inputs.study.data.features is None:
        return
    records = read_provenance(inputs.study.data.features)
    if not records:
        yield Remark(
            "model memory",
            "The features carry no record of a model. If a language model made them, check "
            "yourself that its training ended before the validation and test periods.",
        )
    yield from dict.fromkeys(said for record in records for said in _memory(inputs, record))


def _memory(inputs: Inputs, record: Provenance) -> Iterator[Fault | Remark]:
    ends = {
        "was fine-tuned on examples through": record.trained_through,
        "has a knowledge cut-off of": record.knowledge_cutoff,
    }
    for name, period in inputs.study.data.periods.items():
        seen: dict[str, date] = {
            how: day for how, day in ends.items() if day and period.start <= day
        }
        if not seen:
            continue
        facts = " and ".join(f"{how} {day}" for how, day in seen.items())
        opening = f"{record.model} {facts}, and the {name} period starts on {period.start}."
        if name == "train":
            yield Remark(
                "model memory",
                f"{opening} Where they overlap, the agent may learn to trust scores that are "
                "better than later ones. That can hurt the test result, but not flatter it.",
            )
        else:
            yield Fault("model memory", opening.removesuffix("."))
    if record.knowledge_cutoff is None:
        yield Remark(
            "model memory",
            f"The knowledge cut-off of {record.base_model or record.model} is not known, so it "
            "was not checked.",
        )
    if record.undated_examples:
        yield Remark(
            "model memory",
            f"{record.undated_examples:,} of the examples that {record.model} was fine-tuned on "
            "have no date, so they were not checked.",
        )


def _traded_returns(panel: Panel) -> Floats:
    """From each decision's fill to the next one's, shaped (T + BARS_AHEAD - 1, N)."""
    fills = panel.candles.open if panel.clock.fill == "next-open" else panel.candles.close
    return np.pad(fills[1:] / fills[:-1] - 1, ((0, BARS_AHEAD), (0, 0)), constant_values=np.nan)


def _samples(news: Floats, in_test: Flags) -> list[Flags]:
    """The span of the features, the test period, and the bars with news.

    A leak in a part of the file, or in rare news, would be diluted in the whole span.
    """
    has_news = np.count_nonzero(news, axis=1) > 0
    span = np.logical_or.accumulate(has_news) & np.logical_or.accumulate(has_news[::-1])[::-1]
    return [span, in_test, has_news]


def _leaks(
    news: Floats, returns: Floats, samples: list[Flags], errors: float
) -> Iterator[tuple[float, int, int, int]]:
    """The correlation, feature, bars ahead and sample size of each implausible prediction."""
    if np.isfinite(returns).sum() < MIN_BARS:
        return
    returns = returns.clip(*np.nanquantile(returns, [CLIPPED_TAIL, 1 - CLIPPED_TAIL]))
    for ahead in range(BARS_AHEAD):
        later = returns[ahead : ahead + len(news)]
        for sample in samples:
            rows = np.flatnonzero(sample & np.isfinite(later))
            if len(rows) < MIN_BARS:
                continue
            with np.errstate(invalid="ignore", divide="ignore"):
                correlations = np.corrcoef(later[rows], news[rows].T)[0, 1:]
            beyond_luck = np.tanh(np.arctanh(GENEROUS) + errors / np.sqrt(len(rows) - 3))
            for feature in np.flatnonzero(np.abs(correlations) >= max(IMPLAUSIBLE, beyond_luck)):
                yield float(correlations[feature]), int(feature), ahead, len(rows)
