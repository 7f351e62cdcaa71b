"""Commands that fetch and convert data."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from primocli.options import Exchange, Force, Tickers, Timezone, split_names
from qtcore.errors import InputError

app = typer.Typer()
fetch = typer.Typer(
    help="Download prices, news, an index's members, or PrimoGPT's files.", no_args_is_help=True
)
app.add_typer(fetch, name="fetch")

DOWNLOADS = Path("data/downloads")

Members = Annotated[
    Path | None,
    typer.Option(help="In place of --tickers: every member of the period.", metavar="FILE"),
]
Folder = Annotated[Path, typer.Option(help="The folder to write to, or to bring up to date.")]
End = Annotated[str | None, typer.Option(help="The last day; by default today.", metavar="DAY")]
Refetch = Annotated[bool, typer.Option("--force", help="Replace files instead of adding to them.")]


class Kind(StrEnum):
    PRICES = "prices"
    NEWS = "news"
    FEATURES = "features"
    CONTEXT = "context"
    UNIVERSE = "universe"


@fetch.command("prices")
def fetch_prices(
    tickers: Tickers = None,
    universe: Members = None,
    out: Folder = DOWNLOADS / "prices",
    vendor: Annotated[str, typer.Option(help="yahoo, alpaca or alphavantage.")] = "yahoo",
    start: Annotated[
        str | None, typer.Option(help="The first day; by default the vendor's.", metavar="DAY")
    ] = None,
    end: End = None,
    interval: Annotated[str, typer.Option(help="1d, 1min, 5min, 15min, 30min or 60min.")] = "1d",
    unadjusted: Annotated[
        bool, typer.Option("--unadjusted", help="Alpha Vantage's prices as traded (free key).")
    ] = False,
    force: Refetch = False,
) -> None:
    """Download bars from Yahoo (no key), Alpaca or Alpha Vantage."""
    from qtcore import vendors

    bars = vendors.fetch_prices(
        split_names(tickers),
        out,
        universe=universe,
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
    tickers: Tickers = None,
    universe: Members = None,
    out: Folder = DOWNLOADS / "news",
    vendor: Annotated[str, typer.Option(help="finnhub, alpaca or alphavantage.")] = "finnhub",
    start: Annotated[
        str | None, typer.Option(help="The first day; by default a year ago.", metavar="DAY")
    ] = None,
    end: End = None,
    press_releases: Annotated[
        bool, typer.Option("--press-releases", help="Add Finnhub's press releases (paid plan).")
    ] = False,
    force: Refetch = False,
) -> None:
    """Download articles from Finnhub, Alpaca or Alpha Vantage. Each needs a key."""
    from qtcore import vendors

    articles = vendors.fetch_news(
        split_names(tickers),
        out,
        universe=universe,
        vendor=vendor,
        start=start,
        end=end,
        press_releases=press_releases,
        force=force,
    )
    print(f"{len(articles):,} articles in {out}")


@fetch.command("members")
def fetch_members(
    index: Annotated[str, typer.Argument(help="The index: sp500.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = DOWNLOADS / "members.csv",
    force: Force = False,
) -> None:
    """Download the dated list of an index's members, to use as a universe."""
    from qtcore.vendors import members

    spells = members.fetch_members(index, out, force=force)
    latest = max(spells["start_date"].max(), spells["end_date"].max())
    print(f"{spells['ticker'].nunique():,} past and present members in {out}")
    print(f"From {members.INDEXES[index].credit}. Its latest change is on {latest:%Y-%m-%d}.")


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
