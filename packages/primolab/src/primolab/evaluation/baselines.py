"""The baselines that a study can name, as entries on the same terms as its agents."""

import copy
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from primolab.evaluation.entries import Entry
from qtcore.data.bars import Candles
from qtcore.data.panel import Panel
from qtcore.errors import InputError, unknown_name
from qtcore.execution.backtesting import Trader
from qtcore.reading import read_prices
from qtcore.strategies import rule_based as rules
from qtcore.strategies.arima import arima
from qtcore.strategies.history import Strategy, follow

if TYPE_CHECKING:
    from primolab.study.inputs import Inputs

BUY_AND_HOLD = "buy-and-hold"
MOVING_AVERAGE = re.compile(r"ma-([2-9]|[1-9]\d{1,5})")
# These are trained like agents, so a run adds their entries itself.
FINRL_BASELINES = ("finrl-ppo", "finrl-a2c", "finrl-sac")
RANDOM_SEEDS = (42, 43, 44, 45, 46)
# The starting cash buys at least this many units of an index, so rounding leaves next to none.
INDEX_UNITS = 100_000


@dataclass(frozen=True)
class Setting:
    """What a baseline is made for: one account of a study, with one of the baseline's seeds."""

    inputs: "Inputs"
    tickers: list[str]
    seed: int | None


class Baseline(NamedTuple):
    """`make` gives a fresh strategy. A run calls it once for each account and seed."""

    make: Callable[[Setting], Strategy]
    seeds: Sequence[int | None] = (None,)


def _random(setting: Setting) -> Strategy:
    # Without the tickers in the seed, every account would trade on the same days.
    return rules.random_trades([setting.seed or 0, *",".join(setting.tickers).encode()])


def _mean_variance(setting: Setting) -> Strategy:
    return rules.mean_variance(setting.inputs.study.compare.risk_free)


def _classifier(kind: str, setting: Setting) -> Strategy:
    from primorl.learners.classifiers import classifier  # loads torch

    return classifier(kind, setting.seed or 0)


BASELINES = {
    BUY_AND_HOLD: Baseline(lambda _: rules.buy_and_hold()),
    "equal-weight": Baseline(lambda _: rules.equal_weight()),
    "momentum": Baseline(lambda _: rules.momentum()),
    "macd": Baseline(lambda _: rules.macd()),
    "mean-variance": Baseline(_mean_variance),
    "random": Baseline(_random, RANDOM_SEEDS),
    "arima": Baseline(lambda _: arima()),
    **{kind: Baseline(partial(_classifier, kind), RANDOM_SEEDS) for kind in ("ann", "cnn", "lstm")},
}


def named_baseline(name: str) -> Baseline:
    if average := MOVING_AVERAGE.fullmatch(name):
        return Baseline(lambda _: rules.moving_average(int(average[1])))
    if name not in BASELINES:
        raise unknown_name("baseline", name, [*BASELINES, *FINRL_BASELINES, "ma-N (N from 2)"])
    return BASELINES[name]


def baseline_entries(
    inputs: "Inputs", strategies: Mapping[str, Strategy] | None = None
) -> list[Entry]:
    """The study's baselines, a script's own `strategies` and the index, for each account."""
    compare, test = inputs.study.compare, inputs.test
    strategies = strategies or {}
    _refuse_clashes(inputs, list(strategies))
    named = [name for name in compare.baselines if name not in FINRL_BASELINES]
    baselines = {name: named_baseline(name) for name in named}
    baselines |= {name: Baseline(partial(_copy_of, own)) for name, own in strategies.items()}
    panels = {account: test.select(tickers) for account, tickers in inputs.accounts.items()}
    entries = [
        _entry(name, baseline, account, panel, Setting(inputs, panel.tickers, seed))
        for name, baseline in baselines.items()
        for account, panel in panels.items()
        for seed in baseline.seeds
    ]
    if compare.index:
        index = _index_panel(inputs, compare.index)
        setting = Setting(inputs, index.tickers, None)
        holding = BASELINES[BUY_AND_HOLD]
        entries += [_entry(compare.index, holding, account, index, setting) for account in panels]
    return entries


def _entry(name: str, baseline: Baseline, account: str, panel: Panel, setting: Setting) -> Entry:
    def make_trader() -> Trader:
        return follow(baseline.make(setting))

    return Entry(name, setting.seed, account, "baseline", panel, make_trader)


def _copy_of(strategy: Strategy, _: Setting) -> Strategy:
    """A script's strategy may keep state, which must not pass from one account to the next."""
    return copy.deepcopy(strategy)


def _refuse_clashes(inputs: "Inputs", own_names: list[str]) -> None:
    study = inputs.study
    taken = {*study.compare.baselines, study.compare.index}
    if study.agent:
        agent = study.agent.algorithm
        taken |= {agent, f"{agent}-ensemble", *(f"{agent}/{name}" for name in study.ablations)}
    if clashes := sorted(taken.intersection(own_names), key=str):
        raise InputError(f"The study already has a strategy named {clashes[0]!r}. Rename yours.")


def _index_panel(inputs: "Inputs", ticker: str) -> Panel:
    """The test period of a fund that tracks the index, in units that are a power of ten smaller."""
    study, data, market = inputs.study, inputs.study.data, inputs.study.market
    with study.blamed("compare.index"):
        prices = read_prices(data.prices, **study.reading("prices", tickers=[ticker]))
        whole = market.build_panel(prices, adjust=data.adjust)
        dates, wanted = whole.schedule["date"], inputs.test.dates
        rows = np.flatnonzero(dates.between(wanted[0], wanted[-1]))
        if len(rows) != len(wanted) or (dates.iloc[rows] != wanted).any():
            raise InputError(
                f"The prices of {ticker} do not have the bars of the test period, from "
                f"{wanted[0]:%Y-%m-%d} to {wanted[-1]:%Y-%m-%d}. Complete them, or drop the index."
            )
    panel = whole.period(range(rows[0], rows[-1] + 1))
    level = np.nanmax(panel.candles.close[: panel.first + 1])
    divisor = 10 ** max(math.ceil(math.log10(level * INDEX_UNITS / market.cash)), 0)
    return replace(
        panel,
        tickers=[f"{ticker}/{divisor}"],
        last_price=panel.last_price / divisor,
        candles=Candles(*(field / divisor for field in panel.candles)),
    )
