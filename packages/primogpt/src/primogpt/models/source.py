"""Finding a model or an adapter, and all that can be known of it without reading its weights."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars
from safetensors import SafetensorError

from primogpt.models.cards import CARD, ModelCard, knowledge_cutoff
from primogpt.models.hardware import best_dtype, precise_dtype
from primogpt.models.heads import HEADS_FILE, Head, reader_heads, stock_heads
from primogpt.models.identity import ADAPTER_CONFIG, identity, version_1_identity
from primogpt.prompts.passages import PassageEncoder
from primogpt.prompts.tokens import Encoder
from qtcore.errors import InputError
from qtcore.schema import PAPER_SCHEMA, Schema, SchemaSource
from qtcore.storage.provenance import Provenance


class ModelSource:
    """A model or an adapter, by its hub name or its folder.

    One that Primo trained keeps its schema, and a classifier has that of its labels. Any other
    is asked `schema`, or the paper's.
    """

    def __init__(self, name: str | Path, schema: SchemaSource | None = None) -> None:
        given = Path(name)
        if not given.is_dir() and (given.exists() or given.is_absolute()):
            raise InputError(f"{name} is not a folder. Give a model's folder or its hub name.")
        self.name = str(given.resolve()) if given.is_dir() else str(name)
        folder = _folder(self.name)
        self.adapter = folder if (folder / ADAPTER_CONFIG).is_file() else None
        card = ModelCard.read(folder)
        self.trained_by_primo = card is not None

        self.base, revision = self._find_base(card)
        self.base_folder = _folder(self.base, revision) if self.adapter else folder
        # The hub's cache names each snapshot after its commit.
        self.revision = None if Path(self.base).is_dir() else self.base_folder.name
        self.config = self.load(transformers.AutoConfig)
        trained_on = card.base_weights if card and self.adapter and not self.revision else None
        if trained_on and trained_on != identity(self.base_folder, None):
            raise InputError(
                f"The model in {self.base} has changed since {name} was trained on it. Put the "
                "earlier files back, or train again."
            )
        asked = schema or PAPER_SCHEMA
        self.heads: list[Head] = []
        if self.is_reader and card:
            self.heads = reader_heads(card.feature_schema)
        elif self.is_classifier:
            asked, self.heads = stock_heads(self.config, self.name)
        self.card = card or ModelCard(
            base_model=self.base,
            base_revision=self.revision,
            knowledge_cutoff=knowledge_cutoff(self.base),
            feature_schema=Schema.load(asked),
            shows_move=not self.is_classifier,
        )
        self.card.feature_schema.require(schema, self.name)

    @property
    def is_classifier(self) -> bool:
        """Whether the model gives labels in place of text, as a small reader does."""
        designs = self.config.architectures or ()
        return self.is_reader or any(name.endswith("SequenceClassification") for name in designs)

    @property
    def is_reader(self) -> bool:
        return self.trained_by_primo and (self.base_folder / HEADS_FILE).is_file()

    @property
    def is_encoder(self) -> bool:
        """Whether fine-tuning it gives a small reader, and not an adapter."""
        reads_both_ways = type(self.config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        return self.is_classifier or (
            reads_both_ways and not getattr(self.config, "is_decoder", False)
        )

    @cached_property
    def passages(self) -> PassageEncoder:
        return PassageEncoder(self.load(transformers.AutoTokenizer), self.context)

    @cached_property
    def encoder(self) -> Encoder:
        if self.is_classifier:
            raise InputError(f"{self.name} is a classifier, which takes no --server. Leave it out.")
        if self.is_encoder:
            raise InputError(
                f"{self.name} is an encoder without a trained head, so it gives no scores. Train "
                "it with `primo finetune`."
            )
        return Encoder(self.load(transformers.AutoTokenizer), self.card.feature_schema)

    @property
    def context(self) -> int:
        """The longest sequence that the model takes."""
        return getattr(self.config.get_text_config(), "max_position_embeddings", None) or 8_192

    @property
    def quantisation(self) -> str | None:
        """The method by which the stored weights are quantised, such as "awq"."""
        settings = getattr(self.config, "quantization_config", None)
        return settings.get("quant_method", "bitsandbytes") if settings else None

    @property
    def is_export(self) -> bool:
        """Whether the base's weights hold a merged adapter, which rounding would wear away."""
        return (self.base_folder / CARD).is_file()

    def dtype(self, device: torch.device, fastest: torch.dtype | None = None) -> torch.dtype:
        """The fastest precision that keeps what the model has learned.

        `fastest` is the best of a device that is on another machine.
        """
        if not self.is_export or self.is_classifier or self.config.dtype == torch.bfloat16:
            return fastest or best_dtype(device)
        return precise_dtype(device) if self.config.dtype == torch.float16 else torch.float32

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the weights or the tokenizer do."""
        return identity(self.revision or self.base_folder, self.adapter)

    def provenance(self, runner: str, soft: bool, day_tokens: int) -> Provenance:
        """The record for a feature file. `runner` is the number format, or the server."""
        record = self.card.provenance(self.name, self.fingerprint, runner, soft, day_tokens)
        earlier = version_1_identity(self.revision or self.base_folder, self.adapter)
        return record.model_copy(update={"version_1_weights": earlier})

    def require_known_prompt(self) -> None:
        if self.adapter and not self.trained_by_primo:
            raise InputError(
                f"{self.name} has no {CARD}, so it was trained on a prompt that is not Primo's, "
                "and its scores may mean nothing. Train an adapter with `primo finetune`, or pass "
                "--allow-unknown-prompt."
            )

    def require_trainable(self) -> None:
        """Refuse weights that can be neither quantised to NF4 nor merged with an adapter."""
        if self.quantisation not in (None, "bitsandbytes"):
            raise InputError(
                f"{self.base} is quantised with {self.quantisation}, which QLoRA cannot build on. "
                "Use the model's 16-bit version."
            )

    @cached_property
    def skeleton(self) -> Any:
        """The base model's modules, without weights."""
        if type(self.config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise InputError(
                f"{self.base} is a {self.config.model_type} model, which does not continue text. "
                "Give a causal language model, such as Llama."
            )
        with reading(self.base), torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(deepcopy(self.config))

    def layers(self) -> dict[str, Any]:
        """The layers that can take an adapter or be quantised, by name."""
        kinds = torch.nn.Linear | transformers.Conv1D
        modules = self.skeleton.base_model.named_modules()
        return {name: part for name, part in modules if isinstance(part, kinds)}

    def weight_bytes(self, dtype: torch.dtype, nf4: bool) -> float:
        """The least memory that the base's weights take."""
        total = self.skeleton.num_parameters()
        if self.quantisation:
            return total / 2
        small = sum(layer.weight.numel() for layer in self.layers().values()) if nf4 else 0
        return small / 2 + (total - small) * dtype.itemsize

    def load(self, kind: Any, **options: Any) -> Any:
        """A part of the base model, by the class of Transformers that reads it."""
        with reading(self.base):
            return kind.from_pretrained(self.base, revision=self.revision, **options)

    def _find_base(self, card: ModelCard | None) -> tuple[str, str | None]:
        if not self.adapter:
            return self.name, None
        if card:
            base, revision = card.base_model, card.base_revision
        else:
            from peft import PeftConfig

            with reading(self.name):
                settings = PeftConfig.from_pretrained(str(self.adapter))
            if settings.is_prompt_learning or not settings.base_model_name_or_path:
                raise InputError(f"{self.name} is not an adapter of a named model's weights.")
            base, revision = settings.base_model_name_or_path, settings.revision
        if Path(base).is_absolute() and not Path(base).is_dir():
            raise InputError(
                f"{self.name} was trained on {base}, which is not here. Put the model there, or "
                f"give its place in {CARD if card else ADAPTER_CONFIG}."
            )
        return base, revision


def _folder(name: str, revision: str | None = None) -> Path:
    """A folder with the model's settings and card, and with its weights if it is an adapter."""
    if Path(name).is_dir():
        return Path(name).resolve()
    wanted = ["config.json", CARD, HEADS_FILE, ADAPTER_CONFIG, "adapter_model.*", "tokenizer.model"]
    with reading(name), disable_progress_bars():
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted))


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back the libraries' bars, and their advice on kernels that Primo does not use."""
    loggers = [logging.getLogger("bitsandbytes"), logging.getLogger("transformers.integrations")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    hook = transformers.logging.set_tqdm_hook(
        lambda bar, args, kwargs: bar(*args, **{**kwargs, "disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(hook)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Explain the ways in which the libraries fail to load a model."""
    try:
        with quiet():
            yield
    except torch.OutOfMemoryError:
        raise InputError(
            f"{name} does not fit in the GPU's free memory. Use a smaller model."
        ) from None
    except (ImportError, OSError, ValueError, SafetensorError, UserWarning) as error:
        cause = str(error).strip().partition("\n")[0][:400]
        if isinstance(error, ImportError):
            raise InputError(
                f"{name} needs a library that is not installed: {cause}\nInstall it, give the "
                "model's 16-bit version, or score through --server."
            ) from None
        if Path(name).is_dir():
            raise InputError(f"{name} holds no complete model or adapter: {cause}") from None
        raise InputError(
            f"Cannot load the model {name}: {cause}\nCheck the name. If the model is gated, as "
            "Llama 3 is, accept its licence on Hugging Face and set HF_TOKEN to your access token."
        ) from None
