"""Dates and times in any common spelling, and the moment that each stands for."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtcore.clock import end_of_day, localize
from qtcore.reading.cells.days import read_days
from qtcore.reading.names import key
from qtcore.reading.options import option
from qtcore.reading.table import RawTable, as_arrow, as_text, is_missing

EARLIEST, LATEST = pd.Timestamp("1800-01-01"), pd.Timestamp("2200-01-01")
NEW_YORK = "America/New_York"
_OWN_NEWS = {"publishedat", "ticker", "headline", "summary", "source"}
_DATE_LENGTH, _TIME_LENGTH = len("2024-01-31"), len("2024-01-31T09:30:00")

_PARTS = (
    r"^(?P<day>.*?)(?:(?:T|,? +(?:AT +)?)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))? *(?:(?P<half>[AP])\.?M\.?)? *(?P<zone>[A-Z+-].*)?)?$"
)
_RESPELLINGS = {
    r"^((?:19|20)\d{6})[T ]?(\d\d)(\d\d)(\d\d)(Z|[+-].*)?$": r"\1 \2:\3:\4\5",
    r"^((?:19|20)\d{6})[T ]?(\d\d)(\d\d)(Z|[+-].*)?$": r"\1 \2:\3\4",
    "[\u00a0\u202f]": " ",
}
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "JST": 9, "HKT": 8}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# A zone at the end of a column's name, as in "Time (UTC)" or "published_utc".
_NAMED_ZONES = {"UTC|GMT": "UTC", "ET|EST|EDT|Eastern": NEW_YORK}
# The range of each way to count time, with its unit and origin. They overlap nowhere.
_COUNTS = (
    (1e4, 8e4, "D", "1899-12-30"),  # spreadsheets
    (1e8, 5e9, "s", "unix"),
    (2.1e11, 5e12, "ms", "unix"),
    (1e14, 5e15, "us", "unix"),
    (1e17, 5e18, "ns", "unix"),
)


@dataclass(frozen=True)
class Stamps:
    """A column of times as written: the clock's reading, and its offset from UTC or NaT."""

    table: RawTable
    column: pd.Series
    local: pd.DatetimeIndex
    offset: pd.TimedeltaIndex
    timeless: NDArray[np.bool_]

    @property
    def all_midnight(self) -> bool:
        return bool(self.timeless.all() or self.local.is_normalized)

    def moments(self, among: NDArray[np.bool_] | bool = True) -> pd.DatetimeIndex:
        """Each time in UTC. Those `among` the rows that have no offset need a named zone."""
        moments = (self.local - self.offset).tz_localize("UTC")
        naive = self.offset.isna() & among
        if not naive.any():
            return moments
        zone = self.table.zone or self.table.options.timezone
        if zone is None:
            cause = f"has no time zone. Name it, as in {option('timezone', 'America/New_York')}."
            self.table.refuse(self.column, naive, cause)
        return moments.where(~naive, localize(self.local, str(zone)))

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """The date of each row that has only a date, which programs write as a midnight; or NaT."""
        zoned, options = self.offset.notna(), self.table.options
        is_midnight = self.local == self.local.normalize()
        if key(str(self.column.name)) == "availableat":  # It states the moment, as Primo writes it.
            return self.local.where(is_midnight & ~zoned)
        dates = self.local.where(is_midnight)
        # In Primo's own news, a midnight at the exchange is the end of a day and not its start.
        is_own = "publishedat" in self.table.keys and _OWN_NEWS.issuperset(self.table.keys)
        if zoned.any() and not is_own and not self.table.finnhub:
            moments = self.moments(among=False)
            for zone in filter(None, (options.timezone, options.exchange_zone)):
                local = moments.tz_convert(zone).tz_localize(None)
                dates = dates.where(dates.notna() | (local != local.normalize()), local)
        return dates

    def known_at(self) -> pd.DatetimeIndex:
        """When each row became known. A date is known when that day ends, in the latest zone."""
        dates, options = self.dates, self.table.options
        known = self.moments(among=dates.isna())
        if dates.isna().all():
            return known
        known = known.where(self.local != dates, known + pd.Timedelta(days=1))
        for zone in filter(None, (self.table.zone, options.timezone, options.exchange_zone)):
            ends = end_of_day(dates, zone)
            known = known.where(dates.isna() | (known >= ends), ends)
        return known


