"""One value or file, written in the ways that people and their spreadsheets write it."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtcore import InputError, read_features, read_news, read_prices

CLEAN = """date,ticker,open,high,low,close,volume
2024-01-12,NA,1200.5,1230.25,1190,1225.75,1500
2024-01-16,NA,1226,1240.5,1210.125,1215.5,2320000
"""
EUROPEAN = """Date;Ticker;Open;High;Low;Close;Volume
16.01.2024;NA;1.226 €;1.240,5 €;1.210,125 €;1.215,50 €;2.320.000
12.01.2024;NA;1.200,5 €;1.230,25 €;1.190 €;1.225,75 €;1.500
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def published(*cells, column="published_at", **options):
    frame = pd.DataFrame({column: cells, "headline": [str(n) for n in range(len(cells))]})
    news = read_news(frame, ticker="A", **options).sort_values("headline")
    return news["published_at"].dt.strftime("%Y-%m-%d %H:%M").tolist()


def numbers(*cells, **options):
    days = pd.date_range("2024-01-01", periods=len(cells), tz="UTC")
    frame = pd.DataFrame({"available_at": days, "own": cells})
    return read_features(frame, ticker="A", **options)["own"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        "\ufeff" + CLEAN.upper(),
        CLEAN.lower(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("close", "Close (USD)").replace("NA", "ＮＡ"),  # noqa: RUF001
        'Prices, daily\nDate:,"1 March,\n2024"\n\n' + CLEAN + "Downloaded from my broker\n",
        "#exported\n" + CLEAN + "# checked, twice\n#end\n",
        CLEAN + CLEAN.split("\n", 1)[1],
    ],
)
def test_a_saved_file_gives_the_clean_files_result(saved, text):
    clean = read_prices(saved(CLEAN))
    assert clean.iloc[1].tolist()[1:] == ["NA", 1226, 1240.5, 1210.125, 1215.5, 1215.5, 2_320_000]
    assert read_prices(saved(text)).equals(clean)


@given(st.permutations(range(7)), st.sampled_from(",;\t|"), st.booleans())
def test_columns_are_found_by_name(tmp_path_factory, order, separator, newest_first):
    header, *rows = csv.reader(io.StringIO(CLEAN))
    rows = [header, *(rows[::-1] if newest_first else rows)]
    path = tmp_path_factory.mktemp("order") / "file.csv"
    path.write_text("\n".join(separator.join(row[n] for n in order) for row in rows))
    assert read_prices(path)[["open", "close"]].to_numpy().tolist() == [
        [1200.5, 1225.75],
        [1226, 1215.5],
    ]


@pytest.mark.parametrize("name", ["Adj Close**", "Close (Adj.)", "close_adjusted", "adjcp"])
def test_an_adjusted_close_is_not_passed_over(saved, name):
    bars = read_prices(saved(CLEAN.replace("volume", name)))
    assert bars["adj_close"].tolist() == [1500, 2_320_000]


@pytest.mark.parametrize("cell", ["A,B", "A; B", "A|B", "['A', 'B']"])
def test_lists_of_tickers(cell):
    news = read_news(pd.DataFrame({"date": "2024-01-12", "tickers": [cell], "title": "Up"}))
    assert news["ticker"].tolist() == ["A", "B"]


def test_a_cell_can_hold_lines_and_quotes(saved):
    long = "word " * 40_000
    text = f'date,title\n2024-01-11,"Up" 5"\n2024-01-12,"He said:\n""{long}"""\n'
    assert read_news(saved(text, "A.csv"))["headline"][1] == f'He said:\n"{long}"'


def test_unusual_names_can_be_mapped(saved):
    path = saved(CLEAN.replace("date", "Datum").replace("close", "Schluss"))
    with pytest.raises(InputError, match="--column date=NAME"):
        read_prices(path)
    mapped = read_prices(path, columns={"date": "Datum", "close": "schluss"})
    assert mapped["close"].tolist() == [1225.75, 1215.5]
    with pytest.raises(InputError, match="no 'Umsatz' column"):
        read_prices(saved(CLEAN), columns={"volume": "Umsatz"})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.50", "US$ 7", "+.5"], [1234.5, 7, 0.5]),
        (["1.234", "12,5"], [1234, 12.5]),
        (["1,234", "12.5"], [1234, 12.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["0,125", "1\u00a0234,5", "1'000"], [0.125, 1234.5, 1000]),
        (["12,34,567.5"], [1234567.5]),
        (["(0.5)", "0.5-", "\N{MINUS SIGN}0.5", "-$0.5"], [-0.5] * 4),
        (["2.32B", "1.5k", "12%", "1E-3"], [2.32e9, 1500, 0.12, 0.001]),
        ([1.234, "12,5"], [1.234, 12.5]),
        (["TRUE", "false"], [1, 0]),
        ([True, False], [1, 0]),
    ],
)
def test_numbers(cells, expected):
    assert numbers(*cells) == expected


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5), st.booleans())
def test_grouped_amounts_read_back(cents, european):
    marks = str.maketrans(",.", ".,") if european else {}
    assert numbers(*(f"{n / 100:,.2f}".translate(marks) for n in cents)) == [n / 100 for n in cents]


