"""Which ticker each row is about: a column says so, or the user, or the file's name."""

import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.options import ReadingOptions
from qtcore.reading.table import RawTable, as_text, as_words

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|xls.?|ods|h5|hdf5?|gz))+$", re.I)
_SYMBOL = re.compile(r"\^?[A-Z0-9&]{1,10}([.=-][A-Z]{1,4}){0,2}")
_YEAR = re.compile(r"(19|20)\d\d")
# Words that file names hold beside the ticker, as in CRM_data.csv or Stooq's crm_us_d.csv.
_FILLER = re.compile(
    r"data|prices?|bars|quotes|stocks?|news|features|scores|daily|adjusted|intraday|history"
    r"|historical(data)?|ohlcv?|export|table|sheet\d*|df|us|d|\d+(min|m|h|d)|[\d()-]+"
    r"|[mh]\d\d?|d1"
)
_CURRENCY = "USD|EUR|JPY|GBP|CHF|CAD|AUD|NZD"
# TradingView's "NASDAQ_AAPL, 1D", MetaTrader's "EURUSD1440" and OANDA's "EUR_USD_H1".
_TERMINALS = re.compile(
    r"(?:[A-Z0-9]+_)+([^\s_,]+), \d*[SDWM]?(?:[_ ].*)?"
    rf"|([A-Z]{{3}}(?:{_CURRENCY}))(?:\d+|[MHD]\d\d?|Daily)"
    rf"|([A-Z]{{3}}_(?:{_CURRENCY}))(?:_.*)?"
)


def ticker_in_name(name: str) -> str | None:
    """The ticker in a name like CRM.csv, crm_data.csv or nasdaq_BRK.B.csv, if it is plain."""
    stem = _SUFFIXES.sub("", PurePath(name).name)
    if found := _TERMINALS.fullmatch(stem):
        return next(filter(None, found.groups()))
    words = re.split(r"[_ ]+", stem)
    # Alone, D and 7203 are tickers.
    if len(words) > 1 or (words[0] != words[0].upper() and len(words[0]) > 1):
        words = [word for word in words if not _FILLER.fullmatch(word.lower())] or [
            word for word in words[:1] if word == word.upper()
        ]
    words = [word for word in words if word.isupper()] or words
    return words[0].upper() if len(words) == 1 and _SYMBOL.fullmatch(words[0].upper()) else None


def subject_of_name(name: str) -> str:
    """What a file's name says that it holds, in lower snake case: "vix" for vix-daily.csv."""
    words = re.findall(r"[^\W_]+", _SUFFIXES.sub("", PurePath(name).name).lower())
    return "_".join([word for word in words if not _FILLER.fullmatch(word)] or words)


def ticker_of_part(
    part: str, path: PurePath, options: ReadingOptions, *, alone: bool
) -> str | None:
    """The ticker of a workbook's sheet or a store's key, where the table has no such column."""
    steps = [name for step in part.split("/") if step and (name := ticker_in_name(step))]
    own = next((name for name in steps if name in part), None)
    outer = options.ticker or ticker_in_name(path.name)
    if alone or (outer and _YEAR.fullmatch(part.strip("/"))):
        return outer or own
    return own or (steps[0] if len(steps) == 1 else outer)


def with_tickers(table: RawTable, *, lists: bool = False) -> tuple[RawTable, pd.Series]:
    """The table's rows of the wanted tickers, and the ticker of each.

    With `lists`, a cell such as "['AAPL', 'MSFT']" gives one row for each ticker in it.
    """
    column, default = table.find("ticker"), table.ticker or table.options.ticker
    if column is not None and column.name and str(column.name).lower() == "name":
        # Some data sets keep the ticker under Name, and others the company's name.
        column = column if as_text(column).str.fullmatch(_SYMBOL.pattern).all() else None
    if column is None:
        default = default or ticker_in_name(table.name)
        if default is None:
            raise InputError(
                f"{table.name}: there is no ticker column, and the name does not tell the ticker. "
                "Add the column, name the file like CRM.csv, or use primo convert --ticker."
            )
        names = pd.array([default.strip().upper()], dtype="str").take(
            np.zeros(len(table.cells), dtype=np.intp)
        )
        tickers = pd.Series(names, index=table.cells.index)
    else:
        tickers = _tidy(table, column.map(_named) if lists and column.dtype == object else column)
        if lists and _any_holds(tickers, r"[,;|\[]"):
            listed = tickers.reset_index(drop=True).str.findall(r"[^\s,;|'\"\[\]]+").explode()
            if default is None:  # An empty list is news about no company.
                listed = listed[(tickers != "[]").to_numpy()[listed.index]]
            table = replace(table, cells=table.cells.iloc[listed.index])
            tickers = as_text(listed).set_axis(table.cells.index).rename(column.name)
        if default is not None:
            tickers = tickers.mask(tickers == "", default.strip().upper())
        table.refuse(tickers, tickers == "", "is empty. Fill it in, or remove the row.")
    if table.options.wanted is None:
        return table, tickers
    kept = tickers.isin(table.options.wanted).to_numpy()
    return table.only(kept), tickers[kept]


def _named(cell: object) -> object:
    """Alpha Vantage, Benzinga and TradingView list an article's tickers as objects."""
    if not isinstance(cell, list | np.ndarray):
        return cell
    return str(
        [
            one.get("ticker") or one.get("symbol") or one.get("name") or ""
            if isinstance(one, dict)
            else one
            for one in list(cell)
        ]
    )


def _tidy(table: RawTable, column: pd.Series) -> pd.Series:
    """Tickers in upper case, and in one form whichever keyboard typed them."""
    tickers = as_text(as_words(column))
    if _any_holds(tickers, "[^ -~]"):
        tickers = tickers.str.normalize("NFKC")
        cause = "holds a control character. Remove it."
        table.refuse(column, tickers.str.contains(r"[\x00-\x1f]"), cause)
    return tickers.str.upper()


def _any_holds(tickers: pd.Series, pattern: str) -> bool:
    return re.search(pattern, "".join(tickers.unique())) is not None
