"""One check of the GPU path, on Llama 3 8B's shape with random weights. It downloads nothing.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --shape tiny
    python benchmarks/gpu.py --save FOLDER TOKENIZER

It runs from a checkout, on a machine with only torch, Transformers and PEFT. A part that needs
another library is skipped by name. The exit status is 1 if any part fails.
"""

import argparse
import gc
import resource
import runpy
import sys
import tempfile
import time
import traceback
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch
import transformers

CHECKOUT = Path(__file__).parents[1]

# The packages' own __init__ files need lazy-loader, which a bare machine lacks.
for package in () if find_spec("lazy_loader") and find_spec("primogpt") else ("qtcore", "primogpt"):
    sys.modules[package] = ModuleType(package)
    sys.modules[package].__path__ = [str(CHECKOUT / "packages" / package / "src" / package)]

from primogpt.inference.decoding import Decoder  # noqa: E402
from primogpt.inference.plain_decoding import value_logits  # noqa: E402
from primogpt.models import attention, comparison, hardware  # noqa: E402
from primogpt.prompts.days import Article, TickerDay  # noqa: E402
from primogpt.prompts.tokens import IGNORED, Encoder  # noqa: E402
from primogpt.training.packing import pack, takes_packed_rows  # noqa: E402

SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers")
HEADS = ("num_attention_heads", "num_key_value_heads")
SHAPES = {"8b": (128_256, 4_096, 14_336, 32, 32, 8), "tiny": (512, 64, 128, 2, 4, 2)}
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
SCORES = (2, 1, 3, 1, 2, 2, 1)
DAY_TOKENS, DAYS, STEPS, BATCH = 1_024, 96, 6, 2

DEVICE = hardware.best_device()
# On a CPU, bfloat16 needs Numba.
DTYPE = hardware.best_dtype(DEVICE) if DEVICE.type != "cpu" or find_spec("numba") else torch.float32
ENCODER = Encoder(
    runpy.run_path(str(CHECKOUT / "tests/support/tiny_llama.py"))["build_tokenizer"]()
)


def random_model(shape):
    torch.manual_seed(0)
    sizes = dict(zip(SIZES + HEADS, SHAPES[shape], strict=True))
    config = transformers.LlamaConfig(**sizes, max_position_embeddings=8_192)
    with torch.device(DEVICE):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=DTYPE).eval()


def made_up_days(count):
    """From long to short, with about as many tokens as real days have."""
    lengths = torch.linspace(40, 10, count).int().tolist()
    return [
        TickerDay("ACME", "U2", [Article(f"Acme profit soars {day} {n}") for n in range(length)])
        for day, length in enumerate(lengths)
    ]


def timed(work):
    synchronise = torch.accelerator.synchronize if DEVICE.type != "cpu" else lambda: None
    synchronise()
    start = time.perf_counter()
    result = work()
    synchronise()
    return result, time.perf_counter() - start


def check_and_time_scoring(model):
    probes = comparison.probe_tails(ENCODER, DAY_TOKENS)
    answers, fast = Decoder(model, ENCODER, False, DAY_TOKENS).trace(probes)
    plain = [value_logits(model, ENCODER, *row) for row in zip(probes, answers, strict=True)]
    plain = torch.stack(plain)
    share = comparison.logit_distance(fast, plain) / comparison.logit_distance(plain, 0 * plain)
    print(f"  The fast logits differ from the plain ones by {share:.2%}.")
    comparison.require_same_logits(fast, plain, DTYPE)

    tails = sorted(map(ENCODER.tail, made_up_days(DAYS)), key=len, reverse=True)
    tokens = sum(map(len, tails))
    for soft in (False, True):
        decoder = Decoder(model, ENCODER, soft, DAY_TOKENS)
        decoder.decode(tails[-2:])
        _, seconds = timed(partial(decoder.decode, tails))
        print(
            f"  {'Soft' if soft else 'Whole'} scores: {DAYS / seconds:.1f} days a second, of "
            f"{tokens / DAYS:.0f} tokens each."
        )


def scoring(shape, folder):
    check_and_time_scoring(random_model(shape))


