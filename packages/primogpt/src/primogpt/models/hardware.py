"""The devices of this machine, the precision that suits them, and their memory."""

import os
import shutil
import subprocess

import psutil
import torch

from qtcore.errors import InputError

GIGABYTE = 10**9


def best_device() -> torch.device:
    """The accelerator of this process, or else the CPU. A GPU that torch cannot use is refused."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        _refuse_unusable_gpu()
        return torch.device("cpu")
    if accelerator.type == "cuda":
        return torch.device("cuda", torch.cuda.current_device())
    return accelerator


def all_devices() -> list[torch.device]:
    """Every visible GPU, or else the best device."""
    best = best_device()
    if best.type != "cuda":
        return [best]
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def best_dtype(device: torch.device) -> torch.dtype:
    """16 bits where the hardware computes in them."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    abilities = torch.cpu.get_capabilities()
    if device.type == "cpu" and (abilities.get("avx512_bf16") or abilities.get("amx_bf16")):
        return torch.bfloat16
    return torch.float32


def precise_dtype(device: torch.device) -> torch.dtype:
    """The fastest type that holds float16 weights without rounding them."""
    return torch.float16 if device.type == "cuda" else torch.float32


def describe(device: torch.device, dtype: torch.dtype) -> str:
    """For notices, such as "cuda:0 (NVIDIA A100) in bfloat16"."""
    name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    return f"{device}{name} in {str(dtype).removeprefix('torch.')}"


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def require_memory(model: str, needed: float, device: torch.device) -> None:
    """Refuse weights that cannot fit, before minutes go into fetching and reading them."""
    if needed > (free := free_bytes(device)):
        raise InputError(
            f"The weights of {model} need {needed / GIGABYTE:.1f} GB, and {device} has "
            f"{free / GIGABYTE:.1f} GB free. Free some memory, or use a smaller model."
        )


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an error class for it.
    phrases = ("out of memory", "can't allocate memory")
    known = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return known or any(phrase in str(error) for phrase in phrases)


def _refuse_unusable_gpu() -> None:
    """Torch falls back on the CPU without a word, where a large model would take weeks."""
    tool = shutil.which("nvidia-smi")
    if not tool or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False)
    if listing.returncode == 0 and listing.stdout.strip():
        card, _, driver = listing.stdout.splitlines()[0].rpartition(", ")
        build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        raise InputError(
            f"torch {torch.__version__}, built {build}, cannot use this machine's {card} with "
            f"driver {driver}. Update the driver, or install a torch for the CUDA version that "
            "nvidia-smi shows (https://pytorch.org/get-started). To use the CPU, set "
            "CUDA_VISIBLE_DEVICES=-1."
        )
