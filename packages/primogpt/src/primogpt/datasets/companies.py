"""Facts about companies, each known from a date."""

import pandas as pd

from qtcore.clock import first_decision
from qtcore.errors import InputError
from qtcore.reading import Source
from qtcore.reading.cells.tickers import with_tickers
from qtcore.reading.cells.times import read_stamps
from qtcore.reading.merging import merge
from qtcore.reading.names import NEWS, ROW_NUMBER, key
from qtcore.reading.options import ReadingOptions
from qtcore.reading.sources import read_tables, source_name
from qtcore.reading.table import RawTable, as_text

_NAMES = {"as_of": ("as of", "as of date", "date"), "time": ("time",), "ticker": NEWS["ticker"]}


def read_companies(source: Source, timezone: str | None, exchange: str) -> pd.DataFrame:
    """`ticker`, `as_of` in UTC, and `facts`: every other column as one line of text.

    Like any datum with only a date, a row counts as known when that day ends.
    """
    options = ReadingOptions(_NAMES, timezone=timezone, exchange=exchange)
    return merge(read_tables(source, options), _rows, options, source_name(source), unique=True)


def facts_at(companies: pd.DataFrame, ticker: str, decisions: pd.DatetimeIndex) -> list[str]:
    """The latest facts that each decision may see, or "" before the first."""
    rows = companies[companies["ticker"] == ticker]
    known = first_decision(decisions, rows["as_of"]).searchsorted(range(len(decisions)), "right")
    facts = ["", *rows["facts"]]
    return [facts[count] for count in known]


def _rows(table: RawTable) -> pd.DataFrame:
    if table.find("as_of") is None:
        raise InputError(
            f"{table.name} has no as_of column. Add the date from which each row was true: "
            "today's facts would tell old prompts the future."
        )
    table, tickers = with_tickers(table)
    taken = {name for names in table.options.keys.values() for name in names}
    columns = {
        str(name).strip().lower(): as_text(column).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        for name, column in table.cells.items()
        if key(str(name)) not in taken and not ROW_NUMBER.fullmatch(key(str(name)))
    }
    if not columns:
        raise InputError(f"{table.name} holds no facts. Add columns beside ticker and as_of.")
    facts = [
        "; ".join(f"{name} {cell}" for name, cell in zip(columns, row, strict=True) if cell)
        for row in zip(*columns.values(), strict=True)
    ]
    as_of = read_stamps(table, "as_of").known_at()
    return pd.DataFrame(
        {"as_of": as_of, "ticker": tickers.array, "facts": facts}, table.cells.index
    )
