import json
import shutil
from datetime import date

import pandas as pd
import pytest

import primogpt
from primogpt.inference.decoding import Decoder
from qtcore import FEATURES, InputError, read_features
from qtcore.storage.provenance import read_provenance
from support import newsroom
from support.tiny_llama import build_tiny_llama

PRICES = newsroom.prices(tickers=["ACME", "BETA"])


def summary(table):
    return table.provenance.summary


def test_the_command_writes_features_and_the_models_dates(primo, inputs, adapter, tmp_path):
    out = tmp_path / "features.csv"
    command = ["score", *inputs, "--model", adapter, "--out", out, "--start", "2024-01-03"]
    result = primo(*command)
    assert result.status == 0
    assert "Articles: 40 used" in result.out

    table = read_features(out)
    assert list(table) == ["ticker", "available_at", *FEATURES, "articles"]
    assert table["articles"].tolist() == [0] + [1] * 40
    assert not table.loc[0, FEATURES].any()
    [record] = read_provenance(out)
    assert (record.trained_from, record.trained_through) == (date(2023, 1, 3), date(2023, 1, 27))
    assert (record.knowledge_cutoff, record.tickers) == (date(2023, 12, 31), ["ACME"])
    assert record.validation["examples"] == 6

    assert primo(*command).status == 2
    assert "0 scored, 40 from the cache" in primo(*command, "--force").out


def test_the_commands_options_reach_the_selection(primo, inputs, tiny, tmp_path):
    (tmp_path / "facts.csv").write_text("ticker,as_of,name\nACME,2023-01-02,Acme\n")
    # Up to here, Toronto's sessions are New York's.
    newsroom.prices(end="2024-01-12").to_csv(tmp_path / "prices.csv", index=False)
    options = "--tickers acme --start 2024-01-05 --end 2024-01-09 --fill close --exchange XTSE"
    options += " --hours all --outlets Wire,paper --keep-duplicates"
    out, facts = tmp_path / "f.csv", ["--companies", tmp_path / "facts.csv"]
    command = ["score", *inputs, "--model", tiny, "--out", out, *facts, *options.split()]
    assert "Unknown time zone" in primo(*command, "--timezone", "Nowhere").err
    assert "is for a --server" in primo(*command, "--served-name", "m").err
    assert "Wrote 3 rows" in primo(*command).out
    assert read_provenance(out)[0].selection == {
        "exchange": "XTSE",
        "fill": "close",
        "hours": "all",
        "outlets": ["Wire", "paper"],
        "keep_duplicates": True,
        "companies": True,
        "anonymise": False,
    }


def test_a_slice_keeps_its_record_and_a_join_of_two_models_has_none(tiny, adapter, tmp_path):
    base, tuned = (primogpt.score(newsroom.news(3), PRICES, model) for model in (tiny, adapter))
    primogpt.write_features(tuned[tuned["articles"] > 0].assign(own=1), tmp_path / "f.csv")
    assert read_provenance(tmp_path / "f.csv") == [tuned.provenance]
    with pytest.raises(InputError, match="no record of its model"):
        primogpt.write_features(pd.concat([base, tuned]), tmp_path / "both.csv")


def test_a_new_day_of_news_costs_one_day(tiny):
    news = newsroom.news(11)
    first, second = (primogpt.score(news[:count], PRICES, tiny) for count in (10, 11))
    assert (summary(first)["prompts_scored"], summary(second)["prompts_scored"]) == (10, 1)
    assert second[:10].equals(first)


def test_the_cache_follows_the_weights_and_not_their_name(tiny, tmp_path):
    news, copy = newsroom.news(3), shutil.copytree(tiny, tmp_path / "copy")
    primogpt.score(news, PRICES, tiny)
    assert summary(primogpt.score(news, PRICES, copy))["prompts_scored"] == 0
    assert summary(primogpt.score(news, PRICES, copy, soft=True))["prompts_scored"] == 3
    assert summary(primogpt.score(news, PRICES, copy, cache=False))["prompts_scored"] == 3
    build_tiny_llama(copy, seed=1)
    assert summary(primogpt.score(news, PRICES, copy))["prompts_scored"] == 3


def test_identical_prompts_are_scored_once(tiny):
    news = newsroom.news(20).assign(headline="The same again")
    flat = PRICES.assign(**dict.fromkeys(["open", "high", "low", "close", "adj_close"], 10))
    table = primogpt.score(news, flat, tiny, cache=False)
    assert (len(table), summary(table)["prompts_scored"]) == (20, 1)


def test_tickers_keep_their_own_spans_and_scores(tiny):
    scorer = primogpt.Scorer(tiny)
    parts = [newsroom.news(5), newsroom.news(3, "2024-01-09", "BETA")]
    together = primogpt.score(pd.concat(parts), PRICES, scorer)
    assert together["available_at"].is_monotonic_increasing
    for part, (_, rows) in zip(parts, together.groupby("ticker"), strict=True):
        assert rows.reset_index(drop=True).equals(primogpt.score(part, PRICES, scorer))


def test_every_article_is_accounted_for(tiny):
    news = newsroom.articles(
        *[(f"2024-01-04 07:{n:02}", f"profit news {n}") for n in range(30)],
        ("2024-01-03 12:00", "in hours"),
    ).assign(summary="profit " * 99)
    table = primogpt.score(news, PRICES, tiny, day_tokens=60)
    counts = summary(table)
    assert (
        0 < counts["articles_used"] == counts["articles_shortened"] == table["articles"].sum() < 30
    )
    assert counts["articles_used"] + counts["articles_cut"] + counts["filtered_hours"] == 31


def test_a_failure_leaves_no_feature_file(primo, inputs, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(Decoder, "decode", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        primo("score", *inputs, "--model", tiny, "--out", tmp_path / "out" / "features.csv")
    assert not (tmp_path / "out").exists()


def test_a_damaged_cache_is_named(tiny, tmp_path):
    (tmp_path / "scores-v1.sqlite").write_text("not a database" * 99)
    with pytest.raises(InputError, match=r"scores-v1\.sqlite"):
        primogpt.score(newsroom.news(1), PRICES, tiny, cache=tmp_path)


def test_a_gated_model_names_hf_token(primo, inputs, tmp_path, monkeypatch):
    def gated(*_, **__):
        raise OSError("You are trying to access a gated repo.\nMake sure to have access to it.")

    monkeypatch.setattr("primogpt.models.source.snapshot_download", gated)
    result = primo(
        "score", *inputs, "--model", "meta-llama/Llama-3.1-8B-Instruct", "--out", tmp_path / "f.csv"
    )
    assert result.status == 2
    assert "HF_TOKEN" in result.err


@pytest.mark.parametrize("lost", ["config.json", "model.safetensors", "tokenizer.json"])
def test_an_incomplete_model_is_refused(tiny, tmp_path, lost):
    copy = shutil.copytree(tiny, tmp_path / "copy")
    (copy / lost).unlink()
    with pytest.raises(InputError, match="no complete model"):
        primogpt.score(newsroom.news(1), PRICES, copy)


def test_an_adapter_from_a_later_release_is_refused(adapter, tmp_path):
    card = shutil.copytree(adapter, tmp_path / "copy") / "primo.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"prompt_version": "2"}))
    with pytest.raises(InputError, match="later Primo"):
        primogpt.Scorer(card.parent)
