"""An account that updates its downloads, and scores the news itself."""

import io
from datetime import date

import pandas as pd
import pytest

import primogpt
from primolab import start_account, step_account
from primolab.paper import step
from qtcore import Clock, InputError, read_prices
from qtcore.vendors import VendorError
from support.accounts import as_known, backtested, query
from support.markets import write_study
from support.runs import ALONE, run_here, simulated_news
from support.tiny_llama import build_tiny_llama


@pytest.mark.slow
def test_scoring_each_mornings_articles_gives_the_backtest(tmp_path):
    study = write_study(tmp_path, f"[agent]\nalgorithm = 'forecast'\nrestraint = false\n{ALONE}")
    news = simulated_news(["SIM1", "SIM2"], "2023-01-03", "2024-03-13", every=2)
    # A ticker may be silent for longer than `decide` allows.
    news = news[
        (news["ticker"] == "SIM1") | ~news["published_at"].between("2023-12-15", "2024-01-08")
    ]
    prices, clock = read_prices(tmp_path / "prices.csv"), Clock()
    scorer = primogpt.Scorer(build_tiny_llama(tmp_path / "model"), soft=True)
    primogpt.write_features(
        primogpt.score(news, prices, scorer), tmp_path / "features.parquet", True
    )
    run_here(study, tmp_path / "run")
    start_account(tmp_path / "run", account := tmp_path / "account")
    values = []
    for day in clock.sessions("2024-01-02", "2024-01-12"):
        known = news[news["published_at"].between("2023-11-01", clock.decision_times([day])[0])]
        options = {"news": known, "model": tmp_path / "model", "session": day}
        values.append(step_account(account, as_known(prices, day), **options).value)
    assert values[1:] == pytest.approx(
        list(backtested(tmp_path / "run", "forecast"))[:8], abs=0.005
    )
    stored = query(account, "SELECT scored FROM decisions")["scored"]
    assert [len(pd.read_parquet(io.BytesIO(table))) for table in stored[1:]] == [4] * 8
    with pytest.raises(InputError, match="beyond the news"):
        step_account(account, prices, **options | {"session": "2024-02-01"})


def test_a_failed_download_is_noted_and_left_to_the_price_checks(rules, tmp_path, monkeypatch):
    asked = []

    def failing(path, end):
        asked.append((path.name, end))
        raise VendorError("Some downloads failed.\nOLD: no bars")

    monkeypatch.setattr(step, "update_downloads", failing)
    start_account(rules, tmp_path / "account", strategy="momentum")
    assert "OLD: no bars" in step_account(tmp_path / "account", session="2024-01-08").notes[0]
    step_account(tmp_path / "account", session="2024-01-09", fetch=False)
    assert asked == [("run.csv", date(2024, 1, 5))]
