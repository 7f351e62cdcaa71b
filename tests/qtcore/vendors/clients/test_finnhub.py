import pandas as pd
import pytest

from qtcore import InputError, read_news
from qtcore.vendors import VendorError, fetch_news

SPRING = {"start": "2024-03-01", "end": "2024-05-31"}
PROFILE = {"name": "Acme Inc", "finnhubIndustry": "Tools", "marketCapitalization": 5}
RELEASE = {"symbol": "ACME", "datetime": "2024-04-02 08:00:00", "headline": "Results"}


def finnhub(every="5h", cap=250, zone="UTC", outlet="Yahoo", end="2024-07-01"):
    """A Finnhub that knows ACME alone, and silently keeps the newest articles up to its cap."""
    times = pd.date_range("2024-01-01 00:00:07", end + " 00:00:07", freq=every, tz="UTC")[::-1]
    dated = list(
        zip(times.tz_convert(zone).strftime("%F"), times.as_unit("s").asi8.tolist(), strict=True)
    )

    def answer(request):
        if request["path"] == "/stock/profile2":
            return PROFILE if request["symbol"] == "ACME" else {}
        if request["path"] == "/press-releases":
            within = request["from"] <= RELEASE["datetime"][:10] <= request["to"]
            return {"majorDevelopment": [RELEASE | {"description": "Up.", "url": ""}] * within}
        return [
            {
                "datetime": stamp,
                "headline": str(stamp),
                "summary": "",
                "source": outlet,
                "related": "",
            }
            for day, stamp in dated
            if request["from"] <= day <= request["to"] and request["symbol"] == "ACME"
        ][:cap]

    answer.between = lambda first, last: sorted(
        stamp for day, stamp in dated if first <= day <= last
    )
    return answer


def stamps(news):
    return [moment.timestamp() for moment in news["published_at"]]


def spans(vendor):
    return [(request["from"], request["to"]) for request in vendor.requests if "from" in request]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
@pytest.mark.parametrize("cap", [60, 249])
def test_capped_replies_lose_no_article(vendor, tmp_path, cap, zone):
    vendor.answer = finnhub("47min", cap, zone)
    news = fetch_news(["ACME"], tmp_path, **SPRING)
    assert stamps(news) == vendor.answer.between(*SPRING.values())
    assert pd.Series([request["at"] for request in vendor.requests]).diff().min() >= 1
    assert all(request["token"] == vendor.key for request in vendor.requests)


def test_a_day_that_cannot_be_split_is_named(vendor, tmp_path, capsys):
    vendor.answer = finnhub("5min", end="2024-01-03")
    fetch_news(["ACME"], tmp_path, start="2024-01-02", end="2024-01-02")
    assert "2024-01-02 may be incomplete" in capsys.readouterr().err


@pytest.mark.parametrize(("outlet", "hours"), [("Yahoo", 0), ("MarketWatch", 4), ("Benzinga", 13)])
def test_early_outlets_are_corrected_exactly_once(vendor, tmp_path, outlet, hours):
    vendor.answer = finnhub(outlet=outlet)
    fetch_news(["ACME"], tmp_path, start="2024-04-01", end="2024-04-10")
    news = fetch_news(["ACME"], tmp_path, start="2024-04-01", end="2024-04-20")
    assert stamps(news) == [int(stamp) + hours * 3600 for stamp in news["headline"]]


@pytest.mark.parametrize("deleted", [slice(3), slice(50, 51), slice(100, None)])
@pytest.mark.parametrize("end", ["2024-05-31", "2024-06-20"])
def test_articles_deleted_from_the_file_are_fetched_again(vendor, tmp_path, deleted, end):
    vendor.answer = finnhub()
    fetch_news(["ACME"], tmp_path, **SPRING)
    lines = (tmp_path / "ACME.jsonl").read_text().splitlines(keepends=True)
    del lines[deleted]
    (tmp_path / "ACME.jsonl").write_text("".join(lines))
    news = fetch_news(["ACME"], tmp_path, start="2024-03-01", end=end)
    assert stamps(news) == vendor.answer.between("2024-03-01", end)


def test_only_uncovered_and_recent_days_are_asked_for(vendor, tmp_path):
    vendor.answer = finnhub("20h")
    fetch_news(["ACME"], tmp_path, **SPRING)
    vendor.requests.clear()
    fetch_news(["ACME"], tmp_path, **SPRING)
    assert not vendor.requests
    fetch_news(["ACME"], tmp_path, start="2024-02-20")
    news = fetch_news(["ACME"], tmp_path, start="2024-02-20")
    assert spans(vendor) == [
        ("2024-02-20", "2024-02-29"),
        ("2024-06-01", "2024-06-30"),
        ("2024-07-01", "2024-07-01"),
        ("2024-06-29", "2024-07-01"),
    ]
    assert stamps(news) == vendor.answer.between("2024-02-20", "2024-07-01")


@pytest.mark.parametrize("had_may", [False, True])
def test_an_interrupted_fetch_resumes_and_shows_no_partial_file(vendor, tmp_path, had_may):
    vendor.answer = finnhub("20h")
    if had_may:
        fetch_news(["ACME"], tmp_path, start="2024-05-01", end="2024-05-31")
    before = [path.read_text() for path in tmp_path.glob("*.jsonl")]
    vendor.mishaps = [None] + ["drop"] * 5
    with pytest.raises(VendorError, match="connection to Finnhub failed"):
        fetch_news(["ACME"], tmp_path, **SPRING)
    assert [path.read_text() for path in tmp_path.glob("*.jsonl")] == before

    vendor.requests.clear()
    assert stamps(fetch_news(["ACME"], tmp_path, **SPRING)) == vendor.answer.between(
        *SPRING.values()
    )
    assert spans(vendor)[0][0] == "2024-03-31"


