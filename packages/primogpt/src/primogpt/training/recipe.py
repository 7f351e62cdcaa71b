"""The settings of a fine-tuning run."""

import math
import tomllib
from pathlib import Path
from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from qtcore.errors import InputError, invalid_settings
from qtcore.storage.files import shipped

CPU_RECIPE = "cpu"
GPU_RECIPE = "llama-3.1-8b-a100"


class _RecipeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, path: Path, **changes: object) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")) | changes)
        except ValidationError as error:
            raise invalid_settings(path, error) from None
        except ValueError as error:
            raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


class ReaderRecipe(_RecipeSettings):
    """The settings for a small reader. The defaults were chosen for MiniLM on headlines."""

    learning_rate: float = Field(8e-5, gt=0)
    cross_entropy: float = Field(0.07, ge=0)
    batch_size: int = Field(32, ge=1)
    epochs: float = Field(2, gt=0)
    examples_per_epoch: int = Field(18_000, ge=100)
    min_steps: int = Field(100, ge=0)
    seed: int = Field(0, ge=0, lt=2**32)

    day_tokens: int = Field(96, ge=1)

    validation_share: float = Field(0.03, ge=0, lt=1)
    validation_tickers: tuple[str, ...] = ()

    checkpoint_steps: int = Field(200, ge=1)

    @classmethod
    def load(cls, source: "RecipeSource | None") -> "ReaderRecipe":
        """The recipe in a TOML file, or for None the default."""
        if source is None or isinstance(source, ReaderRecipe):
            return source or cls.model_validate({})
        if isinstance(source, Recipe) or not Path(source).is_file():
            raise InputError(
                "An encoder takes no recipe for QLoRA. Leave the recipe out, or give a TOML file "
                f"of these keys: {', '.join(cls.model_fields)}."
            )
        return cls.read(Path(source))


class Recipe(_RecipeSettings):
    """The defaults are the paper's. `Recipe.load("cpu", epochs=3)` starts from a shipped one."""

    rank: int = Field(16, ge=1)
    alpha: float = Field(16, gt=0)
    dropout: float = Field(0, ge=0, lt=1)
    modules: tuple[str, ...] = Field(
        ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"), min_length=1
    )

    optimizer: Literal["adamw_8bit", "adamw_torch_fused"] = "adamw_8bit"
    learning_rate: float = Field(2e-4, gt=0)
    schedule: Literal["linear", "cosine", "constant_with_warmup"] = "linear"
    warmup_steps: int = Field(5, ge=0)
    weight_decay: float = Field(0.01, ge=0)
    batch_size: int = Field(2, ge=1)
    accumulation_steps: int = Field(4, ge=1)
    epochs: float = Field(1, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)

    max_tokens: int = Field(8_192, ge=1)
    day_tokens: int | None = Field(None, ge=1)

    validation_share: float = Field(0.1, ge=0, lt=1)
    validation_tickers: tuple[str, ...] = ()

    engine: Literal["auto", "peft", "unsloth"] = "auto"
    expand_weights: bool = False
    gradient_checkpointing: bool = True
    checkpoint_steps: int = Field(25, ge=1)

    def shared_among(self, processes: int) -> Self:
        """The recipe for each of several processes, whose batches add up to this one's."""
        share = max(1, round(self.batch_size * self.accumulation_steps / processes))
        size = math.gcd(self.batch_size, share)
        return self.model_copy(update={"batch_size": size, "accumulation_steps": share // size})

    def summary(self, processes: int = 1) -> str:
        """The main settings in words."""
        batch = self.batch_size * self.accumulation_steps * processes
        shared = f" over {processes} processes" if processes > 1 else ""
        return (
            f"rank {self.rank}, alpha {self.alpha:g}, {self.optimizer} at {self.learning_rate:g}, "
            f"{self.epochs:g} epoch(s), {batch} examples a step{shared}"
        )

    @classmethod
    def load(cls, source: str | Path, **changes: object) -> Self:
        """The recipe in a TOML file, or the shipped one of that name."""
        path = Path(source)
        if not path.is_file() and str(source) in (CPU_RECIPE, GPU_RECIPE):
            path = shipped(f"recipes/{source}.toml")
        if not path.is_file():
            raise InputError(
                f"There is no recipe {source}. Give a TOML file, {CPU_RECIPE} or {GPU_RECIPE}."
            )
        return cls.read(path, **changes)


RecipeSource: TypeAlias = Recipe | ReaderRecipe | str | Path
