"""Finding a model, and loading it in the form that runs fastest on this machine."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError

from primogpt.models.cards import CARD, ModelCard, knowledge_cutoff
from primogpt.prompts.tokens import Encoder
from qtcore.errors import InputError
from qtcore.storage.files import sha256

ADAPTER_CONFIG = "adapter_config.json"
# Hashing a larger file would take longer than loading it, so its size and time stand in.
MAX_HASHED_BYTES = 2**30


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """16 bits where the hardware computes in them."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    abilities = torch.cpu.get_capabilities()
    if device.type == "cpu" and (abilities.get("avx512_bf16") or abilities.get("amx_bf16")):
        return torch.bfloat16
    return torch.float32


class ModelSource:
    """A hub name, a model's folder or an adapter's folder. No weights are read until asked for."""

    def __init__(self, name: str | Path) -> None:
        folder = Path(name)
        if not folder.is_dir() and (folder.exists() or folder.is_absolute()):
            raise InputError(f"{name} is not a folder. Give a model's folder or its hub name.")
        self.name = str(folder.resolve()) if folder.is_dir() else str(name)
        self.adapter = folder.resolve() if (folder / ADAPTER_CONFIG).is_file() else None
        card = ModelCard.read(folder)
        self.trained_by_primo = card is not None

        self.base, self.revision = self.name, None
        if self.adapter and card:
            self.base, self.revision = card.base_model, card.base_revision
        elif self.adapter:
            from peft import PeftConfig

            self.base = PeftConfig.from_pretrained(self.name).base_model_name_or_path
        if Path(self.base).is_absolute() and not Path(self.base).is_dir():
            raise InputError(
                f"{name} was trained on {self.base}, which is not here. Put the model there, or "
                f"give its place as base_model in {CARD}."
            )
        self.config = self._load(transformers.AutoConfig)
        self.revision = None if Path(self.base).is_dir() else self._commit()
        self.card = card or ModelCard(
            base_model=self.base,
            base_revision=self.revision,
            knowledge_cutoff=knowledge_cutoff(self.base),
        )

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self._load(transformers.AutoTokenizer))

    @property
    def context(self) -> int:
        """The longest sequence that the model takes."""
        return getattr(self.config, "max_position_embeddings", 8_192)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the weights or the tokenizer do."""
        parts = [self.revision or _folder_hash(Path(self.base))]
        if self.adapter:
            parts.append(_folder_hash(self.adapter))
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    def layers(self) -> list[str]:
        """The names of the layers that can take an adapter."""
        with _reading(self.base), torch.device("meta"):
            body = transformers.AutoModelForCausalLM.from_config(deepcopy(self.config)).base_model
        kinds = torch.nn.Linear | transformers.Conv1D
        return [name for name, part in body.named_modules() if isinstance(part, kinds)]

    def load_base(self, device: torch.device, dtype: torch.dtype, nf4: bool) -> Any:
        """The base model, with its weights quantised to 4 bits if `nf4`."""
        options: dict[str, Any] = {"dtype": dtype, "device_map": {"": device}}
        if nf4 and not hasattr(self.config, "quantization_config"):
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_4bit=True,
                bnb_4bit_quant_type="nf4",
                bnb_4bit_use_double_quant=True,
                bnb_4bit_compute_dtype=dtype,
            )
        model = self._load(transformers.AutoModelForCausalLM, **options)
        keep_gradients_flowing(model)
        return model

    def load(self, device: torch.device, dtype: torch.dtype, merge: bool | None = None) -> Any:
        """The model ready to score. An adapter sits on the 4-bit weights that it was trained on.

        Those are expanded and merged with it, unless the device lacks the memory.
        """
        if not self.adapter:
            return self.load_base(device, dtype, nf4=False)
        model = self.load_base(device, dtype, nf4=self.trained_by_primo)
        if merge is None:
            merge = _room_to_expand(model, dtype)
        with _reading(self.name):
            from peft import PeftModel

            tuned = PeftModel.from_pretrained(expand(model) if merge else model, self.name)
        return (tuned.merge_and_unload() if merge else tuned.get_base_model()).eval()

    def _commit(self) -> str:
        with _reading(self.base):
            config = hf_hub_download(self.base, "config.json", revision=self.revision)
        return Path(config).parent.name

    def _load(self, kind: Any, **options: Any) -> Any:
        with _reading(self.base):
            return kind.from_pretrained(self.base, revision=self.revision, **options)


def expand(model: Any) -> Any:
    """Store 4-bit weights as the 16-bit numbers that they stand for, which multiply faster."""
    if not getattr(model, "is_quantized", False):
        return model
    with quiet():
        model = model.dequantize()
    model.is_loaded_in_4bit = False
    return model.requires_grad_(False)


def keep_gradients_flowing(model: Any) -> None:
    """On some CPUs, bitsandbytes repacks weights at the first evaluation, and gradients stop."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False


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
def _reading(name: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except torch.OutOfMemoryError:
        raise InputError(
            f"{name} does not fit in the GPU's free memory. Use a smaller model."
        ) from None
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        if Path(name).is_dir():
            raise InputError(f"{name} holds no complete model or adapter: {cause}") from None
        raise InputError(
            f"Cannot load the model {name}: {cause}\nCheck the name. If the model is gated, as "
            "Llama 3 is, accept its licence on Hugging Face and set HF_TOKEN to your access token."
        ) from None


def _room_to_expand(model: Any, dtype: torch.dtype) -> bool:
    if model.device.type != "cuda":
        return True
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(model.device)
    return free > 1.25 * model.num_parameters() * dtype.itemsize


def _folder_hash(folder: Path) -> str:
    parts = []
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        if path.suffix in {".json", ".jinja", ".safetensors", ".bin", ".model", ".txt"}:
            status = path.stat()
            large = status.st_size > MAX_HASHED_BYTES
            parts.append(f"{status.st_size}:{status.st_mtime_ns}" if large else sha256(path))
    return " ".join(parts)
