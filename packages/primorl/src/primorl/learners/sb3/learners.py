"""Stable-Baselines3's algorithms as learners. They import torch only once they need it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, cast

from primorl.learner import Learner, Model, Training
from primorl.learners.sb3.agent import Agent, ensemble_trader
from primorl.learners.sb3.presets import defaults_in
from primorl.learners.sb3.settings import (
    A2CSettings,
    AgentSettings,
    DDPGSettings,
    DQNSettings,
    PPOSettings,
    SACSettings,
    TD3Settings,
)
from qtcore.data.panel import Panel
from qtcore.execution.backtesting import Trader

TICKERS_AT_FULL_SIZE = 64
# Each observation grows with the universe, so these shrink with it to bound the memory.
SHRINKING = {"copies", "batch_size", "buffer_size"}


class SB3Learner(AgentSettings, Learner):
    memoryless: ClassVar = True

    def fit(self, training: Training, validation: Panel | None, seed: int) -> Model:
        from primorl.learners.sb3.training import train_agent

        return train_agent(training, self, seed, validation=validation)

    def load(self, folder: Path) -> Model:
        return Agent.load(folder)

    def ensemble(self, models: Sequence[Model], panel: Panel) -> Trader:
        return ensemble_trader(cast(Sequence[Agent], models), panel)

    @property
    def any_tickers(self) -> bool:
        return self.shared

    @classmethod
    def defaults(cls, env: str, keys: dict[str, Any]) -> dict[str, Any]:
        defaults = defaults_in(env, keys["algorithm"], keys.get("preset"))
        return defaults | {"weight_decay": 0} if keys.get("l2") else defaults

    def sized_for(self, env: str, tickers: int) -> Self:
        if self.preset:
            return self
        fields, own_defaults = type(self).model_fields, defaults_in(env, self.algorithm, None)
        sizes = {"universe_size": tickers}
        for name in SHRINKING & fields.keys():
            usual = own_defaults.get(name, fields[name].default)
            # A stored study has every key set, so its defaults are known by their values.
            was_default = self.universe_size and _shrunk(usual, self.universe_size)
            if name not in self.model_fields_set or getattr(self, name) == was_default:
                sizes[name] = _shrunk(usual, tickers)
        return self.model_copy(update=sizes)


def _shrunk(size: int, tickers: int) -> int:
    return max(size >> ((tickers - 1) // TICKERS_AT_FULL_SIZE).bit_length(), 2)


class PPOLearner(PPOSettings, SB3Learner): ...


class A2CLearner(A2CSettings, SB3Learner): ...


class SACLearner(SACSettings, SB3Learner): ...


class TD3Learner(TD3Settings, SB3Learner): ...


class DDPGLearner(DDPGSettings, SB3Learner): ...


class DQNLearner(DQNSettings, SB3Learner): ...
