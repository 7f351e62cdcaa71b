"""Merging an adapter into its base, and measuring how much of it survives."""

import gc
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from primogpt.inference.decoding import decoder_for
from primogpt.inference.plain_decoding import value_logits
from primogpt.models.comparison import PROBES, logit_distance
from primogpt.models.hardware import best_device, describe, precise_dtype, require_memory
from primogpt.models.loading import attach_adapter, expand, load_model, load_trained_base
from primogpt.models.source import ModelSource, quiet
from primogpt.prompts.tokens import Encoder
from primogpt.training.older_formats import add_older_formats
from qtcore.progress import console

# The most that an export's logits may miss, as a share of what the adapter does to them.
MAX_LOST_SHARE = 0.1
MAX_SCORE_DIFFERENCE = 0.1
# An effect on the logits below this is no more than rounding.
NO_EFFECT = 1e-3


class MergeComparison(NamedTuple):
    """The reloaded export against the unmerged adapter, on the probes."""

    lost_share: float
    score_difference: float

    @property
    def is_faithful(self) -> bool:
        return self.lost_share <= MAX_LOST_SHARE and self.score_difference <= MAX_SCORE_DIFFERENCE


def merge_and_compare(source: ModelSource, folder: Path, stored: torch.dtype) -> MergeComparison:
    """Write the merged model to `folder` with weights of the type `stored`, and read it again."""
    device, encoder = best_device(), source.encoder
    dtype = precise_dtype(device) if stored == torch.float16 else stored
    console.print(f"Merging {source.name} on {describe(device, dtype)}.")
    require_memory(source.base, source.skeleton.num_parameters() * dtype.itemsize, device)
    base = expand(load_trained_base(source, device, source.dtype(device)))
    for weight in base.parameters():  # not the buffers, since positions need all their digits
        weight.data = weight.data.to(dtype)
    untuned = _logits(base, encoder)
    tuned = attach_adapter(source, base)
    wanted = _logits(base, encoder)
    if not wanted.isfinite().all():  # some families overflow in float16
        return MergeComparison(torch.inf, torch.inf)
    scores = _scores(base, encoder)

    with quiet():
        # The original format of a base that is stored in 4 bits cannot hold other weights.
        tuned.merge_and_unload().to(stored).save_pretrained(
            folder, save_original_format=not source.quantisation
        )
    del base, tuned
    gc.collect()
    encoder.tokenizer.save_pretrained(folder)
    add_older_formats(folder, source.base_folder)
    source.card.write(folder)

    reloaded = ModelSource(folder)
    model = load_model(reloaded, device, dtype)
    lost = logit_distance(_logits(model, reloaded.encoder), wanted)
    difference = (_scores(model, reloaded.encoder) - scores).abs().max()
    effect = max(logit_distance(wanted, untuned), NO_EFFECT)
    return MergeComparison(lost / effect, float(difference))


def _tails(encoder: Encoder) -> list[list[int]]:
    return sorted(map(encoder.tail, PROBES), key=len, reverse=True)


def _logits(model: Any, encoder: Encoder) -> Tensor:
    neutral = [min(feature.values, key=abs) for feature in encoder.schema.features.values()]
    return torch.cat([value_logits(model, encoder, tail, neutral) for tail in _tails(encoder)])


def _scores(model: Any, encoder: Encoder) -> Tensor:
    tails = _tails(encoder)
    return decoder_for(model, encoder, soft=True, day_tokens=len(tails[0])).decode(tails)
