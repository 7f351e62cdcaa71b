"""Training a small reader: all the layers of an encoder, and one head for each feature."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_file
from scipy.optimize import brentq
from torch import Tensor

from primogpt.models.hardware import best_dtype
from primogpt.models.heads import HEADS_FILE, Head, SmallReader, classify, reader_heads
from primogpt.models.source import ModelSource, quiet
from primogpt.training.recipe import ReaderRecipe
from qtcore.arrays import Floats, Integers
from qtcore.errors import InputError
from qtcore.progress import progress_bar
from qtcore.schema import Schema
from qtcore.storage.files import written_whole

# Batches are cut from runs of this many that are sorted by length, so that little is padding.
SORTED_BATCHES = 50
WARMUP_SHARE = 1 / 15
HEAD_LEARNING_RATE = 1e-3
MAX_GRADIENT_NORM = 5.0
# Added to each example's distance from the usual labels, so that none is ever left out for good.
LEAST_DISTANCE = 0.15


class ReaderTrainer:
    """Fits `rows` of tokens to their (rows, features) `labels`."""

    def __init__(
        self, schema: Schema, rows: Sequence[list[int]], labels: Floats, recipe: ReaderRecipe
    ) -> None:
        self.schema, self.rows, self.recipe = schema, rows, recipe
        self.heads = reader_heads(schema)
        self.labels = torch.tensor(labels, dtype=torch.float32)
        chances = sampling_chances(labels, recipe.examples_per_epoch)
        self.weights = torch.tensor(chances.mean() / chances, dtype=torch.float32)
        self.variance = max(float(labels.var(axis=0).mean()), 0.1)
        self.batches = plan_batches(np.array([len(row) for row in rows]), chances, recipe)

    def train(self, source: ModelSource, device: torch.device, out: Path, scratch: Path) -> float:
        """Write the reader to `out`, going on from any checkpoint in `scratch`. Gives the loss."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.recipe.seed)
            model = self._new_model(source, device)
        optimizer = self._optimizer(model)
        steps = len(self.batches)
        schedule = transformers.get_linear_schedule_with_warmup(
            optimizer, int(WARMUP_SHARE * steps), steps
        )
        parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "schedule": schedule}
        checkpoint, losses = scratch / "checkpoint.pt", []
        if checkpoint.exists():
            saved = torch.load(checkpoint, map_location=device)
            losses = saved["losses"]
            for name, part in parts.items():
                part.load_state_dict(saved[name])

        # float16 would need its gradients scaled, and a reader is small enough for float32.
        in_bfloat16 = best_dtype(device) == torch.bfloat16
        with progress_bar() as bar:
            task = bar.add_task(f"Training for {steps:,} steps", total=steps, completed=len(losses))
            for batch in self.batches[len(losses) :]:
                with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                    logits = classify(model, [self.rows[n] for n in batch])
                loss = self._loss(logits.cpu(), batch)
                if not loss.isfinite():
                    raise InputError("The loss is not a number. Lower the recipe's learning_rate.")
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                losses.append(loss.item())
                bar.advance(task)
                if len(losses) % self.recipe.checkpoint_steps == 0:
                    state = {name: part.state_dict() for name, part in parts.items()}
                    with written_whole(checkpoint) as draft:
                        torch.save(state | {"losses": losses}, draft)
        with quiet():
            model.body.save_pretrained(out)
        save_file(model.heads.state_dict(), out / HEADS_FILE)
        return float(np.mean(losses))

    def _new_model(self, source: ModelSource, device: torch.device) -> SmallReader:
        """The encoder, whose new heads start at the labels' frequencies. It has no dropout."""
        # On a CPU, the fused attention's backward pass takes a third of each step.
        attention = "eager" if device.type == "cpu" else None
        body = source.load(
            transformers.AutoModel, dtype=torch.float32, attn_implementation=attention
        )
        # Half of a small encoder's weights are embeddings, most of which a batch never uses.
        body.get_input_embeddings().requires_grad_(False)
        model = SmallReader(body, self.schema)
        counts = [
            (self.labels[:, [column]] == torch.tensor(head.values)).sum(0) + 1
            for column, head in enumerate(self.heads)
        ]
        torch.nn.init.normal_(model.heads.weight, std=0.02)
        model.heads.bias.data = torch.cat([(count / count.sum()).log() for count in counts])
        return model.to(device).eval()

    def _optimizer(self, model: SmallReader) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in model.body.parameters() if weight.requires_grad]},
            {"params": model.heads.parameters(), "lr": HEAD_LEARNING_RATE},
        ]
        return torch.optim.AdamW(groups, lr=self.recipe.learning_rate, fused=True)

    def _loss(self, logits: Tensor, batch: Integers) -> Tensor:
        """The squared error of each expected value, and a little cross-entropy."""
        total = torch.zeros(len(batch))
        for head, labels in zip(self.heads, self.labels[batch].T, strict=True):
            total += (head.read(logits, soft=True) - labels) ** 2 / self.variance
            total += self.recipe.cross_entropy * _surprise(head, logits, labels)
        return (total * self.weights[batch]).mean()


def _surprise(head: Head, logits: Tensor, labels: Tensor) -> Tensor:
    places = (labels - head.values[0]).long()
    return torch.nn.functional.nll_loss(head.log_chances(logits), places, reduction="none")


def sampling_chances(labels: Floats, wanted: int) -> Floats:
    """Each example's chance of being in an epoch of about `wanted` examples.

    Most news moves nothing, and teaches little once the reader knows that. So the chance grows
    with the labels' distance from the usual ones. The loss is divided by it, and stays unbiased.
    """
    if wanted >= len(labels):
        return np.ones(len(labels))
    spread = np.maximum(labels.std(axis=0), 1e-9)
    distance = (np.abs(labels - np.median(labels, axis=0)) / spread).mean(axis=1) + LEAST_DISTANCE
    factor = brentq(lambda x: np.minimum(x * distance, 1).sum() - wanted, 0, 1 / distance.min() + 1)
    return np.minimum(factor * distance, 1)


def plan_batches(lengths: Integers, chances: Floats, recipe: ReaderRecipe) -> list[Integers]:
    """The examples of every step. A small data set gets more epochs, to reach `min_steps`."""
    random, size = np.random.default_rng(recipe.seed), recipe.batch_size
    epochs = max(recipe.epochs, recipe.min_steps / math.ceil(chances.sum() / size))
    batches: list[Integers] = []
    for _ in range(math.ceil(epochs)):
        drawn = random.permutation(np.flatnonzero(random.random(len(chances)) < chances))
        runs = np.split(drawn, range(SORTED_BATCHES * size, len(drawn), SORTED_BATCHES * size))
        ordered = np.concatenate([run[np.argsort(lengths[run], kind="stable")] for run in runs])
        epoch = [ordered[start : start + size] for start in range(0, len(ordered), size)]
        batches += [epoch[n] for n in random.permutation(len(epoch))]
    return batches[: math.ceil(len(batches) * epochs / math.ceil(epochs))]