def test_a_mark_that_could_mean_either_is_not_guessed(saved):
    with pytest.raises(InputError, match=r"row 1: own '1,234' may hold a decimal mark"):
        numbers("1,234", "5")
    assert numbers("1,234", "5", decimal="comma") == [1.234, 5]
    assert numbers("1,234", "5", decimal="point") == [1234, 5]
    with pytest.raises(InputError, match="--decimal"):
        read_prices(saved("date;open;high;low;close\n2024-01-12;1.200;1.230;1.190;1.225", "A.csv"))
    with pytest.raises(InputError, match="is not a number"):
        numbers("1,5", "2.5")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-15T14:30:00Z",
        "2024-01-15 09:30:00-05:00",
        "2024-01-15T20:00:00.250+0530",
        "2024-01-15T09:30-05",
        "2024-01-15 14:30:00 UTC",
        "2024/01/15 09:30 EST",
        "Mon, 15 Jan 2024 09:30:00 -0500",
        "January 15th, 2024 at 9:30 am ET",
        "15-Jan-24 2:30 PM GMT",
        "Jan. 15, 2024 2:30 p.m. GMT",
        "1/15/2024 12:30 AM -14:00",
        "15.01.2024 15:30 GMT+1",
        "20240115T143000Z",
        1705329000,
        1705329000.5,
        "1705329000000",
        pd.Timestamp("2024-01-15 23:30", tz="Asia/Tokyo"),
    ],
)
def test_moments(cell):
    assert published(cell) == ["2024-01-15 14:30"]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-07-15", "07/15/2024", "15 July 2024", "2024年7月15日", "2024-07-15 00:00:00"),
        *(20240715, 45488, 1721001600000, pd.Timestamp("2024-07-15")),
    ],
)
def test_a_date_alone_is_known_when_the_day_ends(cell):
    assert published(cell) == ["2024-07-16 04:00"]
    assert published(cell, timezone="UTC") == ["2024-07-16 04:00"]


@pytest.mark.parametrize(
    ("zone", "names"),
    [
        ("America/New_York", "EST EDT"),
        ("America/New_York", "ET ET"),
        ("America/Chicago", "-0600 CDT"),
        ("America/Denver", "MST MDT"),
        ("America/Los_Angeles", "PST PDT"),
        ("Europe/Berlin", "CET CEST"),
        ("Asia/Tokyo", "JST JST"),
        ("Asia/Hong_Kong", "HKT HKT"),
    ],
)
def test_a_zones_name_in_winter_and_summer(zone, names):
    times = ["2024-01-15 09:30", "2024-07-15 09:30"]
    expected = pd.DatetimeIndex(times, tz=zone).tz_convert("UTC").strftime("%Y-%m-%d %H:%M")
    assert published(*map("{} {}".format, times, names.split())) == expected.tolist()


@pytest.mark.parametrize("cell", ["2024-01-16T09:25:01.5-05:00", "1/16/2024 9:25:01.5 AM ET"])
def test_a_moment_just_after_a_decision_keeps_its_seconds(cell):
    news = read_news(pd.DataFrame({"published_at": [cell], "headline": "x"}), ticker="A")
    assert news["published_at"][0] == pd.Timestamp("2024-01-16 14:25:01.5Z")


def test_years_of_two_digits():
    assert published("1/31/60", "1/31/59") == ["1960-02-01 05:00", "2059-02-01 05:00"]
    days = [published("10/11/12", date_order=order)[0][:10] for order in ("dmy", "mdy", "ymd")]
    assert days == ["2012-11-11", "2012-10-12", "2010-11-13"]


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (read_news, "published_at"),
        (read_news, "timestamp"),
        (read_features, "available_at"),
        (read_features, "published"),
        (read_features, "datetime"),
    ],
)
def test_the_moment_of_becoming_known_wins_over_a_date_beside_it(read, name):
    cells = {"date": "2024-01-12", name: "2024-01-31T15:00Z", "title": "x", "own": 1}
    rows = read(pd.DataFrame([cells]), ticker="A")
    assert rows.select_dtypes("datetimetz").iloc[0, 0] == pd.Timestamp("2024-01-31 15:00Z")


