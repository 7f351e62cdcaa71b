import pandas as pd
import pytest
import torch
import transformers

import primogpt
from primogpt.prompts.passages import passage
from qtcore import InputError
from qtcore.schema import PAPER_SCHEMA
from support import newsroom
from support.tiny_bert import build_tiny_bert


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        (
            ["positive", "negative", "neutral"],
            {},
            lambda p: {"sentiment": p["positive"] - p["negative"]},
        ),
        (
            ["Mergers", "Legal risk"],
            {},
            lambda p: {"is_mergers": p["Mergers"], "is_legal_risk": p["Legal risk"]},
        ),
        (
            ["positive", "negative"],
            {"problem_type": "multi_label_classification"},
            lambda p: {"is_positive": p["positive"], "is_negative": p["negative"]},
        ),
    ],
)
def test_any_classifier_scores_as_its_pipeline_does(labels, settings, expected, tmp_path):
    folder = build_tiny_bert(tmp_path, labels, **settings)
    scorer = primogpt.Scorer(folder, soft=True, dtype=torch.float32)
    days = [scorer.fit(day) for day in newsroom.days(8)]
    assert "move" not in passage(days[0])
    pipeline = transformers.pipeline("text-classification", str(folder), top_k=None)
    rows = [
        expected({output["label"]: output["score"] for output in outputs})
        for outputs in pipeline([passage(day) for day in days])
    ]
    scores = scorer.score(days).drop(columns="articles")
    pd.testing.assert_frame_equal(scores, pd.DataFrame(rows), atol=2e-4)


def test_a_classifier_keeps_to_its_labels_and_its_context(tmp_path):
    folder = build_tiny_bert(tmp_path, ["Bearish", "Bullish"], max_position_embeddings=24)
    features = primogpt.score(newsroom.news(10), newsroom.prices(), folder, cache=False)
    assert set(features["sentiment"]) <= {-1, 1}
    assert primogpt.grade_model(folder, newsroom.examples(), cache=False).index[0] == "sentiment"
    with pytest.raises(InputError, match="has sentiment, not news_relevance"):
        primogpt.Scorer(folder, schema=PAPER_SCHEMA)
