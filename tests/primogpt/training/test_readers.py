import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file

import primogpt
from primogpt.datasets.market import MARKET_SCHEMA
from primogpt.models.heads import reader_heads
from primogpt.prompts.passages import passage
from primogpt.training import readers
from qtcore import FEATURES, InputError
from qtcore.schema import Schema
from support import newsroom
from support.tiny_bert import QUICK, reacting_market

NEWS, PRICES = reacting_market("2022-06-01", "2023-03-31")


@pytest.fixture(scope="module")
def labels():
    return primogpt.label(NEWS, PRICES, "market", end="2022-12-31")


@pytest.fixture(scope="module")
def reader(labels, tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers") / "reader"
    primogpt.finetune(labels, tiny_encoder, folder, QUICK)
    return folder


def test_a_reader_learns_the_markets_reaction_and_its_record_says_from_what(reader, tmp_path):
    options = {"start": "2023-01-03", "soft": True, "cache": tmp_path}
    features = primogpt.score(NEWS, PRICES, reader, **options)
    later = NEWS[NEWS["published_at"].dt.year == 2023].sort_values(["published_at", "ticker"])
    words = later["headline"].str.split().str[-1].to_numpy()
    means = features[features["articles"] > 0].groupby(words).mean(numeric_only=True)
    assert means["direction"]["sinks"] < -1 < means["direction"]["meets"] < 1
    assert means["direction"]["soars"] > 1
    assert means["size"].idxmin() == "meets"

    record = features.provenance
    assert (record.feature_schema, record.teachers) == (MARKET_SCHEMA, ["market"])
    assert str(record.trained_through) == "2022-12-31"
    # Without the last move, a ticker has only three different prompts.
    assert record.summary["prompts_scored"] == 6
    again = primogpt.score(NEWS, PRICES, reader, **options)
    assert again.provenance.summary["prompts_scored"] == 0
    pd.testing.assert_frame_equal(again, features)


def test_a_batch_scores_as_each_day_does_alone_in_transformers(reader):
    scorer = primogpt.Scorer(reader, soft=True, dtype=torch.float32)
    days = [scorer.fit(day) for day in newsroom.days(12)]
    pipeline = transformers.pipeline("feature-extraction", str(reader))
    heads = load_file(reader / "heads.safetensors")
    expected = [
        (heads["weight"] @ states[0].mean(0) + heads["bias"])[:17].softmax(0)
        @ torch.arange(-8.0, 9)
        for states in pipeline([passage(day) for day in days], return_tensors=True)
    ]
    assert scorer.score(days)["direction"].tolist() == pytest.approx(np.array(expected), abs=2e-4)


def test_a_reader_that_is_torn_between_extremes_gives_the_value_between_them():
    [head] = reader_heads(Schema.of(mood=(-2, 2, "The mood.")))
    logits = torch.tensor([[0.41, 0.05, 0.05, 0.1, 0.39], [0.1, 0.1, 0.1, 0.3, 0.4]]).log()
    assert head.read(logits, soft=True).tolist() == pytest.approx([0.01, 0.8], abs=1e-6)
    assert head.read(logits, soft=False).tolist() == [0, 1]


def test_a_reader_distils_a_teachers_seven_features(tiny_encoder, tmp_path):
    recipe = QUICK.model_copy(update={"validation_share": 0.25})
    card = primogpt.finetune(newsroom.examples(), tiny_encoder, tmp_path / "reader", recipe)
    assert list(card.validation["agreement"]) == [*FEATURES, "mean"]
    assert card.validation["agreement"]["mean"]["correlation"] > 0.99
    days = [example.day for example in primogpt.read_examples(newsroom.examples(2))]
    scores = primogpt.Scorer(tmp_path / "reader").score(days)[FEATURES]
    assert list(scores.itertuples(index=False)) == [newsroom.GOOD, newsroom.BAD]


def test_an_interrupted_training_ends_with_the_same_weights(
    labels, tiny_encoder, reader, tmp_path, monkeypatch
):
    recipe, calls, classify = (
        QUICK.model_copy(update={"checkpoint_steps": 10}),
        [],
        readers.classify,
    )

    def interrupted(model, rows):
        calls.append(rows)
        if len(calls) == 25:
            raise KeyboardInterrupt
        return classify(model, rows)

    monkeypatch.setattr(readers, "classify", interrupted)
    with pytest.raises(KeyboardInterrupt):
        primogpt.finetune(labels, tiny_encoder, tmp_path / "reader", recipe)
    card = primogpt.finetune(labels, tiny_encoder, tmp_path / "reader", recipe)
    assert len(calls) == card.training["steps"] + 5
    weights = [folder / "model.safetensors" for folder in (reader, tmp_path / "reader")]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_sampling_favours_unusual_labels_and_its_weights_undo_that():
    labels = np.r_[np.zeros(1_800), np.full(200, 3.0)][:, None]
    chances = readers.sampling_chances(labels, 500)
    assert chances.sum() == pytest.approx(500)
    assert chances[-1] == 1 > chances[0] > 0
    recipe = primogpt.ReaderRecipe(epochs=50, examples_per_epoch=500)
    trainer = readers.ReaderTrainer(MARKET_SCHEMA, [[1]] * 2_000, labels, recipe)
    drawn = np.concatenate(trainer.batches)
    assert labels[drawn].mean() > 1
    mean = np.average(labels[drawn, 0], weights=trainer.weights[drawn])
    assert mean == pytest.approx(labels.mean(), abs=0.01)


def test_what_an_encoder_cannot_do_is_refused(labels, tiny_encoder, reader, tmp_path):
    plain = [{"instruction": "Say hello.", "output": "Hello."}]
    with pytest.raises(InputError, match="not a day of news"):
        primogpt.finetune(plain, tiny_encoder, tmp_path / "out")
    with pytest.raises(InputError, match="no recipe for QLoRA"):
        primogpt.finetune(labels, tiny_encoder, tmp_path / "out", "cpu")
    with pytest.raises(InputError, match=r"without a trained head.*primo finetune"):
        primogpt.Scorer(tiny_encoder)
    with pytest.raises(InputError, match="takes no --server"):
        primogpt.ServerScorer("http://127.0.0.1:9/v1", reader)
