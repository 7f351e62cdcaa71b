import json

import numpy as np
import pytest
import torch
from peft.tuners.lora import Linear
from safetensors.torch import load_file
from transformers import AutoConfig

import primogpt
from primogpt import Recipe, Scorer
from primogpt.models.loading import load_base
from primogpt.models.source import ModelSource
from primogpt.training.older_formats import add_older_formats
from qtcore import InputError
from support import newsroom
from support.tiny_llama import scaled_adapter

DAYS = newsroom.days(2)
BRIEF = Recipe.load("cpu", epochs=1, learning_rate=3e-3, warmup_steps=0, validation_share=0)


def settings(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def merged(adapter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports") / "merged"
    assert primogpt.export(adapter, folder) < 0.01
    return folder


def test_an_export_stands_alone_and_scores_like_its_adapter(merged, adapter):
    assert "quantization_config" not in settings(merged / "config.json")
    assert load_file(merged / "model.safetensors")["lm_head.weight"].dtype == torch.float16
    exported, tuned = (Scorer(model, soft=True) for model in (merged, adapter))
    assert exported.dtype != torch.bfloat16
    np.testing.assert_allclose(exported.score(DAYS), tuned.score(DAYS), atol=0.1)
    assert exported.provenance.trained_through == tuned.provenance.trained_through


@pytest.mark.parametrize(("strength", "kept"), [(1, 0), (1, 0.5), (0.01, 0.5)])
def test_an_export_that_drops_or_halves_the_adapter_is_not_written(
    adapter, tmp_path, monkeypatch, strength, kept
):
    source, whole = scaled_adapter(adapter, tmp_path / "adapter", strength), Linear.get_delta_weight
    monkeypatch.setattr(Linear, "get_delta_weight", lambda *layer: kept * whole(*layer))
    with pytest.raises(InputError, match="of the adapter's effect"):
        primogpt.export(source, tmp_path / "merged")
    assert [path.name for path in tmp_path.iterdir()] == ["adapter"]


def test_an_update_too_faint_for_float16_is_written_in_float32(adapter, tmp_path):
    primogpt.export(scaled_adapter(adapter, tmp_path / "adapter", 0.0005), tmp_path / "merged")
    assert Scorer(tmp_path / "merged").source.config.dtype == torch.float32


def test_a_base_that_is_stored_in_four_bits_exports(primo, tiny, encoder, tmp_path):
    base = tmp_path / "base"
    load_base(ModelSource(tiny), torch.device("cpu"), torch.bfloat16, nf4=True).save_pretrained(
        base
    )
    encoder.tokenizer.save_pretrained(base)
    primogpt.finetune(newsroom.examples(8), base, tmp_path / "adapter", BRIEF)
    assert primo("export", tmp_path / "adapter", "--out", tmp_path / "merged").status == 0
    assert "quantization_config" not in settings(tmp_path / "merged" / "config.json")


def test_tuning_an_export_further_keeps_what_it_has_learned(merged, tmp_path):
    recipe = BRIEF.model_copy(update={"learning_rate": 1e-9})
    primogpt.finetune(newsroom.examples(4), merged, tmp_path / "further", recipe)
    before, after = (
        Scorer(model, soft=True).score(DAYS) for model in (merged, tmp_path / "further")
    )
    np.testing.assert_allclose(after, before, atol=1e-3)


def test_transformers_4_finds_the_tokenizer_and_the_rope_of_llama_3(merged, tmp_path):
    assert (
        settings(merged / "tokenizer_config.json")["tokenizer_class"] == "PreTrainedTokenizerFast"
    )
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0}
    scaling |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 1_024}
    config = AutoConfig.for_model("llama", rope_parameters=scaling | {"rope_theta": 500_000.0})
    config.save_pretrained(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text("{}")
    add_older_formats(tmp_path, merged)
    written = settings(tmp_path / "config.json")
    assert (written["rope_theta"], written["rope_scaling"]) == (500_000, scaling)
    assert AutoConfig.from_pretrained(tmp_path).rope_parameters == config.rope_parameters