def test_the_close_wins_over_its_looser_names_unless_one_is_mapped():
    prices = {"price": 5, "last": 4, "open": 2, "high": 9, "low": 1, "close": 3}
    frame = pd.DataFrame([{"date": "2024-01-12", "ticker": "A", **prices}])
    assert read_prices(frame)["close"][0] == 3
    mapped = read_prices(frame, columns={"open": "close"})
    assert mapped[["open", "close"]].iloc[0].tolist() == [3, 4]


def test_dates_among_times_and_other_exchanges():
    assert published("2024-07-15", "2024-07-15T01:00Z") == ["2024-07-16 04:00", "2024-07-15 01:00"]
    assert published("2024-07-15 00:00:00-04:00", column="Date") == ["2024-07-16 04:00"]
    assert published("2024-07-15", exchange="XTKS") == ["2024-07-15 15:00"]


@pytest.mark.parametrize("spell", [pd.Timestamp, str, lambda cell: cell.replace("-", "/")])
def test_midnights_without_a_zone_are_dates_even_among_times(spell):
    cells = map(spell, ["2024-07-15 00:00:00", "2024-07-15 09:30:00"])
    assert published(*cells, timezone="UTC") == ["2024-07-16 04:00", "2024-07-15 09:30"]


@pytest.mark.parametrize("column", ["Date", "datetime", "time", "published_at"])
@pytest.mark.parametrize("zone", [" UTC", "Z", "-04:00", ""])
def test_each_midnight_is_a_date_however_few_they_are(column, zone):
    hours = [f"2024-07-15 {hour:02}:00:00{zone}" for hour in (0, *range(6, 19))]
    known = published(*hours, column=column, timezone="UTC")
    assert known[0] == "2024-07-16 04:00"
    assert all(moment.startswith("2024-07-15") for moment in known[1:])


def test_a_date_ends_no_sooner_than_in_its_own_zone():
    assert published("2024-07-15 00:00-07:00") == ["2024-07-16 07:00"]
    assert published("2024-07-15", column="Date (ET)", exchange="XTKS") == ["2024-07-16 04:00"]


def test_primos_own_features_stay_exact_at_midnight():
    moments = pd.to_datetime(["2024-07-15 00:00Z", "2024-07-16 04:00Z"])
    own = pd.DataFrame({"ticker": "A", "available_at": moments, "sentiment": 1, "articles": 1})
    assert list(read_features(own)["available_at"]) == list(moments)


@pytest.mark.parametrize("exchange", ["XNYS", "24/7", "XTKS"])
def test_news_reads_back_unchanged(exchange):
    dated = pd.DataFrame(
        {"date": ["2024-07-15", "2024-07-15 20:00 ET"], "ticker": "A", "title": "Up"}
    )
    once = read_news(dated, exchange=exchange)
    assert read_news(once, exchange=exchange).equals(once)


@pytest.mark.parametrize("column", ["Date", "timestamp", "datetime", "time"])
@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2024-07-15 00:00-04:00", {}),
        ("2024-07-15 00:00Z", {}),
        ("2024-07-15 04:00Z", {}),
        (1721016000, {}),
        ("2024-07-14 15:00Z", {"timezone": "Asia/Tokyo"}),
    ],
)
def test_the_dates_of_daily_bars_stay_dates_in_any_zone(column, cell, options):
    assert published(cell, column=column, **options) == ["2024-07-16 04:00"]


def test_the_end_of_a_day_is_not_put_off_again_when_it_is_read_back():
    assert published("2024-07-16 04:00Z") == ["2024-07-16 04:00"]


def test_a_day_ends_in_the_named_zone_if_that_is_later():
    assert published("2024-07-15", timezone="America/Los_Angeles") == ["2024-07-16 07:00"]


@pytest.mark.parametrize("options", [{}, {"timezone": "Asia/Tokyo"}])
@pytest.mark.parametrize(
    ("column", "time"), [("Time (UTC)", "14:30"), ("published_utc", "14:30"), ("Date [ET]", "9:30")]
)
def test_a_zone_in_the_columns_name_counts(column, time, options):
    assert published(f"2024-01-15 {time}", column=column, **options) == ["2024-01-15 14:30"]


