"""A mouse on every chart of a long run, whose tooltips must hold the values of the CSV files."""

import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from primolab.evaluation.training import TrainingRecord
from primolab.experiments.outputs import write_results
from qtcore import simulate_market
from support.pages import hover, hover_point, point_at
from support.studies import baseline_entries, inputs_of, reader_of, stand_ins

BARS, CASH, SEEDS, FOLDS = 2_100, 100_000, range(3), range(3)
SIGNAL, ACROSS = "price_impact_potential", (0.07, 0.41, 0.93)
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}


def long_and_short(seed):
    return lambda history: np.roll(np.sign(history.news[SIGNAL][-1]), seed == 2) / (8 + seed)


@pytest.fixture(scope="module")
def run(tmp_path_factory, open_report):
    folder, market = tmp_path_factory.mktemp("long"), simulate_market(6, BARS + 80)
    tables = {"market": {"shorts": True}, "compare": {"baselines": ["buy-and-hold"]}}
    inputs = inputs_of(market.prices, market.features, test=market.sessions[[-BARS, -1]], **tables)
    entries = stand_ins(inputs, "ppo", "agent", long_and_short, SEEDS)
    entries += stand_ins(inputs, "ppo/no-news", "ablation", reader_of("sentiment"), SEEDS)
    models = pd.MultiIndex.from_product(
        [SEEDS, FOLDS, [10, 20, 30]], names=["seed", "fold", "steps"]
    )
    curves = models.to_frame(index=False).assign(strategy="ppo", share_long=0.4, share_short=0.6)
    curves["reward"] = curves["seed"] + curves["fold"] / 3 + curves["steps"] / 1_000
    curves["validation_sharpe"] = -curves["reward"]
    sharpes = {
        ("portfolio", seed, fold): {"train": 3 * seed + fold} for seed in SEEDS for fold in FOLDS
    }
    training = TrainingRecord(curves, {}, np.repeat(FOLDS, BARS // 3), sharpes)
    write_results(folder, inputs, entries + baseline_entries(inputs), training=training)

    files = {path.stem: pd.read_csv(path).fillna({"seed": -1}) for path in folder.glob("*.csv")}
    values = files["equity"].pivot(index="date", columns=["strategy", "seed"], values="value")
    prices = market.prices.assign(date=market.prices["date"].astype(str)).set_index(
        ["date", "ticker"]
    )
    middle = files["metrics"].query("strategy == 'ppo'").sort_values("sharpe")["seed"].iloc[1]
    return SimpleNamespace(
        **files,
        folder=folder,
        seen=(seen := open_report(folder)),
        page=seen.page,
        values=values,
        growth=values.T.groupby("strategy").mean().T / CASH,
        prices=prices,
        features=market.features.set_index(prices.index),
        curves=curves,
        middle=middle,
        fills=files["trades"].query("strategy == 'ppo' and seed == @middle and shares != 0"),
    )


def number(text):
    return float(re.sub("[,%]", "", text)) / (100 if text.endswith("%") else 1)


def read(lines):
    """The title of a tooltip that lists its traces, and each one's value by its name."""
    named = (line.split(" : ") for line in lines if " : " in line)
    return lines[0], {name: number(value.split()[0]) for name, value in named}


def shows(values, expected, decimals):
    return values and values == pytest.approx(
        {name: expected[name] for name in values}, abs=0.6 / 10**decimals
    )


def test_every_chart_is_checked_here(run):
    assert run.page.locator(".js-plotly-plot").evaluate_all("all => all.map(one => one.id)") == [
        *("equity", "drawdowns", "years", "months", "retrainings", "folds", "attribution"),
        *("exposure", "capacity", "costs", "trades", "positions", "news", "ablation-seeds"),
        *("ablation-equity", "train-test", "reward", "validation_sharpe", "actions"),
    ]
    assert run.page.evaluate("equity.data.at(-1).x") == run.growth.index.tolist()
    assert (run.seen.errors, run.seen.requests) == ([], [])


def test_equity_drawdowns_and_exposure(run):
    exposure = run.exposure.query("strategy == 'ppo'").groupby("date")[["gross", "net", "cash"]]
    tables = dict.fromkeys(["equity", "retrainings", "ablation-equity"], run.growth - 1) | {
        "drawdowns": run.growth / run.growth.cummax().clip(lower=1) - 1,
        "exposure": exposure.mean().rename(columns=str.title),
    }
    for chart, table in tables.items():
        for across in ACROSS:
            date, values = read(hover(run.page, chart, across))
            # Six digits are kept, and the agent's growth is in the thousands of percent.
            assert len(values) > 1
            assert values == pytest.approx(
                table.loc[date, list(values)].to_dict(), abs=6e-5, rel=1e-5
            )
    marks = run.page.evaluate("retrainings.layout.shapes.map(shape => shape.x0)")
    assert marks == run.growth.index[[700, 1_400]].tolist()


def test_years_months_folds_and_tickers(run):
    years, folds = (
        table.groupby([key, "strategy"])["cumulative_return"].mean()
        for table, key in [(run.years, "year"), (run.folds, "fold")]
    )
    profits = run.attribution.query("strategy == 'ppo'").groupby("ticker")
    profits = profits[["profit", "long_profit", "short_profit"]].mean()
    month_ends = run.values["ppo"].groupby(run.values.index.str[:7]).last()
    months = (month_ends / month_ends.shift(fill_value=CASH) - 1).mean(axis=1)
    for across in ACROSS:
        year, values = read(hover(run.page, "years", across))
        assert shows(values, years[int(year)], 4)
        fold, values = read(hover(run.page, "folds", across))
        assert values == pytest.approx(
            folds[int(fold.split()[1])][list(values)].to_dict(), abs=6e-5, rel=1e-5
        )
        ticker, values = read(hover(run.page, "attribution", across))
        assert values == pytest.approx(
            dict(zip(["Profit", "Long", "Short"], profits.loc[ticker], strict=True)),
            abs=0.6,
            rel=1e-5,
        )
        month, year, value = (
            line[3:] for line in hover(run.page, "months", across, across / 2 + 0.2)
        )
        assert number(value) == pytest.approx(
            months[f"{pd.Timestamp(f'{month} {year}'):%Y-%m}"], abs=6e-5
        )


def test_capacity_and_costs(run):
    capacity = run.capacity.groupby(["cash", "strategy"])["sharpe"].mean()
    for point in (0, 1, 2):
        _, values = read(hover_point(run.page, "capacity", 2, point))
        assert shows(values, capacity[CASH * 10**point], 2)
    trades = run.trades.assign(value=(run.trades["shares"] * run.trades["price"]).abs())
    traded = trades.pivot_table("value", "date", ["strategy", "seed"], "sum").reindex_like(
        run.values
    )
    for point in (1, 5, 8):
        bps, values = read(hover_point(run.page, "costs", 2, point))
        dearer = run.values - traded.fillna(0) * (float(bps) - 5) / 10_000
        returns = dearer / run.values.shift(fill_value=CASH) - 1
        assert shows(
            values, (returns.mean() / returns.std() * 252**0.5).groupby("strategy").mean(), 2
        )


def test_trades_positions_and_news(run):
    held = run.fills.pivot(index="date", columns="ticker", values="shares").reindex(
        run.values.index
    )
    held, fills, told = held.fillna(0).cumsum(), run.fills.query("ticker == 'SIM1'"), 0
    for across in (*ACROSS, 0.2, 0.6, 0.75):
        lines = hover(run.page, "trades", across)
        date, values = read(lines)
        bar = run.prices.loc[date, "SIM1"]
        assert values == pytest.approx({"SIM1": bar["close"], "volume": bar["volume"]}, rel=1e-5)
        own = [
            f"{'sold' if fill.shares < 0 else 'bought'} "
            f"{abs(fill.shares):,.6g} at {fill.price:,.6g}"
            for fill in fills[fills["date"] == date].itertuples()
        ]
        assert [line for line in lines if " at " in line] == own
        told += len(own)

        date, ticker, value = (line[3:] for line in hover(run.page, "positions", across, across))
        worth = held.at[date, ticker] * run.prices.at[(date, ticker), "close"]
        assert number(value) == pytest.approx(
            worth / run.values.at[date, ("ppo", run.middle)], abs=6e-5
        )
        date, feature, value = (
            line[3:] for line in hover(run.page, "news", across, across, plot=1)
        )
        assert number(value) == pytest.approx(run.features.at[(date, "SIM1"), feature], abs=0.006)
    assert told


def test_seeds_and_training(run):
    sharpes = run.metrics.set_index(["strategy", "seed"])["sharpe"]
    value, seed = hover_point(run.page, "ablation-seeds", 0, 2)
    assert number(value) == pytest.approx(sharpes["ppo", int(seed.split()[1])], abs=0.006)
    folds = run.folds.query("strategy == 'ppo'").set_index(["seed", "fold"])
    curves = run.curves.set_index(["seed", "fold", "steps"])
    for chart, point in [
        ("train-test", 0),
        ("train-test", 1),
        ("reward", 1),
        ("validation_sharpe", 1),
    ]:
        for trace in (1, 8):
            said = " ".join(hover_point(run.page, chart, trace, point))
            seed, fold = (int(re.search(rf"{word} (\d)", said)[1]) for word in ("seed", "fold"))
            value = float(re.search(r", (\S+)\)", said)[1])
            if chart == "train-test":
                expected = folds.at[(seed, fold), ["train_sharpe", "sharpe"][point]]
            else:
                expected = curves.at[(seed, fold, 20), chart]
            assert value == pytest.approx(expected, abs=0.006)
    assert read(hover(run.page, "actions", 0.5)) == ("20", {"long": 0.4, "short": 0.6})


def test_zooming_rescales_the_values_and_outlasts_a_change_of_ticker(run):
    page = run.page
    point_at(page, "trades", 0.5)
    page.mouse.down()
    point_at(page, "trades", 0.55)
    page.mouse.up()
    page.wait_for_function("trades.layout.yaxis.autorange === false")
    zoom = page.evaluate("trades.layout.xaxis.range")
    for ticker in ("SIM4", "SIM1"):
        page.locator("select").first.select_option(ticker)
        page.wait_for_function(
            f"trades.data[0].name == '{ticker}' && !trades.layout.yaxis.autorange"
        )
        closes = run.prices.xs(ticker, level="ticker")["close"][zoom[0] : zoom[1]]
        margin = 0.05 * np.ptp(closes)
        assert 50 < len(closes) < 200
        assert page.evaluate("trades.layout.xaxis.range") == zoom
        expected = [closes.min() - margin, closes.max() + margin]
        assert page.evaluate("trades.layout.yaxis.range") == pytest.approx(expected, rel=1e-4)
    point_at(page, "trades", 0.5)
    page.mouse.down(), page.mouse.up(), page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    page.wait_for_function("trades.layout.xaxis.autorange && trades.layout.yaxis.autorange")


def test_a_phone_shows_the_equity_at_once_marks_hidden_columns_and_scrolls(run, open_report):
    page = open_report(run.folder, **PHONE).page
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    chart = page.locator("#equity").bounding_box()
    assert chart["y"] + chart["height"] < 844
    touch = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
        touch({"type": kind, "touchPoints": [{"x": 200, "y": chart["y"] + 300 - 30 * step}]})
    touch({"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("() => scrollY > 100", timeout=10_000)

    tables = page.locator(".scrolls").evaluate_all(
        """all => all.map(box => {
            box.scrollLeft = 1000;
            const name = box.querySelector("td").getBoundingClientRect().x;
            return [box.scrollLeft > 1, getComputedStyle(box, "::before").content, name];
        })"""
    )
    assert any(hidden for hidden, _, _ in tables)
    assert all(("Scroll" in cue) == hidden and name >= 0 for hidden, cue, name in tables)
