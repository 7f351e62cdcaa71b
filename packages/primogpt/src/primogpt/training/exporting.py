"""An adapter merged into its base model, in the form that model servers load."""

import gc
from pathlib import Path

from primogpt.models.cards import check_model_folder
from primogpt.prompts.days import Article, TickerDay
from qtcore.errors import InputError
from qtcore.storage.files import written_whole

# Expected values may differ by this much through rounding in 16 bits.
TOLERANCE = 0.1

_HEADLINES = (
    "Acme beats estimates and raises its outlook",
    "Acme loses its largest customer",
    "Regulators open an inquiry into Acme's accounts",
    "Acme schedules its annual meeting",
)
PROBES = [
    TickerDay("ACME", move, (Article(headline),))
    for headline in _HEADLINES
    for move in ("U1", "D5+")
]


def export(adapter: str | Path, out: str | Path, force: bool = False) -> float:
    """Write one 16-bit model, and give the largest difference between its scores and the adapter's.

    The adapter is merged into the 4-bit weights that it was trained on, not into the originals.
    Nothing is written unless the reloaded model scores like the adapter.
    """
    out = Path(out).resolve()
    check_model_folder(out, force)

    import torch

    from primogpt.inference.local import Scorer
    from primogpt.models.loading import ModelSource, quiet

    source = ModelSource(adapter)
    if not source.adapter:
        raise InputError(f"{adapter} is not an adapter. Give a folder from `primo finetune`.")
    if any(Path(needed).is_relative_to(out) for needed in (source.name, source.base)):
        raise InputError(f"{out} holds the adapter or its base model. Choose another name.")

    scorer = Scorer(adapter, soft=True)
    expected, device, dtype = scorer.score(PROBES), scorer.device, scorer.dtype
    del scorer
    gc.collect()

    with written_whole(out) as draft:
        merged = source.load(device, dtype, merge=True)
        with quiet():
            merged.to(torch.bfloat16 if dtype == torch.float32 else dtype).save_pretrained(draft)
        del merged
        gc.collect()
        source.encoder.tokenizer.save_pretrained(draft)
        source.card.write(draft)

        difference = (Scorer(draft, soft=True).score(PROBES) - expected).abs().max(axis=None)
        if difference > TOLERANCE:
            raise InputError(
                f"The merged model's scores differ from those of {adapter} by up to "
                f"{difference:.2f}, so nothing was written. Score with the adapter itself."
            )
    return float(difference)
