"""A copy of a study with an edge of known size, to show what the study could have found."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from scipy.signal import lfilter

from primolab.study.definition import Study
from primolab.study.loading import load_study
from qtcore.arrays import Floats
from qtcore.data.adjustment import PER_SHARE
from qtcore.data.loading import Tables, read_tables
from qtcore.data.panel import Panel
from qtcore.data.schedule import plan_bars
from qtcore.errors import InputError, unknown_name
from qtcore.evaluation.signal.returns import Returns
from qtcore.storage.workspace import refuse_loss, resumable
from qtcore.storage.writing import write_table

STUDY = "study.toml"
MAX_IC = 0.3
MAX_DRIFT = 0.5  # in one bar, which keeps prices positive


def plant_edge(
    study: Study | str | Path,
    out: str | Path,
    feature: str,
    ic: float,
    *,
    half_life: float = 0,
    seed: int = 0,
    force: bool = False,
) -> Study:
    """Copy a study's prices and features, and make one feature predict returns by a known amount.

    The scores are first dealt out again at random among the rows with news, which removes any real
    edge. Each price then drifts after each score, in proportion to the score and to the ticker's
    volatility. The times of the news, the universe and all the other moves of the prices stay real.

    Parameters
    ----------
    study
        A study with features, or its TOML file.
    out
        The folder for the simulated files, and for a `study.toml` that names them.
    feature
        The column that is to predict returns.
    ic
        Its correlation with the return of the first bar, as `grade_signal` measures it. With 0 the
        copy has no edge in its news.
    half_life
        The number of bars in which the drift halves. With 0 it lasts for one bar.
    seed
        The seed with which the scores are dealt out.
    force
        Replace an earlier output in `out`.

    Returns
    -------
    Study
        The same study on the copied files.
    """
    study, out = load_study(study), Path(out).resolve()
    if not abs(ic) <= MAX_IC:
        raise InputError(f"Give a correlation from -{MAX_IC} to {MAX_IC}, such as 0.03, not {ic}.")
    if not (0 <= half_life < math.inf and seed >= 0):
        raise InputError("The half-life and the seed must be numbers of 0 or more.")
    if not study.data.features:
        raise InputError("There is no feature to plant an edge in. Add features under [data].")
    refuse_loss(out, force)
    tables = read_tables(study.data, study.market.exchange, index=study.compare.index)
    random = np.random.default_rng(seed)
    tables = replace(tables, feeds=[_dealt_out(feed, random) for feed in tables.feeds])
    with study.blamed():
        panel = study.market.lay_out(tables)
    if feature not in panel.news_names:
        raise unknown_name("feature", feature, panel.news_names)

    growth = 1 + _drift(panel, feature, ic, half_life)
    files = {f"features-{n}.parquet": feed for n, feed in enumerate(tables.feeds, start=1)}
    data = {"prices": "prices.parquet", "features": list(files)}
    files["prices.parquet"] = _grown_prices(tables, panel, growth, study.market.interval)
    copy = study.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    copy["data"] |= data | {"price_columns": {}, "feature_columns": {}}
    if index := copy.get("compare", {}).pop("index", None):  # it is not part of the copy
        copy["compare"] = {k: v for k, v in copy["compare"].items() if str(v).upper() != index}
    heading = (
        f"# Simulated: an edge is planted, with a correlation of {ic:g} and a half-life of "
        f"{half_life:g} bars.\n"
    )
    with resumable(out, None, force) as workspace:
        for name, table in files.items():
            write_table(table, workspace.folder / name)
        (workspace.folder / STUDY).write_text(heading + tomli_w.dumps(copy), encoding="utf-8")
    return load_study(out / STUDY)


def _dealt_out(feed: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """The feed with whole rows of scores exchanged among the rows that have news."""
    scores = feed.select_dtypes("number").drop(columns="articles", errors="ignore")
    order = np.arange(len(feed))
    has_news = scores.fillna(0).to_numpy().any(axis=1)
    order[has_news] = random.permutation(order[has_news])
    return feed.assign(**{name: column.to_numpy()[order] for name, column in scores.items()})


def _drift(panel: Panel, feature: str, ic: float, half_life: float) -> Floats:
    """The return (T, N) that is added from each decision's fill to the next."""
    scores = panel.news[:, :, panel.news_names.index(feature)].astype(float)
    has_news = panel.news.any(axis=2) & panel.eligible
    if not has_news.any() or not np.ptp(scores[has_news]):
        raise InputError(f"{feature} never varies, so it cannot predict. Choose another feature.")
    surprises = (scores - scores[has_news].mean()) / scores[has_news].std() * has_news
    decay = 0.5 ** (1 / half_life) if half_life else 0
    volatility = Returns(panel.candles, panel.clock.fill, panel.member).volatility
    drift = ic * lfilter([1], [1, -decay], surprises, axis=0) * volatility
    return np.nan_to_num(drift).clip(-MAX_DRIFT, MAX_DRIFT)


def _grown_prices(
    tables: Tables, panel: Panel, growth: Floats, interval: str | None
) -> pd.DataFrame:
    """Each bar's growth enters with the next bar, so that either kind of fill can earn it."""
    plan = plan_bars(tables.prices, panel.clock, interval)
    prices = tables.prices[plan.part_of_row >= 0]
    bars = plan.bar_of_part[plan.part_of_row[plan.part_of_row >= 0]]
    columns = pd.Index(panel.tickers).get_indexer(prices["ticker"])
    factors = (growth.cumprod(axis=0) / growth)[bars, columns]
    names = [name for name in (*PER_SHARE, "adj_close") if name in prices]
    return prices.assign(**{name: prices[name] * factors for name in names})
