"""A study's files, read and laid on its clock."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from primolab.study.definition import Study
from primolab.study.factors import read_factors
from qtcore.data.indicators import Indicators
from qtcore.data.loading import Tables, read_tables
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.execution.overlay import risk_on

PORTFOLIO = "portfolio"
# A member with less than a quarter of a year to train on gets no account unless it is named.
MIN_TRAINING_BARS = 63


@dataclass(frozen=True)
class Inputs:
    """The tables of a study's tickers, and their panel from the first bar to the last."""

    study: Study
    tables: Tables
    panel: Panel
    index: Panel | None = None  # the test period of the index under [compare]
    factors: pd.DataFrame | None = None  # as `read_factors` gives them

    @property
    def prices(self) -> pd.DataFrame:
        return self.tables.prices

    @property
    def features(self) -> pd.DataFrame | None:
        return self.tables.features

    @property
    def universe(self) -> pd.DataFrame | None:
        return self.tables.universe

    @property
    def accounts(self) -> dict[str, list[str]]:
        """The tickers that each account trades."""
        return accounts_of(self.panel.tickers, self.study.market.per_ticker)

    @cached_property
    def test(self) -> Panel:
        return self.panel.between(*self.study.data.test)

    @property
    def first_test_session(self) -> date:
        return self.panel.schedule["first_session"].iloc[self.test.first].date()


def accounts_of(tickers: list[str], per_ticker: bool) -> dict[str, list[str]]:
    return {ticker: [ticker] for ticker in tickers} if per_ticker else {PORTFOLIO: tickers}


def read_inputs(
    study: Study,
    own_indicators: Indicators | None = None,
    periods: Collection[str] = ("train", "validation", "test"),
) -> Inputs:
    """Read the study's files, and check that they cover those of its `periods` that it uses."""
    compare = study.compare
    tables = read_tables(study.data, study.market.exchange, compare.risk_free, compare.index)
    given, study = study, _resolved(study, tables.tickers)
    rules = study.market
    with study.blamed():
        panel = rules.lay_out(tables, own_indicators)
    if rules.per_ticker and not (given.data.tickers or panel.member.all()):
        data = given.data.model_copy(update={"tickers": _first_members(study, panel)})
        named = given.model_copy(update={"data": data, "market": rules})
        return read_inputs(named, own_indicators, periods)
    used = {
        name: period
        for name, period in study.data.periods.items()
        if name in periods and (name == "test" or study.trains)
    }
    for name, period in used.items():
        with study.blamed(f"data.{name}"):
            part = panel.between(*period)
            tables.refuse_unusable(part, rules.window, period.end)
            risk_on(part, rules)  # refuses now what the ledger would refuse after the training
            if len(part.dates) < 2:
                raise InputError("The period has a single bar. At least two are needed.")
            if name == "test":
                _refuse_idle_accounts(part, rules.per_ticker)
    if study.walk_forward and {"train", "test"} <= used.keys():  # it trains on the days between
        tables.refuse_faulty_bars(
            panel.between(used["train"].start, used["test"].end), rules.window
        )
    inputs = Inputs(study, tables, panel)
    if compare.factors and "test" in used:
        with study.blamed("compare.factors"):
            inputs = replace(inputs, factors=read_factors(study, compare.factor_files))
    if compare.index and "test" in used:
        with study.blamed("compare.index"):
            return replace(inputs, index=_index_panel(inputs, compare.index))
    return inputs


def index_tables(study: Study, ticker: str, **changes: Any) -> Tables:
    """The prices of an index alone, with the study's context."""
    alone = dict.fromkeys(["features", "universe", "min_price", "min_traded_value"])
    sources = study.data.model_copy(update=changes | alone | {"tickers": [ticker]})
    return read_tables(sources, study.market.exchange, study.compare.risk_free)


def _resolved(study: Study, tickers: list[str]) -> Study:
    """The study with the defaults that depend on its tickers filled in."""
    rules, data = study.market, study.data
    if rules.single_ticker and len(tickers) > 1 and "per_ticker" not in rules.model_fields_set:
        rules = rules.model_copy(update={"per_ticker": True})
    agent = study.agent and study.agent.sized_for(
        rules.env, 1 if rules.per_ticker else len(tickers)
    )
    learners = filter(None, [agent, *study.baselines.values()])
    # In a universe the list stays open where it can, so that later members are traded too.
    if rules.per_ticker or not (data.universe and all(one.any_tickers for one in learners)):
        data = data.model_copy(update={"tickers": tickers})
    return study.model_copy(update={"data": data, "market": rules, "agent": agent})


def _first_members(study: Study, panel: Panel) -> list[str]:
    """The tickers that get an account each: the members at the test's first decision.

    Choosing by later membership would use hindsight. An agent also needs bars to train on.
    """
    start = panel.schedule["first_session"].searchsorted(pd.Timestamp(study.data.test.start))
    chosen = panel.eligible[min(start, len(panel) - 1)]
    if study.trains:
        with study.blamed("data.train"):
            rows = panel.rows(*study.data.periods["train"])
        bars = panel.ready(slice(rows.start, rows.stop)).sum(axis=0)
        chosen &= bars >= min(MIN_TRAINING_BARS, bars.max())
    if not chosen.any():
        with study.blamed("data.tickers"):
            raise InputError(
                "No ticker is a member when the test starts, with bars to train on if it needs "
                "them. Name the tickers that are to get an account."
            )
    return np.array(panel.tickers)[chosen].tolist()


def _refuse_idle_accounts(test: Panel, per_ticker: bool) -> None:
    """An account that can never trade has no result, and would water down the mean of others."""
    has_bar = np.isfinite(test.candles.close[test.first :])
    if not has_bar.any():
        raise InputError("The prices have a gap over the whole period. Choose other days.")
    active = (has_bar & test.member[test.first :]).any(axis=0)
    if not active.any():
        raise InputError("No ticker is a member in the period. Check the universe and its floors.")
    if per_ticker and not active.all():
        idle = ", ".join(np.array(test.tickers)[~active])
        when = "" if test.member.all() else " while it is a member"
        raise InputError(f"There is no bar of {idle} to trade{when}. Name only the other tickers.")


def _index_panel(inputs: Inputs, ticker: str) -> Panel:
    rules, wanted = inputs.study.market, inputs.test.dates
    tables = index_tables(inputs.study, ticker)
    whole = rules.lay_out(tables)
    dates = whole.schedule["date"]
    rows = np.flatnonzero(dates.between(wanted[0], wanted[-1]))
    if len(rows) != len(wanted) or (dates.iloc[rows] != wanted).any():
        raise InputError(
            f"The prices of {ticker} do not have the bars of the test period, from "
            f"{wanted[0]:%Y-%m-%d} to {wanted[-1]:%Y-%m-%d}. Complete them, or drop the index."
        )
    panel = whole.period(range(rows[0], rows[-1] + 1))
    tables.refuse_faulty_bars(panel, window=1)
    return panel
