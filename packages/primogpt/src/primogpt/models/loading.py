"""Reading a model's weights, and its adapter's, onto a device."""

import warnings
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from primogpt.models.hardware import free_bytes, require_memory
from primogpt.models.heads import HEADS_FILE, SmallReader
from primogpt.models.source import ModelSource, quiet, reading
from qtcore.errors import InputError

# Expanded weights must leave room for a batch beside them.
HEADROOM = 1.25


def load_base(source: ModelSource, device: torch.device, dtype: torch.dtype, nf4: bool) -> Any:
    """The base model, with its weights quantised to 4 bits if `nf4`."""
    require_memory(source.base, source.weight_bytes(dtype, nf4), device)
    options: dict[str, Any] = {"dtype": dtype, "device_map": {"": device}}
    if nf4 and not source.quantisation:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    model, report = source.load(
        transformers.AutoModelForCausalLM, output_loading_info=True, **options
    )
    # Transformers fills these with random numbers, as it does for the head of a classifier.
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{source.base} is not a whole language model: it lacks {missing[0]}. Give a model "
            "that writes text, such as Llama."
        )
    keep_gradients_flowing(model)
    return model


def load_trained_base(source: ModelSource, device: torch.device, dtype: torch.dtype) -> Any:
    """The weights that an adapter was trained on, expanded if the device has the memory."""
    model = load_base(source, device, dtype, source.trained_by_primo and source.card.quantised_base)
    has_room = free_bytes(device) > HEADROOM * source.skeleton.num_parameters() * dtype.itemsize
    return expand(model) if has_room else model


def attach_adapter(source: ModelSource, base: Any) -> Any:
    """PEFT's model of the adapter on `base`."""
    from peft import PeftModel

    with reading(source.name), warnings.catch_warnings():
        # PEFT would go on with those layers untrained.
        warnings.filterwarnings("error", "Found missing adapter keys")
        return PeftModel.from_pretrained(base, str(source.adapter), torch_device="cpu").eval()


def load_model(source: ModelSource, device: torch.device, dtype: torch.dtype) -> Any:
    """The model ready to score. An adapter stays unmerged, as 16 bits would round it away."""
    if source.is_reader:
        return _load_reader(source, device, dtype)
    if source.is_classifier:
        return _load_classifier(source, device, dtype)
    if not source.adapter:
        return load_base(source, device, dtype, nf4=False)
    return attach_adapter(source, load_trained_base(source, device, dtype)).get_base_model()


def _load_reader(source: ModelSource, device: torch.device, dtype: torch.dtype) -> SmallReader:
    body = source.load(transformers.AutoModel, dtype=dtype, device_map={"": device})
    reader = SmallReader(body, source.card.feature_schema)
    with reading(source.name):
        reader.heads.load_state_dict(load_file(source.base_folder / HEADS_FILE))
    return reader.eval()


def _load_classifier(source: ModelSource, device: torch.device, dtype: torch.dtype) -> Any:
    model, report = source.load(
        transformers.AutoModelForSequenceClassification,
        output_loading_info=True,
        dtype=dtype,
        device_map={"": device},
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{source.base} lacks {missing[0]}. Give a classifier that is trained.")
    return attach_adapter(source, model).get_base_model() if source.adapter else model


def expand(model: Any) -> Any:
    """Store 4-bit weights as the 16-bit numbers that they stand for, which multiply faster."""
    if not getattr(model, "is_loaded_in_4bit", False):
        return model
    with quiet():
        model = model.dequantize(model.dtype)
    model.is_loaded_in_4bit = False
    return model.requires_grad_(False)


def keep_gradients_flowing(model: Any) -> None:
    """On some CPUs, bitsandbytes repacks weights at the first evaluation, and gradients stop."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
