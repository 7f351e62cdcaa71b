"""The one training loop, over a model that PEFT or Unsloth has prepared."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from transformers import PrinterCallback, TrainerCallback, set_seed
from trl import SFTConfig, SFTTrainer

from primogpt.models.attention import adopt
from primogpt.models.hardware import best_device, is_out_of_memory
from primogpt.models.loading import expand, keep_gradients_flowing, load_base
from primogpt.models.source import ModelSource
from primogpt.prompts.tokens import Row
from primogpt.training.job import FinetuningJob
from primogpt.training.packing import pack, pad, rescales_logits, takes_packed_rows
from qtcore.errors import InputError
from qtcore.progress import progress_bar

# Written into a checkpoint after everything else, so that a half-written one is never resumed.
COMPLETE = "complete"


class _Prepared(NamedTuple):
    """A model with a fresh adapter, the batches that it takes, and settings that it needs."""

    model: Any
    collate: Callable[[Sequence[Row]], dict[str, Any]]
    settings: dict[str, Any]


def train(job: FinetuningJob) -> dict[str, float]:
    """Train from the last checkpoint on, save the adapter, and give the losses."""
    marks = job.folder.glob(f"checkpoint-*/{COMPLETE}")
    steps = [int(mark.parent.name.removeprefix("checkpoint-")) for mark in marks]
    try:
        trainer = build_trainer(job)
        with progress_bar() as bar:
            trainer.add_callback(_Reporter(bar, trainer.accelerator))
            trainer.train(str(job.folder / f"checkpoint-{max(steps)}") if steps else None)
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise InputError(
                "Out of memory. Lower batch_size or max_tokens in the recipe."
            ) from None
        raise

    trained = (weight for weight in trainer.model.parameters() if weight.requires_grad)
    if not all(weight.isfinite().all() for weight in trained):
        raise InputError("Training diverged. Lower learning_rate in the recipe.")
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    figures = {"steps": trainer.state.global_step, "first_loss": losses[0], "last_loss": losses[-1]}
    if job.validation:
        figures["validation_loss"] = trainer.evaluate()["eval_loss"]
    if trainer.is_world_process_zero():
        trainer.model.save_pretrained(job.adapter, save_embedding_layers=False)
    return figures


def build_trainer(job: FinetuningJob) -> SFTTrainer:
    recipe, device = job.recipe, best_device()
    set_seed(recipe.seed)
    source = ModelSource(job.model)
    dtype = source.dtype(device)
    prepared = (_unsloth_model if job.unsloth else _peft_model)(job, source, device, dtype)
    settings = _Settings(
        output_dir=str(job.folder),
        optim=recipe.optimizer,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type=recipe.schedule,
        warmup_steps=recipe.warmup_steps,
        weight_decay=recipe.weight_decay,
        per_device_train_batch_size=recipe.batch_size,
        per_device_eval_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.accumulation_steps,
        num_train_epochs=recipe.epochs,
        seed=recipe.seed,
        gradient_checkpointing=recipe.gradient_checkpointing,
        use_cpu=device.type == "cpu",
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        remove_unused_columns=False,
        prediction_loss_only=True,
        save_steps=recipe.checkpoint_steps,
        save_total_limit=2,
        logging_steps=1,
        disable_tqdm=True,
        report_to="none",
        **prepared.settings,
    )
    trainer = SFTTrainer(
        prepared.model,
        settings,
        data_collator=prepared.collate,
        train_dataset=Dataset.from_list(job.training),
        eval_dataset=Dataset.from_list(job.validation) if job.validation else None,
        processing_class=source.encoder.tokenizer,
    )
    trainer.remove_callback(PrinterCallback)
    # TRL rounds the adapter to 16 bits, in which small updates are lost.
    for weight in prepared.model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
    return trainer


def _peft_model(
    job: FinetuningJob, source: ModelSource, device: torch.device, dtype: torch.dtype
) -> _Prepared:
    base = load_base(source, device, dtype, nf4=job.quantised)
    if job.recipe.expand_weights:
        base = expand(base)
    packs = takes_packed_rows(base, job.training + job.validation)
    # TRL's default loss saves memory by applying the head itself, and misses some models' scale.
    options = {"loss_type": "nll"} if rescales_logits(base) else {}
    if packs:
        adopt(base)
    model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", **_lora(job)))
    for module in model.modules():
        if isinstance(module, LoraLayer):
            # Autocast would only cast the input back again.
            module.cast_input_dtype_enabled = False
    return _Prepared(model, pack if packs else pad, options)


def _unsloth_model(
    job: FinetuningJob, source: ModelSource, device: torch.device, dtype: torch.dtype
) -> _Prepared:
    from unsloth import FastLanguageModel

    checkpointing = "unsloth" if job.recipe.gradient_checkpointing else False
    base, _ = FastLanguageModel.from_pretrained(
        source.base,
        revision=source.revision,
        max_seq_length=min(job.recipe.max_tokens, source.context),
        dtype=dtype,
        load_in_4bit=job.quantised,
        # Left alone, it spreads the layers over every GPU.
        device_map={"": device.index if device.type == "cuda" else str(device)},
        # Otherwise it fetches its own quantisation, which scoring would not reproduce.
        use_exact_model_name=True,
        use_gradient_checkpointing=checkpointing,
    )
    keep_gradients_flowing(base)
    model = FastLanguageModel.get_peft_model(
        base, use_gradient_checkpointing=checkpointing, random_state=job.recipe.seed, **_lora(job)
    )
    # Unsloth brings its own attention, which needs a row for each example.
    return _Prepared(model, pad, {})


def _lora(job: FinetuningJob) -> dict[str, Any]:
    return {
        "r": job.recipe.rank,
        "lora_alpha": job.recipe.alpha,
        "lora_dropout": job.recipe.dropout,
        "target_modules": list(job.recipe.modules),
    }


class _Settings(SFTConfig):
    @property
    def n_gpu(self) -> int:
        """A process has one GPU. Left alone, the trainer would split packed rows across all."""
        return min(super().n_gpu, 1)


class _Reporter(TrainerCallback):
    def __init__(self, bar: Any, accelerator: Any) -> None:
        self.bar, self.accelerator = bar, accelerator
        self.task = bar.add_task("Fine-tuning", total=None, visible=accelerator.is_main_process)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
        if "loss" in logs:
            self.bar.update(
                self.task,
                description=f"Fine-tuning, loss {logs['loss']:.3f}",
                completed=state.global_step,
                total=state.max_steps,
            )

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.accelerator.wait_for_everyone()
        Path(args.output_dir, f"checkpoint-{state.global_step}", COMPLETE).touch()
