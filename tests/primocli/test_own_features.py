"""A user's own questions, and the market's labels, from `label` to `decide`."""

import json

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import primogpt
from primoserve.app import create_app
from qtcore.storage.provenance import read_provenance
from support.chat_server import chat_server
from support.runs import ALONE, QUICK
from support.tiny_bert import build_tiny_bert, reacting_market
from support.tiny_llama import build_tiny_llama

NAMES = ["surprise", "deal_risk", "novelty"]
SCHEMA = """
[features.surprise]
scale = [-2, 2]
guidance = "How far the news beats or misses what was expected."

[features.deal_risk]
scale = [0, 3]
guidance = "How likely an announced deal is to fail."

[features.novelty]
scale = [1, 5]
guidance = "1 is a repeat, and 5 is wholly new."
"""
STUDY = """
[data]
prices = "prices.csv"
features = "features.csv"
train = [2023-01-03, 2023-10-31]
test = [2024-01-02, 2024-02-29]
"""


@pytest.fixture
def ran(primo, tmp_path, monkeypatch):
    """Run a command that must succeed, in a folder with news, prices, a schema and a study."""
    monkeypatch.chdir(tmp_path)
    news, prices = reacting_market("2022-08-01", "2024-02-29")
    news.to_csv("news.csv", index=False)
    prices.to_csv("prices.csv", index=False)
    (tmp_path / "schema.toml").write_text(SCHEMA)
    (tmp_path / "study.toml").write_text(STUDY + QUICK.replace("seeds = 2", "seeds = 1") + ALONE)

    def run(line):
        result = primo(*line.replace("INPUTS", "--news news.csv --prices prices.csv").split())
        assert result.status in (0, None), result.err
        return result.out

    return run


@pytest.mark.parametrize(
    ("build", "recipe"),
    [(build_tiny_bert, "min_steps = 5"), (build_tiny_llama, 'optimizer = "adamw_torch_fused"')],
)
def test_three_features_of_ones_own_reach_a_decision(ran, primo, tmp_path, build, recipe):
    build(tmp_path / "base")
    (tmp_path / "recipe.toml").write_text(recipe)
    with chat_server() as teacher:
        ran(
            f"label INPUTS --schema schema.toml --teacher m --server {teacher.url} "
            "--end 2022-08-31 --out labels.json"
        )
    assert "deal_risk 0 to 3: How likely" in teacher.requests[0]["messages"][0]["content"]
    ran("finetune --data labels.json --model base --recipe recipe.toml --out tuned")
    ran("score INPUTS --model tuned --soft --out features.csv")
    features = pd.read_csv("features.csv")
    assert list(features) == ["ticker", "available_at", *NAMES, "articles"]
    assert features.query("articles > 0")["novelty"].between(1, 5).all()
    assert read_provenance(tmp_path / "features.csv")[0].feature_schema.names == NAMES
    graded = json.loads(ran("grade --features features.csv --labels labels.json --json"))
    assert [row["feature"] for row in graded["labels"]] == [*NAMES, "mean"]

    ran("run study.toml --out runs/own --workers 1")
    asked = "decide runs/own --cash 100000 --session 2024-02-28 --json"
    from_file = json.loads(ran(asked))["features"]
    from_news = json.loads(ran(f"{asked} INPUTS --model tuned"))["features"]
    assert set(NAMES) <= set(from_news["ACME"])
    assert from_news["ACME"] == pytest.approx(from_file["ACME"], abs=0.05)

    app = create_app("runs", scorer=primogpt.Scorer("tuned"))
    day = {"ticker": "ACME", "articles": [{"headline": "Acme profit soars"}]}
    reply = TestClient(app, "http://localhost").post("/score", json={"days": [day]})
    assert list(reply.json()["scores"][0]) == [*NAMES, "articles"]

    (tmp_path / "schema.toml").write_text(SCHEMA.replace("[0, 3]", "[0, 2]"))
    other = "grade --model tuned --labels labels.json --schema schema.toml"
    assert "other scales or guidance" in primo(*other.split()).err


def test_an_agent_may_train_on_yearly_scores_but_not_on_a_readers_own_days(ran, primo, tmp_path):
    build_tiny_bert(tmp_path / "base")
    (tmp_path / "recipe.toml").write_text("min_steps = 5")
    ran("label INPUTS --teacher market --end 2023-06-30 --out labels.json")
    ran("finetune --data labels.json --model base --recipe recipe.toml --out tuned")
    ran("score INPUTS --model tuned --soft --out features.csv")
    audit = primo("audit", "study.toml")
    assert audit.status == 1
    assert "Market labels" in audit.out
    assert "2023-06-30" in audit.out

    yearly = "--model base --yearly labels.json --recipe recipe.toml"
    ran(f"score INPUTS {yearly} --soft --out features.csv --force")
    assert "Market labels" not in ran("audit study.toml")
    assert sorted(path.name for path in (tmp_path / "features-readers").iterdir()) == [
        "2023",
        "2024",
    ]
