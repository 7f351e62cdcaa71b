import json
import os
import re
import shutil
import subprocess
import sys
from datetime import date

import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import primogpt
from primogpt import Recipe
from primogpt.models import attention
from primogpt.models.loading import load_base, load_model
from primogpt.models.source import ModelSource
from primogpt.training import packing, trainer
from primogpt.training.finetuning import split_examples, uses_unsloth
from primogpt.training.job import FinetuningJob, encode_example
from qtcore import FEATURES, InputError
from support import newsroom
from support.llama_server import free_port
from support.tiny_llama import build_tiny_llama

EXAMPLES = primogpt.read_examples(newsroom.examples())


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


def test_the_adapter_learns_and_records_what_from(adapter, tiny):
    scores = primogpt.Scorer(adapter).score([example.day for example in EXAMPLES[:2]])
    assert scores[FEATURES].to_numpy().tolist() == [[*newsroom.GOOD], [*newsroom.BAD]]
    card = primogpt.ModelCard.read(adapter)
    assert (card.base_model, card.prompt_version, card.teachers) == (str(tiny), "1", ["rule"])
    assert (card.examples, card.trained_through) == (18, date(2023, 1, 27))
    assert card.validation["dates"] == ["2023-01-30", "2023-02-06"]
    assert card.validation["agreement"]["mean"]["accuracy"] == 1
    assert [path.name for path in adapter.parent.iterdir()] == ["tuned"]


def test_the_gpu_recipe_is_the_papers():
    recipe = Recipe.load("llama-3.1-8b-a100")
    assert recipe == Recipe()
    assert (recipe.rank, recipe.alpha, recipe.learning_rate, recipe.max_tokens) == (
        16,
        16,
        2e-4,
        8192,
    )
    # The inputs plus outputs of each projection of Llama 3.1 8B, which has 32 layers.
    widths = {"q": 8192, "k": 5120, "v": 5120, "o": 8192, "gate": 18432, "up": 18432, "down": 18432}
    assert 32 * recipe.rank * sum(widths[name[:-5]] for name in recipe.modules) == 41_943_040
    assert (uses_unsloth(recipe, on_gpu=True), uses_unsloth(recipe, on_gpu=False)) == (True, False)