def read_stamps(table: RawTable, field: str) -> Stamps:
    """The dates or times of a field, joined with a separate time column if there is one."""
    column = table.column(field)
    clock = table.find("time") if "time" in table.options.names else None
    for names, zone in _NAMED_ZONES.items():
        if re.search(
            rf"[\W_]({names})\W*$|^({names}) time$",
            str((column if clock is None else clock).name),
            re.I,
        ):
            table = replace(table, zone=zone)
    if clock is not None and clock.name != column.name:
        day, time = as_text(column), as_text(clock)
        day = day.str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "", regex=True)
        time = time.str.replace(r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3", regex=True)
        column = day.where(day.str.contains(":") | (time == ""), day + " " + time)
    typed = pd.api.types.is_datetime64_any_dtype(column)
    local, offset, timeless = _typed(table, column) if typed else _written(table, column)
    outside = (local < EARLIEST) | (local >= LATEST)
    table.refuse(column, outside, "is not between the years 1800 and 2200. Correct it.")
    return Stamps(table, column, local.as_unit("ns"), offset.as_unit("ns"), timeless)


_Parsed = tuple[pd.DatetimeIndex, pd.TimedeltaIndex, NDArray[np.bool_]]


def _typed(table: RawTable, column: pd.Series) -> _Parsed:
    table.refuse(column, column.isna(), "is empty. Fill it in, or remove the row.")
    times = pd.DatetimeIndex(column)
    if times.tz is None:
        return _naive(times)
    local = times.tz_localize(None)
    return local, local - times.tz_convert(None), np.zeros(len(times), dtype=bool)


def _naive(times: pd.DatetimeIndex) -> _Parsed:
    values = times.to_numpy()
    offset = pd.TimedeltaIndex(np.full(len(times), np.timedelta64("NaT", "ns")))
    return times, offset, values == values.astype("datetime64[D]")


def _written(table: RawTable, column: pd.Series) -> _Parsed:
    text = as_text(column)
    with suppress(pa.ArrowInvalid):
        _iso(pa.array(text[:1]))  # Arrow takes long to fail on every cell of a column.
        return _iso(pa.array(text))
    table.refuse(column, is_missing(text), "is empty. Fill it in, or remove the row.")
    if text.str.fullmatch("[0-9]+([.,][0-9]+)?").all():
        counts = pd.to_numeric(text.str.replace(",", "."))
        for low, high, unit, origin in _COUNTS:
            if counts.between(low, high).all():
                times = pd.DatetimeIndex(pd.to_datetime(counts, unit=unit, origin=origin))
                if origin != "unix" or times.is_normalized:
                    return _naive(times.round("s"))
                return _typed(table, pd.Series(times.tz_localize("UTC")))
        text = text.str.removesuffix(".0")
    return _spelled(table, column, text.str.upper())


def _iso(text: pa.Array) -> _Parsed:
    """The quick way, for a column that is all in one of the ISO forms."""
    lengths = set(pc.min_max(pc.binary_length(text)).as_py().values())
    if lengths in ({_DATE_LENGTH}, {_TIME_LENGTH}):
        times = pd.DatetimeIndex(text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False))
        return times, _naive(times)[1], np.full(len(times), lengths == {_DATE_LENGTH})
    utc = text.cast(pa.timestamp("us", "UTC")).to_numpy(zero_copy_only=False)
    seconds = pc.utf8_slice_codeunits(text, 0, _TIME_LENGTH).cast(pa.timestamp("us"))
    local = seconds.to_numpy(zero_copy_only=False) + (utc - utc.astype("datetime64[s]"))
    return pd.DatetimeIndex(local), pd.TimedeltaIndex(local - utc), np.full(len(utc), False)


def _spelled(table: RawTable, column: pd.Series, text: pd.Series) -> _Parsed:
    cells = as_arrow(text)
    for pattern, replacement in _RESPELLINGS.items():
        if pc.any(pc.match_substring_regex(cells, pattern)).as_py():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    if not pc.any(pc.match_substring(cells, ":")).as_py():
        return _naive(read_days(table, column, cells))
    found = pc.extract_regex(cells, f"(?s){_PARTS}")
    parts = pd.DataFrame(
        {part.name: pc.struct_field(found, part.name).to_pandas() for part in found.type}
    )
    hour, minute, second = (
        parts[name].replace("", "0").astype("float64[pyarrow]").to_numpy(dtype=float)
        for name in ("hour", "minute", "second")
    )
    twelve_hour = (parts["half"] != "").to_numpy()
    table.refuse(column, hour > np.where(twelve_hour, 12, 23), "is not a time of day. Correct it.")
    hour = np.where(twelve_hour, hour % 12 + 12 * (parts["half"] == "P"), hour)
    elapsed = np.round((hour * 3600 + minute * 60 + second) * 1e6).astype("timedelta64[us]")
    local = read_days(table, column, pc.struct_field(found, "day")) + elapsed
    offset = _offsets(table, column, parts["zone"], local)
    return local, offset, (parts["hour"] == "").to_numpy()


def _offsets(
    table: RawTable, column: pd.Series, zones: pd.Series, local: pd.DatetimeIndex
) -> pd.TimedeltaIndex:
    codes, names = pd.factorize(zones)
    signed = names.str.extract(r"^(?:UTC|GMT)? ?([+-])([01]?[0-9]):?([0-5][0-9])?(?: .*)?$")
    minutes = signed[1].astype(float) * 60 + signed[2].astype(float).fillna(0)
    minutes = minutes.where(signed[0] != "-", -minutes).fillna(
        pd.Series(names).map(_ZONE_HOURS).astype(float) * 60
    )
    offset = pd.TimedeltaIndex(pd.to_timedelta(minutes.to_numpy()[codes], unit="min"))
    eastern = (zones == "ET").to_numpy()
    if eastern.any():
        new_york = local - localize(local, NEW_YORK).tz_localize(None)
        offset = offset.as_unit("us").where(~eastern, new_york)
    cause = "has an unknown time zone. Write its offset, as in 2024-01-31 09:30-05:00."
    table.refuse(column, offset.isna() & (zones != "").to_numpy(), cause)
    return offset
