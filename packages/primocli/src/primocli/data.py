"""Commands that fetch and convert data."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from primocli.options import Exchange, Force, Tickers, Timezone, split_names
from qtcore.errors import InputError

app = typer.Typer()
fetch = typer.Typer(help="Download prices, news, or PrimoGPT's public files.", no_args_is_help=True)
app.add_typer(fetch, name="fetch")

DOWNLOADS = Path("data/downloads")

Wanted = Annotated[str, typer.Option(help="Tickers, separated by commas.", metavar="A,B")]
Folder = Annotated[Path, typer.Option(help="The folder to write to, or to bring up to date.")]
End = Annotated[str | None, typer.Option(help="The last day; by default today.", metavar="DAY")]
Refetch = Annotated[bool, typer.Option("--force", help="Replace files instead of adding to them.")]


class Kind(StrEnum):
    PRICES = "prices"
    NEWS = "news"
    FEATURES = "features"


@fetch.command("prices")
def fetch_prices(
    tickers: Wanted,
    out: Folder = DOWNLOADS / "prices",
    vendor: Annotated[str, typer.Option(help="yahoo or alphavantage.")] = "yahoo",
    start: Annotated[
        str | None, typer.Option(help="The first day; for daily bars, 2000-01-01.", metavar="DAY")
    ] = None,
    end: End = None,
    interval: Annotated[str, typer.Option(help="1d, 1min, 5min, 15min, 30min or 60min.")] = "1d",
    unadjusted: Annotated[
        bool, typer.Option("--unadjusted", help="Alpha Vantage's prices as traded (free key).")
    ] = False,
    force: Refetch = False,
) -> None:
    """Download bars from Yahoo (no key) or Alpha Vantage (ALPHAVANTAGE_API_KEY)."""
    from qtcore import vendors

    bars = vendors.fetch_prices(
        split_names(tickers) or [],
        out,
        vendor=vendor,
        start=start,
        end=end,
        interval=interval,
        adjusted=not unadjusted,
        force=force,
    )
    print(f"{len(bars):,} bars in {out}")


@fetch.command("news")
def fetch_news(
    tickers: Wanted,
    out: Folder = DOWNLOADS / "news",
    vendor: Annotated[str, typer.Option(help="finnhub or alphavantage.")] = "finnhub",
    start: Annotated[
        str | None, typer.Option(help="The first day; by default a year ago.", metavar="DAY")
    ] = None,
    end: End = None,
    press_releases: Annotated[
        bool, typer.Option("--press-releases", help="Add Finnhub's press releases (paid plan).")
    ] = False,
    force: Refetch = False,
) -> None:
    """Download articles from Finnhub (FINNHUB_API_KEY) or Alpha Vantage (ALPHAVANTAGE_API_KEY)."""
    from qtcore import vendors

    articles = vendors.fetch_news(
        split_names(tickers) or [],
        out,
        vendor=vendor,
        start=start,
        end=end,
        press_releases=press_releases,
        force=force,
    )
    print(f"{len(articles):,} articles in {out}")


@fetch.command("primogpt")
def fetch_primogpt(
    out: Folder = DOWNLOADS / "primogpt",
    prices: Annotated[bool, typer.Option(help="Also fetch Yahoo's prices for the study.")] = True,
    force: Refetch = False,
) -> None:
    """Download the PrimoGPT authors' features and instruction data, with a study on them."""
    from qtcore import vendors

    study = vendors.fetch_primogpt(out, prices=prices, force=force)
    print(f"Next: primo run {shlex.quote(str(study))} --out runs/primogpt")


@app.command()
def convert(
    kind: Annotated[Kind, typer.Argument(help="What the files hold.", case_sensitive=False)],
    files: Annotated[list[Path], typer.Argument(help="Files or folders.", metavar="FILE...")],
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .jsonl or .parquet.")],
    ticker: Annotated[str | None, typer.Option(help="The ticker of files that name none.")] = None,
    tickers: Tickers = None,
    timezone: Timezone = None,
    date_order: Annotated[
        str | None, typer.Option(help="dmy, mdy or ymd, for dates like 01/02/2024.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="point or comma, for numbers like 1,234.")
    ] = None,
    bar_stamp: Annotated[
        str | None, typer.Option(help="start or end: which time an intraday bar bears.")
    ] = None,
    overlap: Annotated[
        str | None, typer.Option(help="newer: where files disagree, the one that ends later wins.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(help="A column's name in the files, as in close=Last.", metavar="FIELD=NAME"),
    ] = None,
    exchange: Exchange = "XNYS",
    force: Force = False,
) -> None:
    """Check any supported files, and write them as one file in Primo's own form."""
    from qtcore import reading

    options: dict[str, Any] = {
        "ticker": ticker,
        "tickers": split_names(tickers),
        "timezone": timezone,
        "date_order": date_order,
        "decimal": decimal,
        "bar_stamp": bar_stamp,
        "overlap": overlap,
        "columns": dict(map(_field_and_name, column or [])),
        "exchange": exchange,
    }
    rows = reading.convert(kind.value, files, out, force=force, **options)
    print(f"{len(rows):,} rows of {kind} in {out}")


def _field_and_name(mapping: str) -> tuple[str, str]:
    field, equals, name = mapping.partition("=")
    if not equals:
        raise InputError(f"--column {mapping} needs the form FIELD=NAME, as in close=Last.")
    return field.strip(), name.strip()
