"""The studies behind each paper's tables."""

from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from primogpt import grade_prices
from primolab.reproductions.reproduction import PUBLISHED, Reproduction
from primolab.study.definition import Study
from qtcore.clock import Clock
from qtcore.reading import read_features, read_prices
from qtcore.scales import FEATURES
from qtcore.storage.writing import write_table
from qtcore.vendors import fetch_primogpt

AUTHORS_TICKERS = ["CRM", "NFLX"]
# Table 2 matches these months, and not the test period that the paper names.
TABLE_2_PERIOD = {"start": "2024-01-01", "end": "2024-07-31"}
LEAKED = "LEAKED ON PURPOSE: each day's features are stamped before that day's open. Not tradable."
NO_FEATURES = "Run without news, since no --features were given."
OPEN_TO_OPEN = "Priced as the authors did, with the open in place of the close."
COLD = "The averages start cold on the first day of the year and trade without fees."


def primo(reproduction: Reproduction) -> None:
    stocks, portfolio = reproduction.study("primo/stocks"), reproduction.study("primo/portfolio")
    prices = stocks.data.prices
    reproduction.prices(prices, [*(stocks.data.tickers or []), "^DJI"])
    authors = reproduction.data / "primogpt"
    if reproduction.downloads:
        fetch_primogpt(authors, prices=False)
        authors /= "features"
    own = reproduction.own_features

    for name, features in {"authors": authors, "own": own}.items():
        if features:
            graded = grade_prices(features, prices, **TABLE_2_PERIOD)  # type: ignore[arg-type]
            reproduction.add("accuracy", _beside_table_2(graded), features=name)

    rules_only = {"baselines": ["buy-and-hold", "momentum", "ma-10", "macd"]}
    pair = stocks.changed(
        data={"tickers": AUTHORS_TICKERS, "features": authors}, compare=rules_only
    )
    reproduction.run("stocks-authors", pair, "primo-stocks")
    leaked = _saved(reproduction, "leaked-features", stamped_too_early(read_features(authors)))
    early = pair.changed(data={"features": leaked}, compare={"ablations": []})
    reproduction.run("stocks-authors-leaked", early, "primo-stocks", [LEAKED])
    mispriced = _saved(
        reproduction, "opens", open_as_close(read_prices(prices, tickers=stocks.data.tickers))
    )
    holding = _baselines(stocks, ["buy-and-hold"], mispriced, fill="close")
    reproduction.run("stocks-open-to-open", holding, "primo-stocks", [OPEN_TO_OPEN])

    notes = [] if own else [NO_FEATURES]
    reproduction.run("stocks-own", stocks.changed(data={"features": own}), "primo-stocks", notes)
    index = {"index": "^DJI"} if reproduction.downloads else {}
    portfolio = portfolio.changed(data={"features": own}, compare=index)
    reproduction.run("portfolio-ppo", portfolio, "primo-portfolio", notes)
    for algorithm in ("a2c", "sac"):
        study = reproduction.study("primo/portfolio", algorithm).changed(
            data={"features": own},
            compare={"baselines": ["buy-and-hold"], "ablations": [], "index": None},
        )
        reproduction.run(f"portfolio-{algorithm}", study, "primo-portfolio", notes)


def qtmrl(reproduction: Reproduction) -> None:
    study = reproduction.study("qtmrl/stocks")
    tickers = reproduction.prices(study.data.prices, study.data.tickers or [])
    for year in (2020, 2021):
        periods = {"train": _years(year - 10, year - 1), "test": _years(year, year)}
        study = study.changed(data={"tickers": tickers, **periods})
        reproduction.run(f"{year}", study, f"qtmrl-{year}")
        prices = read_prices(study.data.prices, tickers=tickers)
        one_year = _saved(reproduction, f"prices-{year}", prices[prices["date"].dt.year == year])
        cold = _baselines(study, ["ma-10", "ma-20", "ma-30"], one_year, cost_bps=0)
        reproduction.run(f"{year}-cold", cold, f"qtmrl-{year}", [COLD])
    for name in ("figures", "comparisons"):  # the paper gives only the mean over its tickers
        reproduction.parts[name] = [
            part[part["account"] == "mean"] for part in reproduction.parts[name]
        ]


def rl4fin(reproduction: Reproduction) -> None:
    from primolab.experiments.transfer import SUMMARY, transfer_run  # loads torch

    study = reproduction.study("rl4fin/stocks")
    targets = ["AMD", "NVDA", "QQQ"]
    reproduction.prices(study.data.prices, ["AAPL", *targets])
    source = reproduction.run("2019", study, "rl4fin-2019")

    def transfer(name: str, tickers: list[str], data: dict[str, Any], **options: Any) -> None:
        folder, data = reproduction.out / name, {"tickers": tickers} | data
        options |= {"source": "AAPL", "runner": reproduction.runner, "force": True}
        reproduction.step(name, lambda: transfer_run(source, folder, data=data, **options))
        reproduction.collect(name)
        summary = pd.read_csv(folder / SUMMARY).assign(
            published=PUBLISHED["transfer"].get(name, "")
        )
        reproduction.add("transfer", summary, run=name)

    transfer("other-tickers", targets, {})
    if (hourly := reproduction.data / "intraday").exists():
        transfer("hourly", ["AAPL"], {"prices": hourly, "train": _years(2018, 2018)})
    else:
        reproduction.notes.append(f"hourly: left out, since there are no hourly bars in {hourly}.")
    transfer("weekly", ["AAPL"], {}, market={"interval": "1w"})
    for length in (20, 500):
        transfer(f"episodes-of-{length}", ["AAPL"], {}, market={"episode_length": length})
    for episodes, exploring in ((100, 25), (200, 50), (200, 150), (400, 100)):
        steps = episodes * (study.market.episode_length or 1)
        schedule = {"exploration_fraction": exploring / episodes}
        transfer(f"tuned-{episodes}-{exploring}", ["AMD"], {}, steps=steps, settings=schedule)


def stamped_too_early(features: pd.DataFrame) -> pd.DataFrame:
    """The authors' fault: a row known on the evening of its day is traded at that day's open."""
    clock = Clock()
    evenings = features["available_at"].dt.tz_convert(clock.zone) - pd.Timedelta(seconds=1)
    days = evenings.dt.tz_localize(None).dt.normalize()
    return features.assign(available_at=clock.decision_times(days))


def open_as_close(prices: pd.DataFrame) -> pd.DataFrame:
    """The authors' downloader named its columns by position, so their close is the open."""
    return prices.assign(
        close=prices["open"], adj_close=prices["open"] * prices["adj_close"] / prices["close"]
    )


def _beside_table_2(graded: pd.DataFrame) -> pd.DataFrame:
    published = pd.DataFrame(PUBLISHED["accuracy"], index=FEATURES[1:]).unstack()
    table = pd.DataFrame({"accuracy": 100 * graded["accuracy"]})
    table.insert(0, "published_accuracy", published.reindex(table.index))
    return table.join(graded[["past_correlation", "tradable_correlation"]]).reset_index()


def _baselines(study: Study, names: list[str], prices: Path, **market: Any) -> Study:
    changed = study.changed(data={"prices": prices}, market=market, compare={"baselines": names})
    return changed.model_copy(update={"agent": None})


def _saved(reproduction: Reproduction, name: str, table: pd.DataFrame) -> Path:
    path = reproduction.out / "inputs" / f"{name}.parquet"
    write_table(table, path)
    return path


def _years(first: int, last: int) -> list[date]:
    return [date(first, 1, 1), date(last, 12, 31)]