def lora(shape, folder):
    """Packed batches as `primo finetune` makes them, in a plain loop that needs no TRL."""
    from peft import LoraConfig, PeftModel, get_peft_model

    answer, labels = ENCODER.answer(SCORES)
    prompts = [ENCODER.prefix + ENCODER.tail(day) for day in made_up_days(BATCH)]
    rows = [{"input_ids": p + answer, "labels": [IGNORED] * len(p) + labels} for p in prompts]
    base = random_model(shape)
    assert takes_packed_rows(base, rows), "packed rows get other logits than padded ones"
    untuned = value_logits(base, ENCODER, prompts[0][len(ENCODER.prefix) :], SCORES)
    attention.adopt(base)
    base.gradient_checkpointing_enable({"use_reentrant": False})
    model = get_peft_model(
        base, LoraConfig(r=16, lora_alpha=16, target_modules=PROJECTIONS)
    ).train()
    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], 2e-4)
    batch = {
        name: one.to(DEVICE) if torch.is_tensor(one) else one for name, one in pack(rows).items()
    }

    def step():
        with torch.autocast(DEVICE.type, DTYPE, enabled=torch.float32 != DTYPE):
            loss = model(**batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    first = step()
    losses, seconds = timed(lambda: [step() for _ in range(STEPS)])
    speed = STEPS * batch["input_ids"].numel() / seconds
    print(f"  The loss went from {first:.2f} to {losses[-1]:.2f}, at {speed:,.0f} tokens a second.")
    assert losses[-1] < first, "the loss did not fall"

    base.set_attn_implementation("sdpa")
    logits = partial(
        value_logits, encoder=ENCODER, tail=prompts[0][len(ENCODER.prefix) :], scores=SCORES
    )
    trained = logits(base.eval())
    model.save_pretrained(folder / "lora")
    reloaded = PeftModel.from_pretrained(model.unload(), folder / "lora").eval().get_base_model()
    lost = comparison.logit_distance(logits(reloaded), trained) / comparison.logit_distance(
        trained, untuned
    )
    print(f"  Reloaded, the adapter differs by {lost:.2%} of its effect.")
    assert lost < 0.1, "the reloaded adapter is not the trained one"
    check_and_time_scoring(reloaded)


def qlora(engine, shape, folder):
    """`primo finetune` with the paper's recipe, and `primo score` with its adapter."""
    for library in ("bitsandbytes", "trl", *(["unsloth"] if engine == "unsloth" else [])):
        if not find_spec(library):
            raise ModuleNotFoundError(name=library)
    from primogpt.datasets.alpaca import make_example
    from primogpt.inference.local import Scorer
    from primogpt.training.finetuning import finetune
    from primogpt.training.recipe import Recipe

    if not (base := folder / "base").exists():
        random_model(shape).save_pretrained(base)
        ENCODER.tokenizer.save_pretrained(base)
    recipe = Recipe(engine=engine, warmup_steps=0, validation_share=0)
    days = made_up_days(STEPS * recipe.batch_size * recipe.accumulation_steps)
    examples = [make_example("ACME", "2024-01-03", "U2", day.articles, SCORES) for day in days]
    card, seconds = timed(lambda: finetune(examples, base, folder / engine, recipe))
    first, last = card.training["first_loss"], card.training["last_loss"]
    print(f"  The loss went from {first:.2f} to {last:.2f}, in {seconds:.0f} s with loading.")
    assert last < first, "the loss did not fall"
    scorer = Scorer(folder / engine).load()
    _, seconds = timed(lambda: scorer.score(days))
    print(f"  Reloaded, the adapter scores {len(days) / seconds:.1f} days a second.")


PARTS = {
    "Scoring": scoring,
    "LoRA on 16-bit weights": lora,
    "QLoRA with PEFT": partial(qlora, "peft"),
    "QLoRA with Unsloth": partial(qlora, "unsloth"),
}


def peak_gigabytes():
    """Of this process: on the GPU since the last call, or else in RAM since the start."""
    if DEVICE.type != "cuda":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    peak = torch.cuda.max_memory_allocated()
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="tiny" if DEVICE.type == "cpu" else "8b")
    parser.add_argument(
        "--save",
        nargs=2,
        metavar=("FOLDER", "TOKENIZER"),
        help="only write the model with this model's tokenizer, for the other benchmarks",
    )
    options, failed = parser.parse_args(), []
    shape = options.shape
    if options.save:
        folder, tokenizer = options.save
        random_model(shape).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
        return
    print(f"Shape {shape}, on {hardware.describe(DEVICE, DTYPE)}, torch {torch.__version__}.")
    if DEVICE.type == "cpu":
        print("No GPU is used, so these figures say nothing of one.")
    with tempfile.TemporaryDirectory() as folder:
        for name, part in PARTS.items():
            print(f"{name}:", flush=True)
            try:
                part(shape, Path(folder))
            except ModuleNotFoundError as error:
                print(f"  Skipped, since {error.name} is not installed.")
                continue
            except Exception:
                traceback.print_exc()
                failed.append(name)
            gc.collect()
            print(f"  Peak memory: {peak_gigabytes():.1f} GB.")
    print(f"Failed: {', '.join(failed)}." if failed else "Every part that ran has passed.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