@pytest.mark.parametrize("day", ["2024-01-15", "2024-01-15 00:00:00", "1/15/2024 0:00"])
def test_a_time_in_its_own_column_counts(day):
    frame = pd.DataFrame({"Date": [day], "Time": ["9:30"], "Title": ["x"]})
    news = read_news(frame, ticker="A", timezone="America/New_York")
    assert news["published_at"][0] == pd.Timestamp("2024-01-15 14:30Z")


def test_a_change_of_the_clocks_gets_the_later_reading():
    moments = published("2024-11-03 01:30", "2024-03-10 02:30", timezone="America/New_York")
    assert moments == ["2024-11-03 06:30", "2024-03-10 07:30"]


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match=r"row 2: .*'01/02/2024' .* cannot be told apart"):
        published("01/01/2024", "01/02/2024")
    assert published("01/02/2024", date_order="dmy") == ["2024-02-02 05:00"]
    assert published("01/02/2024", date_order="mdy") == ["2024-01-03 05:00"]
    assert published("01/02/2024", "13/02/2024")[0] == "2024-02-02 05:00"
    with pytest.raises(InputError, match="is not a date in the order"):
        published("13/02/2024", "02/13/2024")
    with pytest.raises(InputError, match="may be swapped"):
        published("2024-12-01", "15/01/2024")


def test_daily_bars_stamped_at_the_close_stay_daily_over_an_early_one():
    closes = pd.DatetimeIndex(["2024-07-02 16:00", "2024-07-03 13:00"])
    frame = pd.DataFrame({"open": 2, "high": 3, "low": 1, "close": 2}, closes)
    assert read_prices(frame, ticker="A")["date"].dt.day.tolist() == [2, 3]


def test_daily_bars_stamped_in_another_zone_keep_their_markets_date():
    def dates(zone, time="00:00", **options):
        local = pd.DatetimeIndex([f"2024-01-15 {time}", f"2024-01-16 {time}"], tz=zone)
        frame = pd.DataFrame({"open": 2, "high": 3, "low": 1, "close": 2}, local.tz_convert("UTC"))
        return read_prices(frame, ticker="A", **options)["date"].dt.day.tolist()

    assert dates("America/New_York") == [15, 16]
    assert dates("Asia/Tokyo", timezone="Asia/Tokyo") == [15, 16]
    assert dates("Asia/Tokyo", timezone="America/New_York", exchange="XTKS") == [15, 16]
    assert dates("America/New_York", "16:00", timezone="America/New_York") == [15, 16]
    with pytest.raises(InputError, match="depends on the market's zone"):
        dates("Asia/Tokyo")


@pytest.mark.parametrize(
    ("name", "ticker"),
    [
        ("NA.csv", "NA"),
        ("BRK.B.csv", "BRK.B"),
        ("^DJI.csv", "^DJI"),
        ("crm_data.CSV", "CRM"),
        ("D_data.csv", "D"),
        ("7203.T.csv", "7203.T"),
        ("AAPL Historical Data (1).csv", "AAPL"),
        ("NASDAQ_DLY_AAPL, 1D_4f2a1.csv", "AAPL"),
        ("CME_MINI_ES1!, 60.csv", "ES1!"),
        ("EURUSD_H1_202401020000_202412310000.csv", "EURUSD"),
        ("XAUUSD1440.csv", "XAUUSD"),
        ("EUR_USD_D.csv", "EUR_USD"),
        ("prices.csv", None),
        ("HistoricalData_1680.csv", None),
        ("AAPL_MSFT.csv", None),
    ],
)
def test_the_ticker_in_a_files_name(saved, name, ticker):
    path = saved("date,open,high,low,close\n2024-01-12,2,3,1,2\n", name)
    assert read_prices(path, ticker="own")["ticker"].tolist() == ["OWN"]
    if ticker is None:
        with pytest.raises(InputError, match="--ticker"):
            read_prices(path)
    else:
        assert read_prices(path)["ticker"].tolist() == [ticker]


@pytest.mark.parametrize("spelling", ["%b %d, %Y", "%b %d, %Y %H:%M UTC"])
def test_spelled_dates_read_in_a_file_of_several_megabytes(tmp_path, spelling):
    days = pd.date_range("2010-01-01 15:00", periods=3_000, tz="UTC")
    news = pd.DataFrame({"date": days.strftime(spelling), "ticker": "A", "headline": "x" * 2_000})
    news.to_csv(tmp_path / "news.csv", index=False)
    news.to_json(tmp_path / "news.jsonl", orient="records", lines=True)
    for name in ("news.csv", "news.jsonl"):
        lateness = read_news(tmp_path / name)["published_at"] - days
        assert lateness.between(
            pd.Timedelta(0), pd.Timedelta(hours=14 * ("%H" not in spelling))
        ).all()