def free_plan(vendor, paid):
    def answer(request):
        horizon = str((vendor.now - pd.Timedelta(days=365)).date())
        return paid(request | {"from": max(request.get("from", ""), horizon)})

    return answer


@pytest.mark.parametrize("case", ["fresh", "released", "stale"])
def test_days_beyond_a_free_plan_are_fetched_once_it_is_paid(
    vendor, as_released, tmp_path, capsys, case
):
    paid = vendor.answer = finnhub("20h")
    if case == "stale":
        fetch_news(["ACME"], tmp_path, start="2024-03-01", end="2024-03-09")
    vendor.now = pd.Timestamp("2025-05-01", tz="America/New_York")
    vendor.answer = free_plan(vendor, paid)
    assert len(fetch_news(["ACME"], tmp_path, **SPRING)) < len(paid.between(*SPRING.values()))
    assert "to 2024-05-02, which is not counted as fetched" in capsys.readouterr().err
    if case == "released":
        as_released(tmp_path / "ACME.jsonl", **SPRING)

    vendor.answer = paid
    assert stamps(fetch_news(["ACME"], tmp_path, **SPRING)) == paid.between(*SPRING.values())
    vendor.requests.clear()
    fetch_news(["ACME"], tmp_path, **SPRING)
    assert not vendor.requests


def test_a_rate_limit_is_waited_out(vendor, tmp_path):
    vendor.answer, vendor.mishaps = finnhub(), [(429, b"Slow down", {"Retry-After": 45})]
    fetch_news(["ACME"], tmp_path, **SPRING)
    assert vendor.requests[1]["at"] == 45


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((429, {"error": "API limit reached."}), "rate limit"),
        ((401, {"error": "Invalid API key SECRETKEY123"}), "refused the key"),
        ((403, {"error": "No access with SECRETKEY123"}), "/company-news needs a paid plan"),
        ((401, {"error": "No access to this resource."}), "paid plan"),
        ({"error": "Wrong SECRETKEY123"}, "is an error: Wrong <key>"),
        ({"unexpected": 1}, "not a list"),
        ([], "has nothing"),
    ],
)
def test_a_failure_is_named_without_the_key_and_loses_nothing(
    vendor, primo, tmp_path, reply, cause
):
    vendor.answer = finnhub()
    before = fetch_news(["ACME"], tmp_path, **SPRING)
    vendor.answer = lambda request: reply
    result = primo("fetch", "news", "--tickers", "ACME", "--out", tmp_path, "--force")
    assert result.status == 2
    assert cause in result.err
    assert vendor.key not in result.err + result.out
    assert read_news(tmp_path).equals(before)


def test_a_mistyped_ticker_is_named(vendor, tmp_path):
    vendor.answer = finnhub()
    with pytest.raises(VendorError, match=r"ACMF: .*Check the ticker"):
        fetch_news(["ACMF", "ACME"], tmp_path, **SPRING)
    assert set(read_news(tmp_path)["ticker"]) == {"ACME"}


def test_press_releases_and_a_profile_without_todays_market_value(vendor, tmp_path):
    vendor.answer = finnhub()
    news = fetch_news(["ACME"], tmp_path, press_releases=True, **SPRING)
    releases = news[news["source"] == "Press release"].to_numpy().tolist()
    assert releases == [
        [pd.Timestamp("2024-04-02 12:00Z"), "ACME", "Results", "Up.", "Press release"]
    ]
    assert read_news(tmp_path).equals(news)
    profile = (tmp_path / "companies/ACME.csv").read_text()
    assert profile == "ticker,as_of,name,industry\nACME,2024-07-01,Acme Inc,Tools\n"


def test_press_releases_on_a_free_plan_do_not_cost_the_news(vendor, tmp_path):
    free = finnhub()
    vendor.answer = lambda request: (403, {}) if "press" in request["path"] else free(request)
    with pytest.raises(VendorError, match=r"ACME press releases: .*paid plan"):
        fetch_news(["ACME"], tmp_path, press_releases=True, **SPRING)
    assert stamps(read_news(tmp_path)) == free.between(*SPRING.values())


def test_odd_articles_do_not_block_a_ticker(vendor, tmp_path):
    cut_emoji = {
        "datetime": 1712000000,
        "headline": "Up \ud83d",
        "summary": None,
        "source": "Yahoo",
    }
    vendor.answer = lambda request: [cut_emoji, {"datetime": 0, "headline": "Undated"}]
    assert fetch_news(["ACME"], tmp_path, **SPRING)["headline"].tolist() == ["Up ?"]


def test_a_mistyped_address_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PRIMO_FINNHUB_URL", "http://127.0.0.1:port")
    with pytest.raises(InputError, match="PRIMO_FINNHUB_URL"):
        fetch_news(["ACME"], tmp_path)


def test_a_draft_that_starts_later_leaves_no_gap(vendor, tmp_path):
    vendor.answer = finnhub("23h")
    vendor.mishaps = [None, (401, {"error": "Invalid API key"})]
    with pytest.raises(VendorError, match="refused the key"):
        fetch_news(["ACME"], tmp_path, start="2024-04-01", end="2024-05-31")
    assert list(tmp_path.glob(".*draft*"))
    assert stamps(fetch_news(["ACME"], tmp_path, **SPRING)) == vendor.answer.between(
        *SPRING.values()
    )
