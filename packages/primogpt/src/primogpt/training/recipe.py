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
        """Read a recipe from a TOML file.

        Parameters
        ----------
        path
            The file.
        **changes
            Settings that replace those in the file.

        Returns
        -------
        Recipe or ReaderRecipe
            The checked recipe.
        """
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")) | changes)
        except ValidationError as error:
            raise invalid_settings(path, error) from None
        except ValueError as error:
            raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


class ReaderRecipe(_RecipeSettings):
    """The settings for training a small reader. The defaults suit MiniLM on headlines.

    Attributes
    ----------
    learning_rate
        The encoder's peak learning rate. It warms up, and then falls to zero.
    cross_entropy
        The weight of the cross-entropy term in the loss.
    batch_size
        The number of examples in a step.
    epochs
        The number of passes over the examples.
    examples_per_epoch
        If there are more examples, each epoch draws about this many. Unusual labels are drawn more
        often and weighted less, which keeps the loss unbiased.
    min_steps
        A small data set gets more epochs, so as to reach this many steps.
    seed
        The seed of the training.
    day_tokens
        The limit on one day's text, in tokens. Raise it if the articles have summaries.
    validation_share
        The share of the examples that is held out, taken from the last dates.
    validation_tickers
        Whole tickers to hold out, in place of the last dates.
    checkpoint_steps
        The number of steps between checkpoints.
    """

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
        """Find the recipe that a caller means.

        Parameters
        ----------
        source
            A TOML file, a `ReaderRecipe`, or None for the defaults.

        Returns
        -------
        ReaderRecipe
            The checked recipe.
        """
        if source is None or isinstance(source, ReaderRecipe):
            return source or cls.model_validate({})
        if isinstance(source, Recipe) or not Path(source).is_file():
            raise InputError(
                "An encoder takes no recipe for QLoRA. Leave the recipe out, or give a TOML file "
                f"of these keys: {', '.join(cls.model_fields)}."
            )
        return cls.read(Path(source))


class Recipe(_RecipeSettings):
    """The settings for fine-tuning a language model with QLoRA. The defaults are the paper's.

    Attributes
    ----------
    rank
        The rank of the LoRA matrices.
    alpha
        The adapter's output is scaled by `alpha / rank`.
    dropout
        The dropout probability on the adapter's input.
    modules
        The names of the linear layers that get an adapter.
    optimizer
        AdamW with its state in 8 bits, or in full precision.
    learning_rate
        The peak learning rate.
    schedule
        How the learning rate changes after the warm-up.
    warmup_steps
        The number of steps over which the learning rate rises.
    weight_decay
        AdamW's weight decay.
    batch_size
        The number of examples in one forward pass.
    accumulation_steps
        The number of batches whose gradients make up one step.
    epochs
        The number of passes over the examples.
    seed
        The seed of the training.
    max_tokens
        The limit on a whole example, in tokens.
    day_tokens
        The limit on one day's news, in tokens. The default is whatever fits.
    validation_share
        The share of the examples that is held out, taken from the last dates. The paper holds none
        out.
    validation_tickers
        Whole tickers to hold out, in place of the last dates.
    engine
        "auto" uses Unsloth if it is installed and one process trains on a GPU, and otherwise PEFT.
    expand_weights
        With PEFT, hold the 4-bit weights as 16-bit numbers. That is faster and takes more memory.
    gradient_checkpointing
        Recompute activations in the backward pass, to save memory.
    checkpoint_steps
        The number of steps between checkpoints.
    """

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
        """Divide each step's examples among several processes.

        Parameters
        ----------
        processes
            The number of processes.

        Returns
        -------
        Recipe
            The recipe for each process. Their batches add up to this one's, as nearly as they can.
        """
        share = max(1, round(self.batch_size * self.accumulation_steps / processes))
        size = math.gcd(self.batch_size, share)
        return self.model_copy(update={"batch_size": size, "accumulation_steps": share // size})

    def summary(self, processes: int = 1) -> str:
        """Describe the main settings.

        Parameters
        ----------
        processes
            The number of processes that each follow this recipe.

        Returns
        -------
        str
            One line of text.
        """
        batch = self.batch_size * self.accumulation_steps * processes
        shared = f" over {processes} processes" if processes > 1 else ""
        return (
            f"rank {self.rank}, alpha {self.alpha:g}, {self.optimizer} at {self.learning_rate:g}, "
            f"{self.epochs:g} epoch(s), {batch} examples a step{shared}"
        )

    @classmethod
    def load(cls, source: str | Path, **changes: object) -> Self:
        """Read a recipe from a file, or take one that ships with Primo.

        Parameters
        ----------
        source
            A TOML file, "cpu" or "llama-3.1-8b-a100".
        **changes
            Settings that replace those in the file.

        Returns
        -------
        Recipe
            The checked recipe.

        Examples
        --------
        >>> recipe = primogpt.Recipe.load("cpu", epochs=2)
        """
        path = Path(source)
        if not path.is_file() and str(source) in (CPU_RECIPE, GPU_RECIPE):
            path = shipped(f"recipes/{source}.toml")
        if not path.is_file():
            raise InputError(
                f"There is no recipe {source}. Give a TOML file, {CPU_RECIPE} or {GPU_RECIPE}."
            )
        return cls.read(path, **changes)


RecipeSource: TypeAlias = Recipe | ReaderRecipe | str | Path
