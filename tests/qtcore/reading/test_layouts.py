"""Every vendor's layout. The files in layouts/ all describe the same invented company."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from qtcore import FEATURES, InputError, read_features, read_news, read_prices
from qtcore.reading import ImpossibleBars

LAYOUTS = Path(__file__).parent / "layouts"
BAR = ["open", "high", "low", "close", "volume"]
BARS = [[1200.5, 1230.25, 1190, 1225.75, 1_500_000], [1226, 1240.5, 1210.125, 1215.5, 2_320_000]]
ADJUSTED, CLOSES = [1103.175, 1093.95], [1225.75, 1215.5]


def utc(*times):
    return [pd.Timestamp(time, tz="UTC") for time in times]


@pytest.mark.parametrize(
    ("name", "adj_close"),
    [
        ("yahoo-old_ACME.csv", ADJUSTED),
        ("yahoo-page_ACME.tsv", ADJUSTED),
        ("daily_adjusted_ACME.csv", ADJUSTED),
        ("yfinance-history_ACME.csv", CLOSES),
        ("yfinance-three-header.csv", CLOSES),
        ("nasdaq_ACME.csv", CLOSES),
        ("investing_ACME.csv", CLOSES),
        ("acme_us_d.csv", CLOSES),
        ("stooq-bulk.txt", CLOSES),
        ("finrl-long.csv", CLOSES),
    ],
)
def test_daily_layouts_plain_and_gzipped(name, adj_close, tmp_path):
    bars = read_prices(LAYOUTS / name)
    assert " ".join(bars.columns[:8]) == "date ticker open high low close adj_close volume"
    assert bars["date"].dtype == "datetime64[ns]"
    assert bars["date"].astype(str).tolist() == ["2024-01-12", "2024-01-16"]
    assert bars["ticker"].tolist() == ["ACME", "ACME"]
    assert bars[BAR].to_numpy().tolist() == BARS
    assert bars["adj_close"].tolist() == adj_close
    packed = tmp_path / f"{name}.gz"
    packed.write_bytes(gzip.compress((LAYOUTS / name).read_bytes()))
    assert read_prices(packed).equals(bars)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("kind", ["frame", "csv", "xlsx", "parquet"])
def test_a_wide_table_gives_each_ticker_the_days_it_traded(kind, swapped, tmp_path):
    source = pd.read_csv(LAYOUTS / "yfinance-by-ticker.csv", header=[0, 1], index_col=0)
    source.index = pd.DatetimeIndex(source.index)
    if swapped:
        source = source.swaplevel(axis=1).sort_index(axis=1)
    if kind != "frame":
        path = tmp_path / f"wide.{kind}"
        getattr(source, f"to_{kind.replace('xlsx', 'excel')}")(path)
        source = path
    bars = read_prices(source)
    assert bars["ticker"].tolist() == ["ACME", "ACME", "LOW"]
    assert bars[BAR].to_numpy().tolist() == [*BARS, [20, 22, 19, 21, 300]]


def test_a_wide_table_with_an_empty_last_column(tmp_path):
    original = LAYOUTS / "yfinance-by-ticker.csv"
    (tmp_path / "wide.csv").write_text(original.read_text().replace("\n", ",\n"))
    assert read_prices(tmp_path).equals(read_prices(original))


def test_intraday_bars_need_a_zone_unless_the_file_names_one():
    with pytest.raises(InputError, match=r"intraday_5min_ACME.csv, row 2: .* no time zone"):
        read_prices(LAYOUTS / "intraday_5min_ACME.csv")
    bars = read_prices(LAYOUTS / "intraday_5min_ACME.csv", timezone="America/New_York")
    assert bars["timestamp"].tolist() == utc("2024-01-12 14:30", "2024-01-12 14:35")
    assert bars[BAR].to_numpy().tolist() == BARS
    assert read_prices(LAYOUTS / "alphavantage-5min.json", timezone="Asia/Tokyo").equals(bars)


def test_finrls_table_is_both_prices_and_features():
    frame = pd.read_csv(LAYOUTS / "finrl-long.csv")
    assert read_prices(frame)[BAR].to_numpy().tolist() == BARS
    features = read_features(frame)
    assert list(features) == ["ticker", "available_at", "macd", "rsi_30"]
    assert features["available_at"].tolist() == utc("2024-01-13 05:00", "2024-01-17 05:00")


def test_columns_named_by_position_are_refused():
    frame = pd.read_csv(LAYOUTS / "finrl-long.csv").rename(columns={"low": "high", "high": "low"})
    with pytest.raises(ImpossibleBars, match=r"row 1: high .* below the low.* mislabelled"):
        read_prices(frame)


def test_finnhubs_early_outlets_get_the_later_reading():
    news = read_news(LAYOUTS / "finnhub.json")
    assert news["source"].tolist() == ["Yahoo", "CNBC", "Benzinga"]
    expected = utc("2024-01-15 14:30", "2024-01-15 19:30", "2024-01-16 03:30")
    assert news["published_at"].tolist() == expected
    assert read_news(news).equals(news)


@pytest.mark.parametrize(
    ("outlets", "time"),
    [
        (["SeekingAlpha", "CNBC", "MarketWatch"], "2024-07-15 13:00"),
        (["InvestorPlace", "Benzinga", "TalkMarkets", "Seeking Alpha"], "2024-07-15 22:00"),
    ],
)
def test_each_early_outlet_in_summer(outlets, time):
    article = {"datetime": int(utc("2024-07-15 09:00")[0].timestamp()), "headline": "x"}
    news = read_news(pd.DataFrame(article | {"related": "A", "source": outlets}))
    assert news["published_at"].tolist() == utc(time) * len(outlets)


def test_finnhubs_saved_press_releases_are_in_new_york_time(tmp_path):
    release = {"symbol": "A", "datetime": "2024-01-15 09:30:00", "headline": "Results"}
    reply = {"symbol": "A", "majorDevelopment": [release | {"description": "Up.", "url": ""}]}
    (tmp_path / "releases.json").write_text(json.dumps(reply))
    [article] = read_news(tmp_path).to_numpy().tolist()
    assert article == [*utc("2024-01-15 14:30"), "A", "Results", "Up.", "Press release"]


@pytest.mark.parametrize("name", ["stocknewsapi.csv", "alphavantage-news.json"])
def test_an_article_goes_to_each_ticker_it_lists(name):
    news = read_news(LAYOUTS / name, timezone="America/New_York")
    text = ["Acme buys from Zenith", "Terms are private, both said.", "Wire"]
    moment = pd.Timestamp("2024-01-15 14:30Z")
    assert news.to_numpy().tolist() == [[moment, "ACME", *text], [moment, "ZEN", *text]]
    assert read_news(LAYOUTS / name, ticker="zen", timezone="UTC")["ticker"].tolist() == ["ZEN"]


def test_primogpts_inputs_mix_three_clocks():
    with pytest.raises(InputError, match=r"row 3: .* no time zone.*Europe/Berlin"):
        read_news(LAYOUTS / "primogpt-inputs_ACME.csv")
    news = read_news(LAYOUTS / "primogpt-inputs_ACME.csv", timezone="Europe/Berlin")
    assert news["source"].tolist() == ["Press release", "Yahoo", "CNBC"]
    assert news["summary"].tolist() == ["Results.", "Sales rose.", ""]
    expected = utc("2024-01-15 13:00", "2024-01-15 14:30", "2024-01-15 19:30")
    assert news["published_at"].tolist() == expected


def test_primogpts_features_leave_their_return_behind():
    features = read_features(LAYOUTS / "ACME_data.csv")
    assert list(features) == ["ticker", "available_at", *FEATURES]
    assert features.iloc[0].tolist() == ["ACME", *utc("2024-01-13 05:00"), 2, 1, 3, 0, -2, 1, -1]


def test_a_workbook_can_hold_a_ticker_on_each_sheet(tmp_path):
    bars = pd.read_csv(LAYOUTS / "acme_us_d.csv", parse_dates=["Date"])
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["from my broker"]}).to_excel(book, sheet_name="About")
        bars.to_excel(book, sheet_name="ACME", index=False, startrow=2, startcol=1)
        bars.to_excel(book, sheet_name="BRK.B", index=False)
    read = read_prices(tmp_path / "book.xlsx")
    assert read["ticker"].tolist() == ["ACME", "BRK.B"] * 2
    assert read[BAR].to_numpy().tolist()[::2] == BARS


@pytest.mark.parametrize("orient", ["records", "columns", "table", "index"])
def test_json_as_pandas_writes_it(orient, tmp_path):
    bars = read_prices(LAYOUTS / "acme_us_d.csv")
    written = bars.set_index("date") if orient == "index" else bars
    written.to_json(tmp_path / "bars.json", orient=orient, date_format="iso")
    assert read_prices(tmp_path / "bars.json").equals(bars)


@pytest.mark.parametrize(
    ("name", "options", "rows", "close_column"),
    [
        ("yahoo-old_AAPL.csv", {}, 60, "Close"),
        ("yfinance-history-tz_AAPL.csv", {}, 60, "Close"),
        ("stooq_AAPL.csv", {}, 60, "Close"),
        ("nasdaq_AAPL.csv", {}, 60, "Close/Last"),
        ("investing-monthly_DJI.csv", {"date_order": "mdy"}, 60, "Price"),
        ("alphavantage-daily-adjusted_IBM.csv", {}, 60, "close"),
        ("alphavantage-5min_MSFT.csv", {"timezone": "US/Eastern"}, 30, "close"),
    ],
)
def test_real_saved_prices_match_pandas(real_data, name, options, rows, close_column):
    path = real_data / "as-saved" / name
    bars, raw = read_prices(path, **options), pd.read_csv(path, dtype=str)
    raw.index = pd.to_datetime(raw.iloc[:, 0].str[:19])
    raw = raw.sort_index().rename(columns={close_column: "close"}).rename(columns=str.lower)
    assert len(bars) == rows
    assert set(bars["ticker"]) == {path.stem.split("_")[1]}
    times = bars["date"] if "date" in bars else bars["timestamp"].dt.tz_convert("US/Eastern")
    assert times.dt.tz_localize(None).tolist() == raw.index.tolist()
    for field in BAR[:4]:
        assert bars[field].tolist() == [
            float(cell.strip("$").replace(",", "")) for cell in raw[field]
        ]


def test_real_saved_tables_with_other_shapes(real_data):
    saved = real_data / "as-saved"
    for name, level in [("yfinance-multi-ticker.csv", 1), ("yfinance-three-header_AAPL.csv", 0)]:
        raw = pd.read_csv(saved / name, header=[0, 1], index_col=0)
        bars = read_prices(saved / name)
        for field in BAR:
            expected = raw.xs(field.title(), axis=1, level=level).sort_index(axis=1)
            assert bars[field].tolist() == expected.to_numpy().ravel().tolist()
    series = json.loads((saved / "alphavantage-60min_AAPL.json").read_bytes())[
        "Time Series (60min)"
    ]
    bars = read_prices(saved / "alphavantage-60min_AAPL.json").set_index("timestamp")
    expected = {
        pd.Timestamp(time, tz="US/Eastern"): float(bar["4. close"]) for time, bar in series.items()
    }
    assert bars["close"].to_dict() == expected
    with pytest.raises(ImpossibleBars, match="mislabelled"):
        read_prices(saved / "finrl-long-mislabelled-ohlc.csv")


def test_real_saved_news(real_data):
    saved = real_data / "as-saved"
    inputs = read_news(saved / "primogpt-inputs_CRM.csv", timezone="Europe/Berlin")
    inputs["headline"] = inputs["headline"].str.strip()
    corrected = read_news(real_data / "news/CRM.jsonl")
    matched = corrected.merge(inputs.drop(columns="summary").drop_duplicates())
    assert len(matched) == len(corrected) - 2  # Two bear midnight in Berlin, and count as dates.

    raw = pd.read_csv(saved / "stocknewsapi_AAPL.csv")
    news = read_news(saved / "stocknewsapi_AAPL.csv", ticker="AAPL")
    assert news["published_at"].tolist() == sorted(pd.to_datetime(raw["date"], utc=True))

    raw = pd.DataFrame(json.loads((saved / "finnhub-company-news_AAPL.json").read_bytes()))
    news = read_news(saved / "finnhub-company-news_AAPL.json")
    for outlet, hours in {"Yahoo": 0, "CNBC": 4, "Benzinga": 13}.items():
        stamps = raw.loc[raw["source"] == outlet, "datetime"]
        stamps += 3600 * (hours + 28 * (stamps % 86_400 == 0))  # A date ends in New York.
        published = news.loc[news["source"] == outlet, "published_at"]
        assert [round(moment.timestamp()) for moment in published] == sorted(stamps)


def test_real_folders(real_data):
    assert read_prices(real_data / "prices")["ticker"].nunique() == 26
    assert read_prices(real_data / "prices-with-raw-close")["ticker"].nunique() == 11
    assert read_prices(real_data / "intraday")["timestamp"][0] == pd.Timestamp("2018-02-01 09:00Z")
    assert len(read_news(real_data / "news")) == 49_986
    assert read_features(real_data / "primogpt").shape == (2 * 727, 9)


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, cells in sheets.items():
            pd.DataFrame(cells).to_excel(book, sheet_name=name, index=False)
    return path


def test_a_sheet_with_only_the_needed_columns_is_not_lost(tmp_path):
    least = {"date": ["2024-01-12"], "title": "Up"}
    path = workbook(tmp_path / "book.xlsx", A=least | {"summary": "s", "source": "w"}, B=least)
    assert read_news(path)["ticker"].tolist() == ["A", "B"]


def test_sheets_named_after_years_take_the_files_ticker(tmp_path):
    years = {year: {"date": [f"{year}-01-12"], "title": "Up"} for year in ("2023", "2024")}
    assert read_news(workbook(tmp_path / "ACME.xlsx", **years))["ticker"].tolist() == ["ACME"] * 2


def test_a_workbooks_numbers_are_text_as_it_shows_them(tmp_path):
    cells = {"date": "2024-01-12", "code": [7203, 6758], "title": [2024, "Up 2.0"]}
    news = read_news(workbook(tmp_path / "book.xlsx", Sheet1=cells))
    assert news[["ticker", "headline"]].to_numpy().tolist() == [
        ["6758", "Up 2.0"],
        ["7203", "2024"],
    ]


def test_every_list_in_a_json_object_is_read(tmp_path):
    def read(**members):
        (tmp_path / "news.json").write_text(json.dumps(members))
        return read_news(tmp_path)[["ticker", "headline"]].to_numpy().tolist()

    up, down = ([{"date": "2024-01-12", "title": title}] for title in ("Up", "Down"))
    assert read(A=up, B=down, C=[]) == [["A", "Up"], ["B", "Down"]]
    assert read(symbol="A", links=[{"url": "x"}], news=up, releases=down) == [
        ["A", "Down"],
        ["A", "Up"],
    ]


def test_an_outlet_given_as_an_object_is_its_name(tmp_path):
    article = {"publishedAt": "2024-01-12T09:00Z", "title": "Up", "source": {"name": "Wire"}}
    (tmp_path / "A.json").write_text(json.dumps({"status": "ok", "articles": [article]}))
    assert read_news(tmp_path)["source"].tolist() == ["Wire"]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_joined_vendors_keep_their_text_under_either_name(tmp_path, suffix):
    records = [
        {"date": "2024-01-12", "headline": "Up", "summary": "Far", "source": "Wire"},
        {"date": "2024-01-16", "title": "Down", "description": "A bit", "publisher": "Daily"},
    ]
    text = "\n".join(map(json.dumps, records))
    path = tmp_path / f"A{suffix}"
    path.write_text(text if suffix == ".jsonl" else pd.DataFrame(records).to_csv(index=False))
    assert read_news(path)[["headline", "summary", "source"]].to_numpy().tolist() == [
        ["Up", "Far", "Wire"],
        ["Down", "A bit", "Daily"],
    ]
