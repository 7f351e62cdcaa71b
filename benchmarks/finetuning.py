"""Primo's fine-tuning against TRL's defaults, for one epoch of the PrimoGPT authors' examples.

    python benchmarks/finetuning.py AMD_data.json
    python benchmarks/finetuning.py AMD_data.json --examples 393 --model NAME

Both train the same NF4 model with the same LoRA and batches, on every article. TRL reads the
examples as they are; its limit of 1,024 tokens is lifted, since that would cut off the answers.
Loading is included. A CPU is timed in CPU seconds, and a GPU by the clock.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer

import primogpt
from primogpt.models.hardware import best_device, best_dtype
from primogpt.models.loading import load_base
from primogpt.models.source import ModelSource


def with_trl(records, model, recipe, folder):
    device = best_device()
    source = ModelSource(model)
    conversations = [
        {
            "prompt": [
                {"role": "system", "content": record["instruction"]},
                {"role": "user", "content": record["input"]},
            ],
            "completion": [{"role": "assistant", "content": record["response"]}],
        }
        for record in records
    ]
    SFTTrainer(
        load_base(source, device, best_dtype(device), nf4=True),
        SFTConfig(
            folder,
            max_length=None,
            num_train_epochs=1,
            per_device_train_batch_size=recipe.batch_size,
            gradient_accumulation_steps=recipe.accumulation_steps,
            use_cpu=device.type == "cpu",
            report_to="none",
        ),
        train_dataset=Dataset.from_list(conversations),
        processing_class=source.encoder.tokenizer,
        peft_config=LoraConfig(
            task_type="CAUSAL_LM", r=recipe.rank, target_modules=list(recipe.modules)
        ),
    ).train()


def with_primo(records, model, recipe, folder):
    primogpt.finetune(records, model, Path(folder) / "adapter", recipe)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--examples", type=int, default=8, help="spread evenly over the file")
    options = parser.parse_args()

    records = json.loads(options.data.read_bytes())
    records = records[:: max(1, len(records) // options.examples)][: options.examples]
    on_gpu = best_device().type == "cuda"
    whole = {"epochs": 1, "validation_share": 0, "max_tokens": 8_192, "day_tokens": None}
    recipe = primogpt.Recipe.load("llama-3.1-8b-a100" if on_gpu else "cpu", **whole)
    clock = time.perf_counter if on_gpu else time.process_time

    # Neither side should pay for the download.
    load_base(ModelSource(options.model), torch.device("cpu"), torch.bfloat16, nf4=False)
    seconds = []
    for train in (with_primo, with_trl):
        with tempfile.TemporaryDirectory() as folder:
            start = clock()
            train(records, options.model, recipe, folder)
            seconds.append(clock() - start)
    ours, theirs = seconds
    print(f"Primo {ours:.1f} s, TRL {theirs:.1f} s: {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
