"""Fine-tuning, from instruction data to the folder of an adapter or a small reader."""

import gc
import hashlib
import json
import shutil
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from primogpt.datasets.alpaca import Example, ExampleSource, anonymised, read_examples, schema_of
from primogpt.models.cards import CARD, ModelCard
from primogpt.prompts.template import DEFAULT_DAY_TOKENS, day_text
from primogpt.prompts.tokens import Encoder
from primogpt.training.examples import coverage, split_examples, validate
from primogpt.training.job import FinetuningJob, encode_example
from primogpt.training.processes import (
    is_main_process,
    join_processes,
    main_process_folder,
    process_count,
    run_job,
)
from primogpt.training.recipe import CPU_RECIPE, GPU_RECIPE, ReaderRecipe, Recipe, RecipeSource
from qtcore.errors import InputError, require_extra, unknown_name
from qtcore.progress import console
from qtcore.schema import Schema, SchemaSource
from qtcore.storage.provenance import MARKET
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
    recipe: RecipeSource | None = None,
    force: bool = False,
    *,
    schema: SchemaSource | None = None,
    anonymise: bool = False,
) -> ModelCard:
    """Train a QLoRA adapter for a language model, or a small reader from an encoder.

    An interrupted run resumes from its last checkpoint if it is started again with the same data,
    model and recipe. Under `accelerate launch`, the processes share each batch.

    Parameters
    ----------
    data
        Instruction data, as files, folders of files, records or a DataFrame of records.
    model
        The base model's hub name or folder.
    out
        The folder to write.
    recipe
        A `Recipe`, its TOML file or its name. The default is the paper's on a GPU, and "cpu"
        elsewhere. An encoder takes a `ReaderRecipe` or its file.
    force
        Replace an earlier model in `out`.
    schema
        The schema that the data must have. The default is the one in its instruction.
    anonymise
        Replace each ticker and its company's names. The model then scores in the same way.

    Returns
    -------
    ModelCard
        What the model was trained on, and its validation figures.
    """
    out = Path(out).resolve()
    refuse_loss(out, force, ADAPTER_FILES)
    examples = read_examples(data)
    schema = schema_of(examples, schema)
    examples = anonymised(examples) if anonymise else examples
    join_processes()
    source = _trainable_source(model, out)
    if source.is_encoder:
        return _train_reader(examples, schema, source, out, ReaderRecipe.load(recipe), force)
    if isinstance(recipe, ReaderRecipe):
        raise InputError(f"{model} is not an encoder. Give a Recipe in place of the ReaderRecipe.")
    if recipe is not None and not isinstance(recipe, Recipe):
        recipe = Recipe.load(recipe)
    return _train_adapter(examples, schema, source, out, recipe, force)


def _train_reader(
    examples: list[Example],
    schema: Schema,
    source: "ModelSource",
    out: Path,
    recipe: ReaderRecipe,
    force: bool,
) -> ModelCard:
    import numpy as np

    from primogpt.models.hardware import best_device
    from primogpt.training.readers import ReaderTrainer

    if process_count() > 1:
        raise InputError("A small reader trains in one process. Start it without a launcher.")
    if other := next((example for example in examples if not example.day), None):
        raise InputError(
            f"The example {other.instruction[:40]!r} is not a day of news with its scores, and an "
            "encoder can learn nothing else. Give data from `primo label`, or PrimoGPT's own."
        )
    device, passages = best_device(), source.passages
    training, validation = split_examples(examples, recipe)
    day_tokens = min(recipe.day_tokens, passages.room(source.context))
    rows = [passages.tail(passages.fit(one.day, day_tokens)) for one in training if one.day]
    labels = [example.scores for example in training]
    trainer = ReaderTrainer(schema, rows, np.array(labels, float), recipe)
    card = _new_card(source, schema, training, day_tokens, quantised=False)
    console.print(
        f"Training {source.name} as a small reader of {schema} on {device}, on "
        f"{len(training):,} examples, and validating on {len(validation):,}."
    )
    method = {"engine": "transformers", "recipe": recipe.model_dump()}
    work = fingerprint(source.fingerprint, method, schema.model_dump(), rows, labels)
    with resumable(out, work, force, unlisted=ADAPTER_FILES) as workspace:
        loss = trainer.train(source, device, workspace.folder, workspace.scratch)
        passages.tokenizer.save_pretrained(workspace.folder)
        card.training = method | {"steps": len(trainer.batches), "training_loss": loss}
        card.write(workspace.folder)
        if validation:
            card.validation = validate(workspace.folder, validation, str(device), soft=True)
            card.write(workspace.folder)
    return card


def _train_adapter(
    examples: list[Example],
    schema: Schema,
    source: "ModelSource",
    out: Path,
    recipe: Recipe | None,
    force: bool,
) -> ModelCard:
    from primogpt.models.hardware import best_device, describe, require_memory

    device = best_device()
    recipe = recipe or Recipe.load(GPU_RECIPE if device.type == "cuda" else CPU_RECIPE)
    recipe = recipe.shared_among(process_count())
    unsloth = uses_unsloth(recipe, on_gpu=device.type == "cuda")
    training, validation = split_examples(examples, recipe)
    _check_modules(recipe, list(source.layers()))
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
    card = _new_card(source, schema, training, day_tokens, quantised)
    job_in = partial(FinetuningJob, source.name, recipe, unsloth, quantised, rows[0], rows[1])
    if not is_main_process():
        run_job(job_in(main_process_folder(None)))
        return card

    console.print(
        f"Training {source.name} on {describe(device, dtype)} with {method['engine']}, on "
        f"{len(training):,} examples, and validating on {len(validation):,}.\n"
        f"Recipe: {recipe.summary(process_count())}."
    )
    work = fingerprint(source.fingerprint, method, rows)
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
            # The reaction to almost any news rounds to none, which says nothing of a model.
            soft = MARKET in card.teachers
            card.validation = {"loss": loss} | validate(
                workspace.folder, validation, str(device), soft
            )
            card.write(workspace.folder)
    return card


def fingerprint(*work: object) -> str:
    return hashlib.sha256(json.dumps(work, default=str).encode()).hexdigest()


def _new_card(
    source: "ModelSource", schema: Schema, training: list[Example], day_tokens: int, quantised: bool
) -> ModelCard:
    return ModelCard(
        base_model=source.name,
        base_revision=source.revision,
        base_weights=None if source.revision else source.fingerprint,
        quantised_base=quantised,
        knowledge_cutoff=source.card.knowledge_cutoff,
        feature_schema=schema,
        day_tokens=day_tokens,
        **coverage(training, source.card),
    )


def _trainable_source(model: str | Path, out: Path) -> "ModelSource":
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
