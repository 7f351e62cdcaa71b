"""The keys of [data] that name a market's files, and say how to read them."""

from collections import Counter
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, field_validator

from qtcore.reading import BarStamp, DateOrder, DecimalMark, Overlap
from qtcore.settings import Settings

MAX_TICKERS = 20_000
Kind = Literal["prices", "features", "universe", "context"]


def distinct(names: list[str]) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"listed twice: {', '.join(sorted(repeated))}")
    return names


Names = Annotated[list[str], Field(max_length=MAX_TICKERS), AfterValidator(distinct)]


class Sources(Settings):
    """Each source is a file, a folder or a DataFrame. Features and context may be lists of them."""

    prices: Any
    features: Any = None
    universe: Any = None
    context: Any = None
    tickers: Annotated[Names, Field(min_length=1)] | None = None  # by default, all in the prices
    adjust: bool = True
    # A ticker counts as a member only while its trailing medians reach these.
    min_price: PositiveFloat | None = None
    min_traded_value: PositiveFloat | None = None
    context_days: PositiveInt | None = Field(default=None, le=36_500)  # for which a value holds
    # For files that leave these open:
    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    bar_stamp: BarStamp | None = None
    overlap: Overlap | None = None
    price_columns: dict[str, str] | None = None  # our name for a column, and the file's
    feature_columns: dict[str, str] | None = None

    @field_validator("tickers", mode="before")
    @classmethod
    def _upper_case(cls, tickers: Any) -> Any:
        many = isinstance(tickers, list | tuple)
        return [str(name).strip().upper() for name in tickers] if many else tickers

    def each(self, kind: Kind) -> list[Any]:
        """The sources of one kind, of which there may be none."""
        given = getattr(self, kind)
        return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]

    def reading(self, kind: Kind, source: Any, exchange: str) -> dict[str, Any]:
        """The options with which to read a source. A DataFrame has our names for its columns."""
        options = self.model_dump(
            include={"timezone", "date_order", "decimal", "bar_stamp", "overlap"}
        )
        columns = {"prices": self.price_columns, "features": self.feature_columns}.get(kind)
        columns = None if isinstance(source, pd.DataFrame) else columns
        return options | {"columns": columns, "exchange": exchange}
