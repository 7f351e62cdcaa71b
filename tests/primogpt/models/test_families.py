"""Tiny models of many designs, against Transformers' own forward pass."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification

import primogpt
from primogpt import Recipe, Scorer
from primogpt.models.loading import load_base
from primogpt.models.source import ModelSource
from primogpt.training import packing
from primogpt.training.job import encode_example
from qtcore import FEATURES, InputError
from support import newsroom
from support.tiny_llama import build_tokenizer, slow_scores

TOKENIZER, DAYS = build_tokenizer(), newsroom.days(2)
SIZES = {
    **{"vocab_size": len(TOKENIZER), "hidden_size": 32, "intermediate_size": 32, "head_dim": 8},
    **{"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2},
    **{"initializer_range": 0.2, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
}
WINDOWED = {"sliding_window": 64, "layer_types": ["sliding_attention", "full_attention"]}
MAMBA = {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}


def long_rope(switch):
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    return {
        "original_max_position_embeddings": switch,
        "rope_parameters": {"rope_type": "longrope", "rope_theta": 1e4, **factors},
    }


# Each family's type, its settings, and whether the fast path takes it.
FAMILIES = {
    "Mistral": ("mistral", {"sliding_window": 64}, True),
    "Mixtral": ("mixtral", {"num_local_experts": 3}, True),
    "Qwen 2": ("qwen2", {}, True),
    "Qwen 3": ("qwen3", {}, True),
    "Granite": ("granite", {"logits_scaling": 4.0, "attention_multiplier": 0.5}, True),
    "Cohere": ("cohere", {"logit_scale": 0.25}, True),
    "OLMo 2": ("olmo2", {}, True),
    "GPT-2": ("gpt2", {}, True),
    "Gemma 3": ("gemma3_text", WINDOWED, True),
    "multimodal Gemma 3": (
        "gemma3",
        {"text_config": SIZES | WINDOWED, "vision_config": VISION},
        True,
    ),
    "Phi 3": ("phi3", long_rope(2_048), True),
    "Phi 3 past its rope switch": ("phi3", long_rope(64), False),
    "Gemma 2": ("gemma2", {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 3.0}, False),
    "Falcon-H1": ("falcon_h1", MAMBA | {"mamba_chunk_size": 32}, False),
    "BLOOM": ("bloom", {}, False),
    "Llama 4 in chunks": (
        "llama4_text",
        {"attention_chunk_size": 64, "intermediate_size_mlp": 32, "num_local_experts": 2},
        False,
    ),
}


def build(folder, kind, options, maker=AutoModelForCausalLM):
    torch.manual_seed(0)
    model = maker.from_config(AutoConfig.for_model(kind, **SIZES | options))
    model.save_pretrained(folder)
    TOKENIZER.save_pretrained(folder)
    return model.eval()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gets_the_scores_of_plain_transformers(tmp_path, family, capsys):
    kind, options, is_fast = FAMILIES[family]
    model = build(tmp_path, kind, options)
    scorer = Scorer(tmp_path, soft=True, dtype=torch.float32, day_tokens=200)
    scores = scorer.score(DAYS if is_fast else DAYS[:1])[FEATURES].iloc[0]
    np.testing.assert_allclose(scores, slow_scores(model, scorer.encoder, DAYS[0], 4), atol=5e-4)
    assert ("plain forward passes" not in capsys.readouterr().err) == is_fast


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["Mistral", "Qwen 3", "Gemma 3"])
def test_sixteen_bits_keep_the_fast_path_and_its_scores(tmp_path, family, dtype, capsys):
    build(tmp_path, *FAMILIES[family][:2])
    exact, rounded = (
        Scorer(tmp_path, soft=True, dtype=one, day_tokens=200).score(DAYS)
        for one in (torch.float32, dtype)
    )
    assert (exact - rounded).abs().mean(axis=None) < 4 * torch.finfo(dtype).eps
    assert "plain forward passes" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "family", ["Granite", "Falcon-H1", pytest.param("multimodal Gemma 3", marks=pytest.mark.slow)]
)
def test_a_family_trains_on_its_own_loss_and_its_adapter_scores(tmp_path, family):
    build(tmp_path / "base", *FAMILIES[family][:2])
    examples = primogpt.read_examples(newsroom.examples(2))
    recipe = Recipe.load("cpu", epochs=1, modules=["q_proj"], validation_share=0)
    card = primogpt.finetune(examples, tmp_path / "base", tmp_path / "adapter", recipe)

    source = ModelSource(tmp_path / "base")
    rows = [encode_example(example, source.encoder, 999, 99) for example in examples]
    plain = load_base(source, torch.device("cpu"), source.dtype(torch.device("cpu")), nf4=True)
    with torch.no_grad():
        loss = plain(**packing.pad(rows)).loss
    assert card.training["first_loss"] == pytest.approx(float(loss), rel=0.01)
    assert len(Scorer(tmp_path / "adapter").score(DAYS[:1])) == 1


@pytest.mark.parametrize("method", ["awq", "gptq"])
def test_other_quantisations_are_refused_before_any_work(tmp_path, method):
    build(tmp_path / "base", "llama", {})
    path = tmp_path / "base" / "config.json"
    settings = {"quantization_config": {"quant_method": method, "bits": 4, "group_size": 32}}
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    with pytest.raises(InputError, match="16-bit version"):
        Scorer(path.parent).load()
    with pytest.raises(InputError, match="16-bit version"):
        primogpt.finetune(
            newsroom.examples(), path.parent, tmp_path / "out", Recipe(engine="unsloth")
        )
    assert [path.name for path in tmp_path.iterdir()] == ["base"]


@pytest.mark.parametrize("kind", ["distilbert", "bert", "llama"])
def test_a_classifier_of_any_design_is_read_by_its_own_head(tmp_path, kind):
    build(tmp_path, kind, {}, AutoModelForSequenceClassification)
    scorer = Scorer(tmp_path, soft=True, dtype=torch.float32)
    days = [scorer.fit(day) for day in newsroom.days(3)]
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    alone = [model(torch.tensor([scorer.encoder.tail(day)])).logits.softmax(1) for day in days]
    expected = [chances[0, 1].item() for chances in alone]
    assert scorer.score(days)["is_label_1"].tolist() == pytest.approx(expected, abs=2e-4)
