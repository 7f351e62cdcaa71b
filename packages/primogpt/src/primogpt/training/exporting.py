"""An adapter merged into its base model, in the form that model servers load."""

import gc
from pathlib import Path

from primogpt.models.cards import CARD
from qtcore.errors import InputError
from qtcore.storage.workspace import refuse_loss, resumable

EXPORT_FILES = (
    *(CARD, "config.json", "generation_config.json", "model*.safetensors", "model*.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"),
)


def export(
    adapter: str | Path, out: str | Path, force: bool = False, *, allow_unknown_prompt: bool = False
) -> float:
    """Merge an adapter into the weights that it was trained on, and write them as one model.

    The model is written in float16, or in float32 if rounding to float16 would lose the adapter's
    effect. Nothing is written unless the reloaded model answers as the unmerged adapter does.

    Parameters
    ----------
    adapter
        The adapter's folder or hub name.
    out
        The folder to write.
    force
        Replace an earlier export.
    allow_unknown_prompt
        Accept an adapter that Primo did not train.

    Returns
    -------
    float
        The largest difference between the merged model's expected scores and the adapter's.
    """
    out = Path(out).resolve()
    refuse_loss(out, force, EXPORT_FILES)

    import torch

    from primogpt.models.source import ModelSource
    from primogpt.training.merging import merge_and_compare

    source = ModelSource(adapter)
    if not source.adapter:
        raise InputError(f"{adapter} is not an adapter. Give a folder from `primo finetune`.")
    if not allow_unknown_prompt:
        source.require_known_prompt()
    if any(Path(needed).is_relative_to(out) for needed in (source.name, source.base)):
        raise InputError(f"{out} holds the adapter or its base model. Choose another name.")
    source.require_trainable()

    with resumable(out, None, force, unlisted=EXPORT_FILES) as workspace:
        for dtype in (torch.float16, torch.float32):
            comparison = merge_and_compare(source, workspace.folder, dtype)
            if comparison.is_faithful:
                return comparison.score_difference
            gc.collect()
        raise InputError(
            f"The merged model differs from {adapter} by {comparison.lost_share:.0%} of the "
            f"adapter's effect, and its scores by up to {comparison.score_difference:.2f}, so "
            "nothing was written. Score with the adapter itself."
        )
