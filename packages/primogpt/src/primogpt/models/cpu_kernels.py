"""Single passes over bfloat16 on a CPU, where torch takes several or a slow exponential."""

import threading
from functools import lru_cache
from types import ModuleType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def serve(tensor: Tensor) -> bool:
    """Whether these kernels can take the place of torch's for a tensor."""
    return tensor.is_cpu and tensor.dtype == torch.bfloat16 and not torch.is_grad_enabled()


def masked_softmax_(scores: Tensor, visible: Tensor, scale: float) -> Tensor:
    """In place, the softmax of `scale * scores` over the keys that each query may see.

    `scores` is (rows, heads, queries, keys), and `visible` is (rows, queries, keys).
    """
    _loops().softmax(
        _bits(scores), visible.contiguous().view(torch.uint8).numpy(), np.float32(scale)
    )
    return scores


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """`weight * hidden` over the root mean square of its last dimension, from float32."""
    rows = hidden.contiguous().view(-1, len(weight))
    normed = torch.empty_like(rows, dtype=torch.bfloat16)
    _loops().rms_norm(rows.numpy(), weight.numpy(), np.float32(epsilon), _bits(normed))
    return normed.view(hidden.shape)


def gated_silu_(gate: Tensor, up: Tensor) -> Tensor:
    """In place, `silu(gate) * up`."""
    _loops().gated_silu(_bits(gate.flatten(0, -2)), _bits(up.flatten(0, -2)))
    return gate


def rotate_(heads: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """In place, the rotary embedding of (rows, tokens, heads, width), by float32 waves."""
    waves = (one.reshape(-1, one.shape[-1]).numpy() for one in (cosines, sines))
    _loops().rotate(_bits(heads.view(-1, *heads.shape[2:])), *waves)
    return heads


def accumulate_(total: Tensor, addend: Tensor) -> Tensor:
    """In place, `total + addend`, where the total is float32."""
    width = total.shape[-1]
    _loops().accumulate(total.view(-1, width).numpy(), _bits(addend.reshape(-1, width)))
    return total


def _bits(tensor: Tensor) -> NDArray[np.uint16]:
    return tensor.view(torch.uint16).numpy()


def _loops() -> ModuleType:
    """The loops, on as many threads as torch uses. A machine with a GPU never loads Numba."""
    return _loops_for(threading.get_ident(), torch.get_num_threads())


@lru_cache(maxsize=1)
def _loops_for(_caller: int, threads: int) -> ModuleType:
    """Numba keeps a count of threads for each thread that calls it."""
    from primogpt.models import cpu_loops

    cpu_loops.use_threads(threads)
    # The two share OpenMP, whose count of threads Numba resets when it starts.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    return cpu_loops
