"""The daily returns of risk factors, such as Fama and French's."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from primolab.study.definition import Study
from qtcore.data.context import context_columns
from qtcore.errors import InputError
from qtcore.reading import read_context

RISK_FREE = "rf"
# No factor's daily standard deviation is as high as 10%, or as low as 0.1%.
PERCENT_ABOVE = 0.1
# A series with a mean of many standard deviations is a level, such as a price.
LEVEL_ABOVE = 1
LONGEST_USUAL_GAP = pd.Timedelta(days=3)


def read_factors(study: Study, paths: Sequence[Path]) -> pd.DataFrame:
    """The factors' returns as fractions, by the days on which all of them have one."""
    files = [_daily_returns(study, path) for path in paths]
    table = pd.concat(files, axis=1, join="inner")
    table = table.loc[:, ~(table.columns.duplicated() & (table.columns == RISK_FREE))]
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise InputError(f"Two files have a factor named {repeated[0]}. Drop or rename one.")
    return table.dropna()


def _daily_returns(study: Study, path: Path) -> pd.DataFrame:
    rows = read_context(path, **study.data.reading("context", path, study.market.exchange))
    # A row with a date becomes known at the midnight that ends it.
    known = rows["available_at"].dt.tz_convert(study.data.timezone or study.market.clock.zone)
    days = (known.dt.tz_localize(None) - pd.Timedelta(seconds=1)).dt.normalize()
    if "ticker" in rows or days.duplicated().any() or not days.diff().median() <= LONGEST_USUAL_GAP:
        raise InputError(f"{path} does not have one row for each day. Give daily factor returns.")
    table = rows[context_columns(rows)].set_axis(pd.DatetimeIndex(days))
    if empty := list(table.columns[table.isna().all()]):
        raise InputError(f"{path} has no value of {empty[0]}. Fill in the column, or remove it.")
    factors = table.drop(columns=RISK_FREE, errors="ignore")
    if factors.empty or (factors.mean().abs() > LEVEL_ABOVE * factors.std()).any():
        raise InputError(f"{path} holds levels or rates, not returns. Give daily factor returns.")
    return table / 100 if factors.std().max() > PERCENT_ABOVE else table
