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
    typer.Option(
        help="Instead of --tickers, fetch every ticker that is a member of this universe at "
        "some time in the period.",
        metavar="FILE",
    ),
]
Folder = Annotated[Path, typer.Option(help="The folder to write to, or to bring up to date.")]
End = Annotated[str | None, typer.Option(help="The last day. By default, today.", metavar="DAY")]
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
    vendor: Annotated[
        str, typer.Option(help="The vendor: yahoo, alpaca or alphavantage.")
    ] = "yahoo",
    start: Annotated[
        str | None,
        typer.Option(help="The first day. The default depends on the vendor.", metavar="DAY"),
    ] = None,
    end: End = None,
    interval: Annotated[
        str, typer.Option(help="The length of a bar: 1d, 1min, 5min, 15min, 30min or 60min.")
    ] = "1d",
    unadjusted: Annotated[
        bool,
        typer.Option(
            "--unadjusted",
            help="Fetch Alpha Vantage's unadjusted prices, which need only a free key.",
        ),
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
    vendor: Annotated[
        str, typer.Option(help="The vendor: finnhub, alpaca or alphavantage.")
    ] = "finnhub",
    start: Annotated[
        str | None, typer.Option(help="The first day. By default, a year ago.", metavar="DAY")
    ] = None,
    end: End = None,
    press_releases: Annotated[
        bool,
        typer.Option(
            "--press-releases", help="Also fetch Finnhub's press releases, which need a paid plan."
        ),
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
    index: Annotated[str, typer.Argument(help="The index. Only sp500 is available.")],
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
    ticker: Annotated[
        str | None, typer.Option(help="The ticker for files that do not name one.")
    ] = None,
    tickers: Tickers = None,
    timezone: Timezone = None,
    date_order: Annotated[
        str | None, typer.Option(help="How to read dates like 01/02/2024: dmy, mdy or ymd.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark in numbers like 1,234: point or comma.")
    ] = None,
    bar_stamp: Annotated[
        str | None,
        typer.Option(help="Whether intraday bars are stamped with their start or their end."),
    ] = None,
    overlap: Annotated[
        str | None,
        typer.Option(
            help="What to do when files disagree: refuse (the default), or newer to prefer "
            "the file that ends later."
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            help="The name that the files use for one of Primo's columns, as in close=Last.",
            metavar="FIELD=NAME",
        ),
    ] = None,
    exchange: Exchange = "XNYS",
    force: Force = False,
) -> None:
    """Check data files, and convert them into one file with Primo's own columns."""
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
