import threading

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from primogpt import Scorer, TickerDay
from primogpt.inference import decoding
from primogpt.inference.decoding import Decoder
from primogpt.inference.streamlining import streamlined
from primogpt.models.loading import load_model
from primogpt.models.source import ModelSource
from qtcore import FEATURES, SCALES, InputError
from support import newsroom
from support.tiny_llama import scaled_adapter, slow_scores

DAYS = newsroom.days(12)
LONG_DAY = TickerDay("ACME", "D1", [day.articles[0] for day in DAYS])


@pytest.mark.parametrize("soft", [False, True])
def test_scores_are_those_of_plain_forward_passes(tiny, soft, monkeypatch):
    monkeypatch.setitem(decoding.GROUP_TOKENS, "cpu", 64)
    scorer = Scorer(tiny, soft=soft, dtype=torch.float32)
    model = AutoModelForCausalLM.from_pretrained(tiny)
    paths = decoding.SOFT_PATHS if soft else None
    expected = [slow_scores(model, scorer.encoder, day, paths) for day in DAYS[:4]]
    assert len({tuple(row) for row in expected}) == 4
    np.testing.assert_allclose(scorer.score(DAYS[:4])[FEATURES], expected, atol=2e-4)


@pytest.mark.parametrize("soft", [False, True])
def test_batching_does_not_change_scores(tiny, soft):
    alone, together = (
        Scorer(tiny, soft=soft, dtype=torch.float32, batch_tokens=tokens).score([*DAYS, LONG_DAY])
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


def test_several_devices_share_the_batches(tiny, monkeypatch):
    expected = Scorer(tiny, batch_tokens=1_200).score(DAYS)
    scorer = Scorer(tiny, batch_tokens=1_200, device=["cpu", "cpu"]).load()
    both_busy, decode, used = threading.Barrier(2, timeout=30), Decoder.decode, set()

    def side_by_side(self, tails):
        if self not in used:
            used.add(self)
            both_busy.wait()
        return decode(self, tails)

    monkeypatch.setattr(Decoder, "decode", side_by_side)
    assert scorer.score(DAYS).equals(expected)
    assert len(used) == 2


def test_sixteen_bits_keep_a_small_update_that_merging_would_lose(adapter, tmp_path):
    source = ModelSource(scaled_adapter(adapter, tmp_path / "faint", 0.002))
    model = load_model(source, torch.device("cpu"), torch.bfloat16)
    layer = model.model.layers[0].mlp.up_proj
    update, weight = layer.get_delta_weight("default").detach(), layer.base_layer.weight
    rows = torch.randn(4_000, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    wanted, untuned = rows.float() @ update.T, rows.float() @ weight.float().T

    def kept(output):
        return float(((output.float() - untuned) * wanted).sum() / wanted.square().sum())

    with torch.no_grad():
        modules = dict(streamlined(model, [0], 10).named_modules())
        fast = next(one for name, one in modules.items() if name.endswith("up_proj"))
        assert kept(fast(rows)) == pytest.approx(1, abs=0.05)
        assert kept(rows @ (weight + update).bfloat16().T) < 0.5