def test_peft_and_unsloth_train_alike_by_the_papers_recipe(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cards = [
        primogpt.finetune(
            EXAMPLES, tiny, engine, Recipe(engine=engine, epochs=4, learning_rate=5e-3)
        )
        for engine in ("peft", "unsloth")
    ]
    assert [card.training["engine"] for card in cards] == ["peft", "unsloth"]
    plain, fast = (card.training for card in cards)
    assert fast["first_loss"] == pytest.approx(plain["first_loss"], rel=0.01)
    assert all(card.validation["loss"] < 0.7 * plain["first_loss"] for card in cards)
    assert weights(tmp_path / "peft").keys() == weights(tmp_path / "unsloth").keys()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["peft", "unsloth"]


@pytest.mark.parametrize("short", [0, 512])
def test_sharing_the_prefix_changes_neither_loss_nor_gradients(tiny, encoder, short, monkeypatch):
    monkeypatch.setattr(attention, "SHORT_EXAMPLE", short)
    records = [
        primogpt.make_example("A", "2024-01-03", 0, day.articles, newsroom.BAD)
        for day in newsroom.days(3)
    ]
    rows = [encode_example(item, encoder, 999, 500) for item in primogpt.read_examples(records)]
    plain, shared = (AutoModelForCausalLM.from_pretrained(tiny) for _ in range(2))
    attention.adopt(shared)
    packed = packing.pack(rows)
    assert packed["layout"].prefix >= len(encoder.prefix)
    losses = plain(**packing.pad(rows)).loss, shared(**packed, use_cache=False).loss
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    for one, other in zip(plain.parameters(), shared.parameters(), strict=True):
        torch.testing.assert_close(one.grad, other.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("expand_weights", [False, True])
def test_gradients_reach_the_first_layer_after_an_evaluation(
    tiny, encoder, tmp_path, expand_weights
):
    rows = [encode_example(example, encoder, 999, 99) for example in EXAMPLES[:2]]
    recipe = Recipe(expand_weights=expand_weights, gradient_checkpointing=False)
    built = trainer.build_trainer(
        FinetuningJob(str(tiny), recipe, False, True, rows, rows, tmp_path)
    )
    first = built.model.get_base_model().model.layers[0].self_attn.q_proj.lora_B["default"].weight

    def gradient():
        with built.accelerator.autocast():
            loss = built.compute_loss(built.model.train(), packing.pack(rows))
        return torch.autograd.grad(loss, first)[0]

    before = gradient()
    built.evaluate()
    assert before.abs().sum() > 0
    torch.testing.assert_close(gradient(), before)


def test_training_resumes_from_its_last_whole_checkpoint(tiny, recipe, tmp_path, monkeypatch):
    recipe = recipe.model_copy(update={"epochs": 2, "checkpoint_steps": 3})
    primogpt.finetune(EXAMPLES, tiny, tmp_path / "whole", recipe)
    saves, on_save = [], trainer._Reporter.on_save

    def dying(self, args, state, control, **rest):
        saves.append(state.global_step)
        if saves == [3, 6]:
            raise KeyboardInterrupt
        on_save(self, args, state, control, **rest)

    monkeypatch.setattr(trainer._Reporter, "on_save", dying)
    with pytest.raises(KeyboardInterrupt):
        primogpt.finetune(EXAMPLES, tiny, tmp_path / "resumed", recipe)
    assert not (tmp_path / "resumed").exists()
    with monkeypatch.context() as patch:
        patch.setattr("primogpt.training.examples.grade_model", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            primogpt.finetune(EXAMPLES, tiny, tmp_path / "resumed", recipe)
    primogpt.finetune(EXAMPLES, tiny, tmp_path / "resumed", recipe)
    assert saves == [3, 6, 6, 9, 10]
    torch.testing.assert_close(
        weights(tmp_path / "resumed"), weights(tmp_path / "whole"), rtol=0, atol=0
    )


def test_only_the_same_data_model_and_recipe_share_a_checkpoint(
    tiny, recipe, tmp_path, monkeypatch
):
    found = []

    def interrupted(job):
        found.append((job.folder / "checkpoint").exists())
        (job.folder / "checkpoint").touch()
        raise KeyboardInterrupt

    monkeypatch.setattr("primogpt.training.finetuning.run_job", interrupted)
    other = build_tiny_llama(tmp_path / "other", seed=1)
    for data, model, settings in [
        *[(EXAMPLES, tiny, recipe)] * 2,
        (EXAMPLES[1:], tiny, recipe),
        (EXAMPLES[1:], other, recipe),
        (EXAMPLES[1:], other, recipe.model_copy(update={"seed": 1})),
    ]:
        with pytest.raises(KeyboardInterrupt):
            primogpt.finetune(data, model, tmp_path / "out", settings)
    assert found == [False, True, False, False, False]


def test_validation_takes_the_last_dates_or_whole_tickers():
    both = (EXAMPLES + primogpt.read_examples(newsroom.examples(ticker="BETA")))[::-1]
    training, validation = split_examples(both, Recipe(validation_share=0.25))
    assert max(item.date for item in training) < min(item.date for item in validation)
    assert len(validation) == 12
    training, validation = split_examples(both, Recipe(validation_tickers=["BETA"]))
    assert [{item.ticker for item in part} for part in (training, validation)] == [
        {"ACME"},
        {"BETA"},
    ]
    for tickers, message in [(["BETTA"], "Unknown"), (["ACME", "BETA"], "nothing to train on")]:
        with pytest.raises(InputError, match=message):
            split_examples(both, Recipe(validation_tickers=tickers))


def test_the_command_takes_several_files_of_plain_alpaca(primo, tiny, tmp_path):
    files = [tmp_path / "a.json", tmp_path / "b.json"]
    for path in files:
        path.write_text(
            json.dumps([{"instruction": f"Say {n}.", "output": f"{n}"} for n in range(4)])
        )
    command = ["finetune", "--data", *files, "--model", tiny, "--out", tmp_path / "out"]
    assert "trained on 7 examples" in primo(*command).out
    assert primogpt.ModelCard.read(tmp_path / "out").undated_examples == 7
    assert "--force" in primo(*command).err


def test_force_never_deletes_a_users_file(tiny, adapter, tmp_path):
    for folder in (tmp_path / "mine", shutil.copytree(adapter, tmp_path / "adapter")):
        folder.mkdir(exist_ok=True)
        (folder / "model.gguf").write_text("mine")
        with pytest.raises(InputError, match=r"model\.gguf, which is yours"):
            primogpt.finetune(EXAMPLES, tiny, folder, force=True)
        with pytest.raises(InputError, match=r"model\.gguf, which is yours"):
            primogpt.export(adapter, folder, force=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "epoch: unknown key"),
        ("rank = 0", "rank"),
        ("rank 3", "line 1"),
        ('modules = ["q_proj", "vproj"]', "modules 'vproj'.*v_proj"),
        ('modules = ["self_attn.q_proj", "lm_head"]', "modules 'lm_head'"),
        ("max_tokens = 64", "^0 tokens a day.*max_tokens"),
    ],
)
def test_a_bad_recipe_is_refused(tiny, tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        primogpt.finetune(EXAMPLES, tiny, tmp_path / "out", tmp_path / "recipe.toml")


@pytest.mark.parametrize("room_to_expand", [False, True])
def test_scoring_uses_the_quantised_weights_that_training_did(
    adapter, tiny, room_to_expand, monkeypatch
):
    monkeypatch.setattr("primogpt.models.loading.HEADROOM", 1 if room_to_expand else np.inf)
    cpu, tokens = torch.device("cpu"), torch.arange(40)[None]
    bases = (load_base(ModelSource(tiny), cpu, torch.float32, nf4) for nf4 in (True, False))
    trained, unquantised = (
        PeftModel.from_pretrained(base, adapter)(tokens).logits for base in bases
    )
    logits = load_model(ModelSource(adapter), cpu, torch.float32)(tokens).logits
    assert (logits - trained).abs().mean() < 0.05 * (unquantised - trained).abs().mean()


@pytest.mark.parametrize("articles", [1, 30])
def test_scoring_takes_days_no_longer_than_those_of_training(tiny, encoder, tmp_path, articles):
    record = primogpt.make_example(
        "A", "2024-01-03", 0, ["Acme profit soars"] * articles, newsroom.BAD
    )
    recipe = Recipe(engine="peft", optimizer="adamw_torch_fused")
    card = primogpt.finetune([record], tiny, tmp_path / "out", recipe)
    assert card.day_tokens == max(encoder.count(record["input"]), 128)
    assert primogpt.Scorer(tmp_path / "out").day_tokens == card.day_tokens


def test_the_device_precision_engine_and_recipe_are_announced(tiny, tmp_path, capsys):
    primogpt.finetune(EXAMPLES[:2], tiny, tmp_path / "out", Recipe.load("cpu", epochs=1))
    assert re.search(
        r"on cpu in \w+ with peft.*\nRecipe: rank 16, alpha 32", capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("processes", "share"), [(1, (2, 4)), (2, (2, 2)), (8, (1, 1)), (16, (1, 1))]
)
def test_processes_share_the_recipes_batch(processes, share):
    recipe = Recipe().shared_among(processes)
    assert (recipe.batch_size, recipe.accumulation_steps) == share


@pytest.mark.slow
def test_two_processes_train_the_adapter_that_one_does(tiny, tmp_path):
    """`accelerate launch` hands several GPUs to this launcher, and starts no copies on a CPU."""
    primogpt.write_examples(newsroom.examples(), tmp_path / "data.json")
    (tmp_path / "recipe.toml").write_text(
        "batch_size = 4\naccumulation_steps = 2\nepochs = 3\nlearning_rate = 3e-3\n"
        "validation_share = 0.34\ncheckpoint_steps = 2\noptimizer = 'adamw_torch_fused'\n"
    )
    one = primogpt.finetune(
        tmp_path / "data.json", tiny, tmp_path / "one", tmp_path / "recipe.toml"
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "primocli"]
    command = f"finetune --data data.json --model {tiny} --recipe recipe.toml --out two".split()
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [*launcher, *command], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count("Wrote two")) == (0, 1), done.stderr
    two = primogpt.ModelCard.read(tmp_path / "two")
    assert (two.training["processes"], two.training["steps"]) == (2, one.training["steps"])
    assert two.training["last_loss"] == pytest.approx(one.training["last_loss"], rel=0.03)
    assert two.training["last_loss"] < 0.9 * two.training["first_loss"]
