"""Primo's scoring against `generate` and llama.cpp, on the same model, precision and articles.

    python benchmarks/scoring.py NEWS PRICES
    LLAMA_CPP=llama.cpp/ python benchmarks/scoring.py NEWS PRICES
    python benchmarks/scoring.py NEWS PRICES --model meta-llama/Llama-3.1-8B-Instruct --days 256

`generate` gets Primo's own short prompt, one day a call, and is held to the length of a correct
answer, so that an untuned model neither stops early nor rambles. llama.cpp, which is set up as
tests/support/llama_server.py says, gets Primo's token ids and keeps their common prefix. Only the
server's own time counts. Loading is left out. A CPU is timed in CPU seconds, and a GPU by the
clock.
"""

import argparse
import os
import runpy
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import psutil
import torch

import primogpt
from primogpt.models.loading import load_model

TYPICAL_SCORES = (2, 0, -1, -1, 1, 1, 0)
SLOTS = 8
BFLOAT16_CACHE = ["-fa", "off", "-ctk", "bf16", "-ctv", "bf16", "--cache-ram", "0"]


def seconds(work, device):
    if device.type == "cpu":
        start = time.process_time()
        work()
        return time.process_time() - start
    torch.accelerator.synchronize()
    start = time.perf_counter()
    work()
    torch.accelerator.synchronize()
    return time.perf_counter() - start


def generate_each(model, prompts, answer_tokens):
    for prompt in prompts:
        tokens = torch.tensor([prompt], device=model.device)
        model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            do_sample=False,
            min_new_tokens=answer_tokens,
            max_new_tokens=answer_tokens,
            pad_token_id=0,
        )


def generate_at_server(url, encoder, days):
    """The whole answer in one request, under a grammar of its very tokens."""

    def spelled(tokens):
        return " ".join(f"<[{token}]>" for token in tokens)

    parts = (
        f"{spelled(key)} ({' | '.join(map(spelled, encoder.values[name]))})"
        for name, key in encoder.keys.items()
    )
    request = {"grammar": f"root ::= {' '.join(parts)}", "temperature": 0, "max_tokens": 99}

    def ask(day):
        prompt = {"prompt": encoder.prefix + encoder.tail(day)}
        httpx.post(f"{url}/completions", json=request | prompt, timeout=None).raise_for_status()

    with ThreadPoolExecutor(SLOTS) as pool:
        list(pool.map(ask, days))


def llama_cpp_seconds(scorer, days, warm_up):
    """Each way of asking llama.cpp, and its CPU seconds on a fresh server."""
    helpers = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/llama_server.py"))

    def fed(url, days):
        primogpt.ServerScorer(url, scorer.source.name, day_tokens=scorer.day_tokens).score(days)

    def generating(url, days):
        generate_at_server(url, scorer.encoder, days)

    ways = [
        ("llama.cpp, fed the keys by --server", fed, []),
        ("the same, with a bfloat16 cache", fed, BFLOAT16_CACHE),
        ("llama.cpp, generating under a grammar", generating, []),
    ]
    context = SLOTS * (scorer.day_tokens + 256)
    options = ["--threads", torch.get_num_threads(), "--parallel", SLOTS, "--ctx-size", context]
    precision = {torch.bfloat16: "bf16", torch.float32: "f32"}[scorer.dtype]
    with tempfile.TemporaryDirectory() as folder:
        gguf = helpers["convert"](scorer.source.base_folder, Path(folder, "model.gguf"), precision)
        for title, work, flags in ways:
            with helpers["llama_server"](gguf, *options, *flags) as (url, process):
                work(url, warm_up)
                before = sum(psutil.Process(process.pid).cpu_times()[:2])
                work(url, days)
                yield title, sum(psutil.Process(process.pid).cpu_times()[:2]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("news")
    parser.add_argument("prices")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--days", type=int, default=32, help="spread evenly over the news")
    parser.add_argument("--day-tokens", type=int)
    options = parser.parse_args()

    scorer = primogpt.Scorer(options.model, day_tokens=options.day_tokens)
    encoder, device = scorer.encoder, scorer.device
    selected = primogpt.select_days(options.news, options.prices)
    every = list(dict.fromkeys(scorer.fit(day) for day in selected.days if day.articles))
    days = every[:: max(1, len(every) // options.days)][: options.days]
    warm_up = sorted(set(every) - set(days), key=lambda day: len(encoder.tail(day)))[:SLOTS]
    prompts = [encoder.prefix + encoder.tail(day) for day in days]
    length = sum(map(len, prompts)) / len(days)
    print(f"{options.model}, {scorer.dtype}, {device}: {len(days)} prompts of {length:.0f} tokens")

    scorer.load().score(warm_up)
    ours = seconds(partial(scorer.score, days), device)

    def report(title, total):
        print(f"{title:40} {total / len(days):6.3f} s a day, {total / ours:4.1f} x", flush=True)

    report("Primo", ours)
    if "LLAMA_CPP" in os.environ and device.type == "cpu" and not scorer.source.adapter:
        for title, total in llama_cpp_seconds(scorer, days, warm_up):
            report(title, total)

    source, dtype, scorer = scorer.source, scorer.dtype, None
    model = load_model(source, device, dtype)
    generate_each(model, prompts[:1], 4)
    tokens = len(encoder.answer(TYPICAL_SCORES)[0])
    report(
        f"generate, {tokens} tokens",
        seconds(partial(generate_each, model, prompts, tokens), device),
    )


if __name__ == "__main__":
    main()
