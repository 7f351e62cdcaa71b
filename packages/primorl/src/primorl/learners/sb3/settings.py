"""An agent's settings: the table [agent] of a study.

The defaults were tuned on simulated markets alone. Settings that Stable-Baselines3 has keep its
names.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from qtcore.envs.rules import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
MAX_SEEDS = 1_000
TICKERS_AT_FULL_SIZE = 64


class AgentSettings(Settings):
    """What every algorithm has."""

    # Each observation grows with the universe, so these shrink with it to bound the memory.
    shrinking: ClassVar[tuple[str, ...]] = ("copies", "batch_size", "buffer_size")

    algorithm: str
    preset: Literal["paper"] | None = None
    steps: PositiveInt = 200_000
    seeds: list[Seed] = Field([0, 1, 2, 3, 4], min_length=1, max_length=MAX_SEEDS)
    copies: int = Field(256, ge=1, le=65_536)  # accounts that gather experience side by side
    shared: bool = True  # one network for all tickers, or else one over the whole observation
    hidden: list[PositiveInt] = Field([32], min_length=1)
    channels: list[PositiveInt] = Field([])  # of convolutions over the window, if any
    weight_decay: NonNegativeFloat = 1
    l2: NonNegativeFloat = 0  # a penalty in the loss, in place of weight_decay
    anneal: bool = True  # lower the learning rate in a straight line to 0
    learning_rate: PositiveFloat = 3e-3
    gamma: Fraction = 0.5

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if type(seeds) is int:
            return list(range(min(seeds, MAX_SEEDS + 1)))
        if isinstance(seeds, list) and len(set(map(str, seeds))) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    def sized_for(self, tickers: int) -> Self:
        """These settings with smaller default batches if the universe is large."""
        factor = 2 ** ((tickers - 1) // TICKERS_AT_FULL_SIZE).bit_length()
        unset = set(self.shrinking) & set(type(self).model_fields) - self.model_fields_set
        smaller = {name: max(getattr(self, name) // factor, 2) for name in unset}
        return self.model_copy(update=smaller if factor > 1 and not self.preset else {})


class OnPolicySettings(AgentSettings):
    n_steps: int = Field(16, ge=2)  # of each copy in a rollout
    gae_lambda: Fraction = 0.5
    ent_coef: NonNegativeFloat = 0
    vf_coef: NonNegativeFloat = 0.5
    max_grad_norm: PositiveFloat = 0.5
    log_std_init: float = -0.7


class PPOSettings(OnPolicySettings):
    algorithm: Literal["ppo"] = "ppo"
    batch_size: int = Field(2_048, ge=2)
    n_epochs: PositiveInt = 2
    clip_range: PositiveFloat = 0.2


class A2CSettings(OnPolicySettings):
    algorithm: Literal["a2c"] = "a2c"
    n_steps: int = Field(8, ge=2)
    normalize_advantage: bool = True


class OffPolicySettings(AgentSettings):
    steps: PositiveInt = 100_000
    copies: int = Field(64, ge=1, le=65_536)
    learning_rate: PositiveFloat = 1e-3
    batch_size: PositiveInt = 256
    buffer_size: PositiveInt = 100_000
    learning_starts: int = Field(5_000, ge=0)
    train_freq: PositiveInt = 1
    gradient_steps: PositiveInt = 1
    tau: Fraction = 0.02


class SACSettings(OffPolicySettings):
    algorithm: Literal["sac"] = "sac"
    ent_coef: NonNegativeFloat | Literal["auto"] = 0.01


class DDPGSettings(OffPolicySettings):
    algorithm: Literal["ddpg"] = "ddpg"
    exploration_noise: NonNegativeFloat = 0.5


class DQNSettings(OffPolicySettings):
    algorithm: Literal["dqn", "ddqn", "dueling-ddqn"] = "ddqn"
    steps: PositiveInt = 200_000
    shared: Literal[False] = False  # there is only one ticker
    hidden: list[PositiveInt] = Field([32, 32], min_length=1)
    weight_decay: NonNegativeFloat = 5
    dropout: float = Field(0.3, ge=0, lt=1)
    tau: Fraction = 1
    target_update_interval: PositiveInt = 6_400
    exploration_fraction: float = Field(0.25, gt=0, le=1)  # of the steps, for epsilon to fall
    exploration_final_eps: Fraction = 0.01
    exploration_decay: Fraction = 0.99  # in each episode after that


class TD3Settings(OffPolicySettings):
    algorithm: Literal["td3"] = "td3"
    exploration_noise: NonNegativeFloat = 0.5
    policy_delay: PositiveInt = 2
    target_policy_noise: NonNegativeFloat = 0.2
