"""A study's files, read and laid on its clock."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from primolab.study.definition import Study
from qtcore.data.bars import Candles
from qtcore.data.indicators import Indicators
from qtcore.data.panel import Panel, refuse_uncovered
from qtcore.errors import InputError
from qtcore.reading import read_features, read_prices

PORTFOLIO = "portfolio"
INDEX_UNITS = 100_000


@dataclass(frozen=True)
class Inputs:
    """The tables of a study's tickers, and their panel from the first bar to the last."""

    study: Study
    prices: pd.DataFrame
    features: pd.DataFrame | None
    panel: Panel
    index: Panel | None = None  # the test period of the index under [compare]

    @property
    def accounts(self) -> dict[str, list[str]]:
        """The tickers that each account trades."""
        return accounts_of(self.panel.tickers, self.study.market.per_ticker)

    @property
    def test(self) -> Panel:
        return self.panel.between(*self.study.data.test)

    @property
    def first_test_session(self) -> date:
        return self.panel.schedule["first_session"].iloc[self.test.first].date()

    def refuse_unusable(self, period: Panel) -> None:
        if self.features is not None:
            refuse_uncovered(self.features, period)


def accounts_of(tickers: list[str], per_ticker: bool) -> dict[str, list[str]]:
    return {ticker: [ticker] for ticker in tickers} if per_ticker else {PORTFOLIO: tickers}


def read_inputs(
    study: Study,
    own_indicators: Indicators | None = None,
    periods: Collection[str] = ("train", "validation", "test"),
) -> Inputs:
    """Read the study's files, and check that they cover those of its `periods` that it uses."""
    data, rules = study.data, study.market
    prices = read_prices(data.prices, **study.reading("prices"))
    tickers = data.tickers or sorted(set(prices["ticker"].unique()) - {study.compare.index})
    if not tickers:
        raise InputError(f"{data.prices} holds only the index. Name it in tickers under [data].")
    if rules.single_ticker and len(tickers) > 1 and "per_ticker" not in rules.model_fields_set:
        rules = rules.model_copy(update={"per_ticker": True})
    features = None
    if data.features:
        features = read_features(data.features, **study.reading("features", tickers=tickers))
    with study.blamed():
        panel = rules.build_panel(
            prices, features, tickers=tickers, adjust=data.adjust, own_indicators=own_indicators
        )
    for name, period in data.periods.items():
        if name not in periods or (name != "test" and not study.trains):
            continue
        with study.blamed(f"data.{name}"):
            part = panel.between(*period)
            if len(part.dates) < 2:
                raise InputError("The period has a single bar. At least two are needed.")
            if name == "test":
                _refuse_idle_accounts(part, rules.per_ticker)
            if features is not None:
                refuse_uncovered(features, part)
    resolved: dict[str, Any] = {"data": data.model_copy(update={"tickers": tickers})}
    resolved["market"] = rules
    if study.agent:
        resolved["agent"] = study.agent.sized_for(
            rules.env, 1 if rules.per_ticker else len(tickers)
        )
    inputs = Inputs(study.model_copy(update=resolved), prices, features, panel)
    if study.compare.index and "test" in periods:
        return replace(inputs, index=_index_panel(inputs, study.compare.index))
    return inputs


def _refuse_idle_accounts(test: Panel, per_ticker: bool) -> None:
    """An account that can never trade has no result, and would water down the mean of others."""
    bars = np.isfinite(test.candles.close[test.first :]).sum(axis=0)
    idle = [ticker for ticker, count in zip(test.tickers, bars, strict=True) if not count]
    if idle == test.tickers:
        raise InputError("The prices have a gap over the whole period. Choose other days.")
    if idle and per_ticker:
        raise InputError(f"There is no bar of {', '.join(idle)}. Name only the other tickers.")


def _index_panel(inputs: Inputs, ticker: str) -> Panel:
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
