"""What every learner with a network needs: quick training, and weights without pickles."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from qtcore.errors import InputError

if TYPE_CHECKING:  # most decisions need the weights, but not torch
    import torch

WEIGHTS = "weights.safetensors"


def save_weights(network: "torch.nn.Module", folder: Path) -> None:
    weights = {
        name: values.contiguous().numpy(force=True) for name, values in network.state_dict().items()
    }
    save_file(weights, folder / WEIGHTS)


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    """The weights in `folder`. NaN is refused, as it would pass for a choice never to trade."""
    try:
        weights = load_file(folder / WEIGHTS)
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise ValueError("some of its weights are not numbers")
    except (ValueError, TypeError, SafetensorError) as error:
        raise InputError(f"{folder / WEIGHTS} is damaged: {error}. Train it again.") from None
    return weights


def load_weights(network: "torch.nn.Module", folder: Path) -> None:
    try:
        set_weights(network, read_weights(folder))
    except RuntimeError as error:
        raise InputError(f"The agent in {folder} cannot be opened: {error}") from None


def set_weights(network: "torch.nn.Module", weights: dict[str, np.ndarray]) -> None:
    import torch

    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


@contextmanager
def small_network_mode() -> Iterator[None]:
    """One thread, which is faster here and repeats exactly, and no checks on distributions."""
    import torch

    distribution = torch.distributions.Distribution
    threads, checked = torch.get_num_threads(), distribution._validate_args
    torch.set_num_threads(1)
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        distribution.set_default_validate_args(checked)
