"""QLoRA fine-tuning, from instruction data to an adapter's folder."""

import gc
import hashlib
import json
import shutil
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from primogpt.datasets.alpaca import Example, ExampleSource, read_examples, schema_of
from primogpt.grading.labels import grade_model
from primogpt.models.cards import CARD, ModelCard
from primogpt.prompts.template import DEFAULT_DAY_TOKENS, day_text
from primogpt.prompts.tokens import Encoder
from primogpt.training.job import FinetuningJob, encode_example
from primogpt.training.processes import (
    is_main_process,
    join_processes,
    main_process_folder,
    process_count,
    run_job,
)
from primogpt.training.recipe import CPU_RECIPE, GPU_RECIPE, Recipe
from qtcore.errors import InputError, require_extra, unknown_name
from qtcore.progress import console
from qtcore.schema import SchemaSource
from qtcore.storage.workspace import refuse_loss, resumable

if TYPE_CHECKING:
    from primogpt.models.source import ModelSource

ADAPTER_FILES = (CARD, "adapter_config.json", "adapter_model.safetensors")
# However short the examples are, scoring keeps room for one headline of any length.
WHOLE_HEADLINE_TOKENS = 128


def finetune(
    data: ExampleSource,
    model: str | Path,
    out: str | Path,
    recipe: Recipe | str | Path | None = None,
    force: bool = False,
    *,
    schema: SchemaSource | None = None,
) -> ModelCard:
    """Train an adapter for a model on Alpaca data.

    An interrupted run resumes from its last checkpoint if it is started again with the same data,
    model and recipe. Under `accelerate launch`, the processes share each batch.

    Parameters
    ----------
    data
        Files, folders of files, records, or a table of records.
    model
        The base model's hub name or folder.
    out
        The adapter's folder.
    recipe
        A recipe, its TOML file or its name. By default the paper's on a GPU, and "cpu" elsewhere.
    force
        Replace an earlier adapter.
    schema
        The schema that the data must have. By default, the one in its instruction.

    Returns
    -------
    ModelCard
        What the adapter was trained on, and its validation figures.
    """
    out = Path(out).resolve()
    refuse_loss(out, force, ADAPTER_FILES)
    examples = read_examples(data)
    schema = schema_of(examples, schema)
    if recipe is not None and not isinstance(recipe, Recipe):
        recipe = Recipe.load(recipe)

    from primogpt.models.hardware import best_device, describe, require_memory

    join_processes()
    device = best_device()
    recipe = recipe or Recipe.load(GPU_RECIPE if device.type == "cuda" else CPU_RECIPE)
    recipe = recipe.shared_among(process_count())
    unsloth = uses_unsloth(recipe, on_gpu=device.type == "cuda")
    training, validation = split_examples(examples, recipe)
    source = _trainable_source(model, recipe, out)
    encoder = Encoder(source.encoder.tokenizer, schema)
    dtype, quantised = source.dtype(device), not source.is_export
    require_memory(source.base, source.weight_bytes(dtype, quantised), device)

    max_tokens = min(recipe.max_tokens, source.context)
    day_tokens = _day_tokens(training, encoder, max_tokens, recipe.day_tokens)
    rows = [
        [encode_example(example, encoder, max_tokens, day_tokens) for example in part]
        for part in (training, validation)
    ]
    method = {
        "engine": "unsloth" if unsloth else "peft",
        "processes": process_count(),
        "recipe": recipe.model_dump(),
    }
    card = ModelCard(
        base_model=source.name,
        base_revision=source.revision,
        base_weights=None if source.revision else source.fingerprint,
        quantised_base=quantised,
        knowledge_cutoff=source.card.knowledge_cutoff,
        feature_schema=schema,
        day_tokens=day_tokens,
        **_coverage(training, source.card),
    )
    job_in = partial(FinetuningJob, source.name, recipe, unsloth, quantised, rows[0], rows[1])
    if not is_main_process():
        run_job(job_in(main_process_folder(None)))
        return card

    console.print(
        f"Training {source.name} on {describe(device, dtype)} with {method['engine']}, on "
        f"{len(training):,} examples, and validating on {len(validation):,}.\n"
        f"Recipe: {recipe.summary(process_count())}."
    )
    work = hashlib.sha256(json.dumps([source.fingerprint, method, rows]).encode()).hexdigest()
    with resumable(out, work, force, unlisted=ADAPTER_FILES) as workspace:
        job = job_in(main_process_folder(workspace.scratch))
        losses = run_job(job)
        gc.collect()
        loss = losses.pop("validation_loss", None)
        card.training = method | losses
        # PEFT's README is an empty form.
        empty = shutil.ignore_patterns("README.md")
        shutil.copytree(job.adapter, workspace.folder, ignore=empty, dirs_exist_ok=True)
        card.write(workspace.folder)
        if validation:
            card.validation = {"loss": loss} | _validate(workspace.folder, validation, str(device))
            card.write(workspace.folder)
    return card


def _trainable_source(model: str | Path, recipe: Recipe, out: Path) -> "ModelSource":
    """The base model. All that scoring would refuse later is refused before any training."""
    from primogpt.models.source import ModelSource

    source = ModelSource(model)
    if source.adapter:
        raise InputError(f"{model} is an adapter. Give its base model, or `primo export` it first.")
    if Path(source.name).is_relative_to(out):
        raise InputError(
            f"{out} holds the base model, which the adapter needs. Choose another name."
        )
    source.require_trainable()
    _check_modules(recipe, list(source.layers()))
    return source


def _day_tokens(
    examples: list[Example], encoder: Encoder, max_tokens: int, limit: int | None
) -> int:
    """The budget for a day, in training and in scoring: no more than the examples show."""
    budget = min(limit or max_tokens, encoder.room(max_tokens))
    lengths = [encoder.count(day_text(example.day)) for example in examples if example.day]
    return min(budget, max(max(lengths, default=DEFAULT_DAY_TOKENS), WHOLE_HEADLINE_TOKENS))


def _check_modules(recipe: Recipe, layers: list[str]) -> None:
    """PEFT passes over a mistyped name as long as another one fits."""
    for name in recipe.modules:
        if not any(f".{layer}".endswith(f".{name}") for layer in layers):
            known = {layer.rpartition(".")[2] for layer in layers}
            raise unknown_name("entry of the recipe's modules", name, known)


def uses_unsloth(recipe: Recipe, on_gpu: bool) -> bool:
    if process_count() > 1:
        if recipe.engine == "unsloth":
            raise InputError('Unsloth trains in one process. Set engine = "peft" in the recipe.')
        return False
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


def _validate(adapter: Path, examples: list[Example], device: str) -> dict[str, Any]:
    """Figures for the saved adapter, scored just as `primo score` will."""
    from primogpt.inference.local import Scorer

    dates = sorted(str(example.date) for example in examples if example.date)
    figures: dict[str, Any] = {
        "examples": len(examples),
        "tickers": sorted({example.ticker for example in examples if example.ticker}),
        "dates": dates[:1] + dates[-1:],
    }
    if any(example.day and example.day.articles for example in examples):
        table = grade_model(Scorer(adapter, device=device), examples, cache=False)
        figures["agreement"] = json.loads(table.to_json(orient="index"))
    return figures
