"""The commands on real data and a real model: cut down for every run, and whole when slow."""

import json

import pytest

import primogpt
from qtcore import read_features

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_real_model_is_tuned_scores_real_news_and_feeds_a_study(primo, real_data, tmp_path):
    records = json.loads((real_data / "alpaca" / "AMD_data.json").read_bytes())
    primogpt.write_examples(records[:8], tmp_path / "AMD.json")
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        "day_tokens = 48\naccumulation_steps = 1\nbatch_size = 4\nwarmup_steps = 0\n"
        "expand_weights = true\ngradient_checkpointing = false\n"
    )
    adapter, out = tmp_path / "adapter", tmp_path / "CRM.parquet"
    tuning = primo(
        "finetune",
        "--data",
        tmp_path / "AMD.json",
        "--model",
        MODEL,
        "--recipe",
        recipe,
        "--out",
        adapter,
    )
    assert "trained on 8 examples from 2023-01-05" in tuning.out

    files = ["--news", real_data / "news" / "CRM.jsonl", "--prices", real_data / "prices"]
    period = ["--start", "2024-08-26", "--end", "2024-09-06"]
    assert primo("score", *files, *period, "--model", adapter, "--out", out).status == 0
    features = read_features(out)
    assert len(features) == 9
    assert features["articles"].sum() > 5

    (tmp_path / "study.toml").write_text(
        f"[data]\nprices = '{real_data / 'prices'}'\nfeatures = '{out}'\ntickers = ['CRM']\n"
        "train = [2024-08-19, 2024-08-30]\ntest = [2024-09-03, 2024-09-13]\n"
        "[agent]\nsteps = 4_096\nseeds = 1\n"
    )
    study = primo("run", tmp_path / "study.toml", "--out", tmp_path / "run", "--workers", 1)
    assert study.status == 0, study.err
    assert "In 9 test bars" in study.out


@pytest.mark.slow
def test_a_model_tuned_on_amd_agrees_with_the_labels_of_ibm(real_data, tmp_path):
    primogpt.finetune(real_data / "alpaca" / "AMD_data.json", MODEL, tmp_path / "amd", "cpu")
    labels, budget = real_data / "alpaca" / "IBM_data.json", primogpt.Recipe.load("cpu").day_tokens
    base, tuned, soft = (
        primogpt.grade_model(model, labels, soft=soft, day_tokens=budget).loc["mean"]
        for model, soft in [(MODEL, False), (tmp_path / "amd", False), (tmp_path / "amd", True)]
    )
    assert tuned["accuracy"] > max(base["accuracy"], tuned["majority"])
    assert soft["correlation"] >= 0.3
