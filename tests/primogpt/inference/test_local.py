import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, Gemma2Config, MistralConfig, Qwen2Config

from primogpt import Scorer, TickerDay
from primogpt.inference import decoding
from primogpt.inference.decoding import Decoder
from qtcore import FEATURES, SCALES, InputError
from support import newsroom
from support.tiny_llama import build_tokenizer

DAYS = newsroom.days(12)


def chances(model, context, values):
    """Each value's probability, token by token among the allowed ones, with no cache or batch."""
    result = []
    for value in values:
        with torch.no_grad():
            logits = model(torch.tensor([context + value])).logits[0, len(context) - 1 :]
        chance = 1.0
        for n, token in enumerate(value):
            allowed = sorted({other[n] for other in values if other[:n] == value[:n]})
            chance *= logits[n, allowed].softmax(0)[allowed.index(token)].item()
        result.append(chance)
    return result


def slow_scores(model, encoder, day, paths):
    """The same search, the obvious way. With `paths` of None it is greedy."""
    answers, scores = [(1.0, encoder.prefix + encoder.tail(day))], {}
    for name, key in encoder.keys.items():
        values = encoder.values[name]
        longer = [
            (weight * chance, number, context + key + value)
            for weight, context in answers
            for chance, number, value in zip(
                chances(model, context + key, values), SCALES[name].values, values, strict=True
            )
        ]
        best = sorted(longer, reverse=True)[: paths or 1]
        scores[name] = sum(weight * number for weight, number, _ in longer) if paths else best[0][1]
        answers = [(weight / sum(item[0] for item in best), text) for weight, _, text in best]
    return [scores[name] for name in FEATURES]


@pytest.mark.parametrize("soft", [False, True])
def test_scores_are_those_of_plain_forward_passes(tiny, soft, monkeypatch):
    monkeypatch.setitem(decoding.SLICE_TOKENS, "cpu", 64)
    scorer = Scorer(tiny, soft=soft, dtype=torch.float32)
    model = AutoModelForCausalLM.from_pretrained(tiny)
    paths = decoding.SOFT_PATHS if soft else None
    expected = [slow_scores(model, scorer.encoder, day, paths) for day in DAYS[:4]]
    assert len({tuple(row) for row in expected}) == 4
    np.testing.assert_allclose(scorer.score(DAYS[:4])[FEATURES], expected, atol=2e-4)


@pytest.mark.parametrize("soft", [False, True])
def test_batching_does_not_change_scores(tiny, soft):
    alone, together = (
        Scorer(tiny, soft=soft, dtype=torch.float32, batch_tokens=tokens).score(DAYS)
        for tokens in (1, 99_999)
    )
    np.testing.assert_allclose(alone, together, atol=2e-4)
    assert all(together[name].between(*scale).all() for name, scale in SCALES.items())


def test_batches_keep_to_the_budget_and_a_resumed_plan_is_the_same(tiny):
    scorer = Scorer(tiny, batch_tokens=1_200)
    plan = scorer.plan(DAYS)
    assert 1 < len(plan) < len(DAYS)
    for batch in plan:
        longest = max(len(scorer.encoder.prefix + scorer.encoder.tail(day)) for day in batch)
        assert len(batch) * longest <= 1_200
    assert scorer.plan([day for day in DAYS if day not in plan[0]]) == plan[1:]


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_out_of_memory_halves_the_batch(tiny, monkeypatch, error):
    expected = Scorer(tiny, dtype=torch.float32).score(DAYS)
    sizes, decode, limit = [], Decoder.decode, 4

    def cramped(self, tails):
        sizes.append(len(tails))
        if len(tails) > limit:
            raise error
        return decode(self, tails)

    monkeypatch.setattr(Decoder, "decode", cramped)
    assert Scorer(tiny, dtype=torch.float32).score(DAYS).equals(expected)
    assert sizes[:3] == [12, 6, 3]
    limit = 0
    with pytest.raises(InputError, match="--day-tokens"):
        Scorer(tiny).score(DAYS)


def test_a_day_without_news_gets_zeros_without_the_model(tiny, monkeypatch):
    monkeypatch.setattr(Decoder, "__init__", None)
    assert Scorer(tiny).score([TickerDay("ACME", "U1", [])]).to_numpy().tolist() == [[0] * 8]


def build(folder, kind, **options):
    tokenizer = build_tokenizer()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        kind(vocab_size=len(tokenizer), **sizes, **heads, **options)
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval()


@pytest.mark.parametrize("kind", [MistralConfig, Qwen2Config])
def test_llamas_relatives_score_rightly_too(tmp_path, kind):
    model, scorer = build(tmp_path, kind), Scorer(tmp_path, dtype=torch.float32)
    expected = slow_scores(model, scorer.encoder, DAYS[0], None)
    assert scorer.score(DAYS[:2])[FEATURES].iloc[0].tolist() == expected


@pytest.mark.parametrize(
    ("kind", "options"), [(Gemma2Config, {}), (MistralConfig, {"sliding_window": 64})]
)
def test_attention_of_another_kind_is_refused_and_not_miscomputed(tmp_path, kind, options):
    build(tmp_path, kind, **options)
    with pytest.raises(InputError, match="This model"):
        Scorer(tmp_path).score(DAYS[:1])
