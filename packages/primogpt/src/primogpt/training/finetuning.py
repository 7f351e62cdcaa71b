"""QLoRA fine-tuning, from instruction data to an adapter's folder."""

import gc
import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from primogpt.datasets.alpaca import Example, ExampleSource, read_examples
from primogpt.grading.labels import grade_model
from primogpt.models.cards import ModelCard, check_model_folder
from primogpt.training.job import FinetuningJob, encode_example
from primogpt.training.recipe import CPU_RECIPE, GPU_RECIPE, Recipe
from qtcore.errors import InputError, require_extra, unknown_name
from qtcore.progress import console
from qtcore.storage.files import written_whole


def finetune(
    data: ExampleSource,
    model: str | Path,
    out: str | Path,
    recipe: Recipe | str | Path | None = None,
    force: bool = False,
) -> ModelCard:
    """Train an adapter for `model` on Alpaca data, and save it in the folder `out`.

    Without a recipe, the paper's is used on a GPU and a small one elsewhere. An interrupted run
    resumes from its last checkpoint if it is started again with the same data, model and recipe.
    """
    out = Path(out).resolve()
    check_model_folder(out, force)
    examples = read_examples(data)
    if recipe is not None and not isinstance(recipe, Recipe):
        recipe = Recipe.load(recipe)

    from primogpt.models.loading import ModelSource, best_device

    on_gpu = best_device().type == "cuda"
    recipe = recipe or Recipe.load(GPU_RECIPE if on_gpu else CPU_RECIPE)
    training, validation = split_examples(examples, recipe)
    source = ModelSource(model)
    if source.adapter:
        raise InputError(f"{model} is an adapter. Give its base model, or `primo export` it first.")
    if Path(source.name).is_relative_to(out):
        raise InputError(
            f"{out} holds the base model, which the adapter needs. Choose another name."
        )

    _check_modules(recipe, source.layers())
    max_tokens = min(recipe.max_tokens, source.context)
    day_tokens = min(recipe.day_tokens or max_tokens, source.encoder.room(max_tokens))
    rows = [
        [encode_example(example, source.encoder, max_tokens, day_tokens) for example in part]
        for part in (training, validation)
    ]
    unsloth = uses_unsloth(recipe, on_gpu)
    identity = json.dumps([source.fingerprint, recipe.model_dump(), unsloth, rows])
    console.print(f"Training on {len(training)} examples and validating on {len(validation)}.")

    with _workspace(out, identity) as folder:
        job = FinetuningJob(source.name, recipe, unsloth, rows[0], rows[1], folder)
        losses = job.run()
        gc.collect()
        loss = losses.pop("validation_loss", None)
        card = ModelCard(
            base_model=source.name,
            base_revision=source.revision,
            knowledge_cutoff=source.card.knowledge_cutoff,
            day_tokens=day_tokens,
            **_coverage(training, source.card),
            training={"engine": "unsloth" if unsloth else "peft", "recipe": recipe.model_dump()}
            | losses,
        )
        card.write(job.adapter)
        if validation:
            card.validation = {"loss": loss} | _validate(job.adapter, validation)
            card.write(job.adapter)
        with written_whole(out) as draft:
            # PEFT's README is an empty form.
            shutil.copytree(job.adapter, draft, ignore=shutil.ignore_patterns("README.md"))
    return card


def _check_modules(recipe: Recipe, layers: list[str]) -> None:
    """PEFT passes over a mistyped name as long as another one fits."""
    for name in recipe.modules:
        if not any(f".{layer}".endswith(f".{name}") for layer in layers):
            known = {layer.rpartition(".")[2] for layer in layers}
            raise unknown_name("entry of the recipe's modules", name, known)


def uses_unsloth(recipe: Recipe, on_gpu: bool) -> bool:
    if recipe.engine == "unsloth":
        require_extra("unsloth", "unsloth")
        return True
    return recipe.engine == "auto" and on_gpu and find_spec("unsloth") is not None


def split_examples(examples: list[Example], recipe: Recipe) -> tuple[list[Example], list[Example]]:
    """Training and validation examples. Validation takes whole tickers, or else the last dates.

    Examples without dates are taken to be in order of time.
    """
    if recipe.validation_tickers:
        known = {example.ticker for example in examples if example.ticker}
        for ticker in set(recipe.validation_tickers) - known:
            raise unknown_name("validation ticker", ticker, known)
        held = [example.ticker in recipe.validation_tickers for example in examples]
    else:
        share = recipe.validation_share
        dates = sorted({example.date for example in examples if example.date})
        undated = [n for n, example in enumerate(examples) if not example.date]
        last = {item for part in (dates, undated) for item in _last_share(part, share)}
        held = [(example.date or n) in last for n, example in enumerate(examples)]
    if all(held):
        raise InputError("validation_tickers leaves nothing to train on. Name fewer tickers.")
    training = [example for example, out in zip(examples, held, strict=True) if not out]
    return training, [example for example, out in zip(examples, held, strict=True) if out]


def _last_share(items: Sequence[Any], share: float) -> Sequence[Any]:
    return items[len(items) - int(share * len(items)) :]


def _coverage(examples: list[Example], base: ModelCard) -> dict[str, Any]:
    """What the examples cover, added to what the base model was already tuned on."""
    known = [example.date for example in examples] + [base.trained_from, base.trained_through]
    dates = list(filter(None, known))
    return {
        "examples": base.examples + len(examples),
        "undated_examples": base.undated_examples + sum(not example.date for example in examples),
        "tickers": sorted({*base.tickers, *filter(None, (item.ticker for item in examples))}),
        "teachers": sorted({*base.teachers, *filter(None, (item.teacher for item in examples))}),
        "trained_from": min(dates, default=None),
        "trained_through": max(dates, default=None),
    }


def _validate(adapter: Path, examples: list[Example]) -> dict[str, Any]:
    """Figures for the saved adapter, scored just as `primo score` will."""
    dates = sorted(str(example.date) for example in examples if example.date)
    figures: dict[str, Any] = {
        "examples": len(examples),
        "tickers": sorted({example.ticker for example in examples if example.ticker}),
        "dates": dates[:1] + dates[-1:],
    }
    if any(example.day and example.day.articles for example in examples):
        table = grade_model(adapter, examples, cache=False)
        figures["agreement"] = json.loads(table.to_json(orient="index"))
    return figures


@contextmanager
def _workspace(out: Path, identity: str) -> Iterator[Path]:
    """A folder beside `out` for this very run's checkpoints, removed once the run has succeeded."""
    root = out.with_name(f".{out.name}.checkpoints")
    root.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(root / "lock", timeout=0):
            yield root / hashlib.sha256(identity.encode()).hexdigest()[:16]
    except Timeout:
        raise InputError(
            f"Another run is training {out}. Wait for it, or choose another name."
        ) from None
    shutil.rmtree(root)
