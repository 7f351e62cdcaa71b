"""An agent's settings: the table [agent] of a study.

The defaults were tuned on simulated markets alone. Settings that Stable-Baselines3 has keep its
names.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from qtcore.settings import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]


class AgentSettings(Settings):
    """What every algorithm has."""

    algorithm: str
    preset: Literal["paper"] | None = None
    steps: PositiveInt = 200_000
    copies: int = Field(256, ge=1, le=65_536)  # accounts that gather experience side by side
    shared: bool = True  # one network for all tickers, or else one over the whole observation
    hidden: list[PositiveInt] = Field([32], min_length=1)
    channels: list[PositiveInt] = Field([])  # of convolutions over the window, if any
    weight_decay: NonNegativeFloat = 1
    l2: NonNegativeFloat = 0  # a penalty in the loss, which makes 0 the default of weight_decay
    anneal: bool = True  # lower the learning rate in a straight line to 0
    learning_rate: PositiveFloat = 3e-3
    gamma: Fraction = 0.5
    credit: Literal["ticker", "account"] = "ticker"  # what an action is paid for
    restraint: bool = True  # hold the benchmark unless there is evidence of an edge
    universe_size: PositiveInt | None = None  # that the defaults were sized for; a run sets it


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


SETTINGS: dict[str, type[AgentSettings]] = {
    "ppo": PPOSettings,
    "a2c": A2CSettings,
    "sac": SACSettings,
    "td3": TD3Settings,
    "ddpg": DDPGSettings,
    **dict.fromkeys(("dqn", "ddqn", "dueling-ddqn"), DQNSettings),
}
