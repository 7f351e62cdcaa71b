"""Primo's scoring against one `generate` call a day, on the same model, precision and articles.

    python benchmarks/scoring.py NEWS PRICES
    python benchmarks/scoring.py NEWS PRICES --model meta-llama/Llama-3.1-8B-Instruct --days 256

`generate` gets Primo's own short prompt, and is held to the length of a correct answer, so that an
untuned model neither stops early nor rambles. Loading is left out. A CPU is timed in CPU seconds,
and a GPU by the clock.
"""

import argparse
import time
from functools import partial

import torch

import primogpt
from primogpt.prompts.answers import answer_text

TYPICAL_SCORES = (2, 0, -1, -1, 1, 1, 0)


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
    days = list(dict.fromkeys(scorer.fit(day) for day in selected.days if day.articles))
    days = days[:: max(1, len(days) // options.days)][: options.days]
    prompts = [encoder.prefix + encoder.tail(day) for day in days]
    length = sum(map(len, prompts)) / len(days)
    print(f"{options.model}, {scorer.dtype}, {device}: {len(days)} prompts of {length:.0f} tokens")

    scorer.score(days[:2])
    ours = seconds(lambda: scorer.score(days), device) / len(days)
    print(f"{'Primo':45} {ours:7.3f} s a day", flush=True)

    source, dtype, scorer = scorer.source, scorer.dtype, None
    model = source.load(device, dtype)
    generate_each(model, prompts[:1], 4)
    answers = {
        "the features' names": encoder.count(answer_text(TYPICAL_SCORES)),
        "Primo's short keys": len(encoder.answer(TYPICAL_SCORES)[0]),
    }
    for name, tokens in answers.items():
        theirs = seconds(partial(generate_each, model, prompts, tokens), device) / len(days)
        title = f"generate, {tokens} tokens with {name}"
        print(f"{title:45} {theirs:7.3f} s a day, {theirs / ours:.1f} times as long", flush=True)


if __name__ == "__main__":
    main()
