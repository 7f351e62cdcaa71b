"""Settings as Transformers 4 spells them, since llama.cpp's converter reads exports with it."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

SENTENCEPIECE = "tokenizer.model"


def add_older_formats(export: Path, base: Path) -> None:
    """Make an export's folder mean the same to Transformers 4 as to Transformers 5."""
    _edit(export / "config.json", _spell_out_rope)
    _edit(export / "tokenizer_config.json", _rename_tokenizer)
    if (base / SENTENCEPIECE).is_file():
        shutil.copyfile(base / SENTENCEPIECE, export / SENTENCEPIECE)


def _edit(path: Path, change: Callable[[dict[str, Any]], None]) -> None:
    settings = json.loads(path.read_bytes())
    change(settings)
    path.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def _spell_out_rope(config: dict[str, Any]) -> None:
    """Version 4 passes over `rope_parameters` without a word, and takes its own defaults."""
    text = config.get("text_config", config)
    rope = dict(text.get("rope_parameters") or {})
    if "full_attention" in rope:
        if "sliding_attention" in rope:
            text["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = dict(rope["full_attention"])
    for key in {"rope_theta", "partial_rotary_factor"} & rope.keys():
        text[key] = rope.pop(key)
    if rope.get("rope_type", "default") != "default":
        text["rope_scaling"] = rope


def _rename_tokenizer(settings: dict[str, Any]) -> None:
    if settings.get("tokenizer_class") == "TokenizersBackend":
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(settings.get("extra_special_tokens"), list):
        settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
