"""The paper's comparison: agents trained under FinRL's rules, trading on our ledger.

They see what FinRL shows them: cash, prices, holdings and its eight indicators, unscaled and
without news.
"""

import importlib
import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import ConstantSchedule

from primorl.learner import Learner, Model, Training
from primorl.learners.finrl_env import HMAX, FinRLVecEnv, finrl_spaces
from primorl.learners.networks import load_weights, read_weights, save_weights, small_network_mode
from primorl.learners.sb3.algorithms import CLASSES
from primorl.learners.sb3.compiled.learning import learn
from primorl.learners.sb3.policies import likeliest_actions
from primorl.learners.sb3.presets import PAPER
from primorl.learners.sb3.watcher import Watcher
from qtcore.arrays import Floats, Integers
from qtcore.data.panel import Panel
from qtcore.errors import InputError, require_extra
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger

CHECKS = 20  # of the progress, and that the weights are still numbers
ALGORITHMS = {"finrl-ppo": "ppo", "finrl-a2c": "a2c", "finrl-sac": "sac"}
PAPER_OPTIONS = {
    "ppo": ("n_steps", "batch_size", "learning_rate", "ent_coef"),
    "a2c": ("n_steps", "learning_rate", "ent_coef"),
    "sac": ("batch_size", "learning_rate"),
}


def finrl_module(name: str) -> ModuleType:
    """Import `finrl.<name>` without FinRL's `__init__`, which needs brokers' clients."""
    require_extra("finrl", "finrl", "stockstats", "matplotlib")
    if "finrl" not in sys.modules:
        spec: Any = importlib.util.find_spec("finrl")
        sys.modules["finrl"] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"finrl.{name}")


class FinRL(Learner):
    """Trained with the Primo paper's settings, for its number of steps or `finrl_steps`."""

    memoryless: ClassVar = True
    reads_news: ClassVar = False

    algorithm: Literal["finrl-ppo", "finrl-a2c", "finrl-sac"]
    finrl_steps: PositiveInt | None = None

    def check(self, panel: Panel) -> None:
        finrl_module("config")  # refuses a missing extra
        self._complete_rows(panel)

    def _complete_rows(self, panel: Panel) -> Integers:
        missing = np.isnan(panel.candles.close[panel.first :])
        if len(complete := np.flatnonzero(~missing.any(axis=1))) < 2:
            raise InputError(
                f"{self.algorithm} needs training days on which every ticker has a bar, and "
                f"{panel.tickers[missing.sum(axis=0).argmax()]} lacks the most. Name tickers that "
                f"traded at the same time, or leave {self.algorithm} out."
            )
        return panel.first + complete

    def fit(self, training: Training, validation: Panel | None, seed: int) -> Model:
        panel, algorithm = training.panel, ALGORITHMS[self.algorithm]
        complete = self._complete_rows(panel)
        columns = {name: grid[complete] for name, grid in _indicators(panel).items()}
        close = panel.candles.close[complete]
        env = FinRLVecEnv(close, columns, training.rules)
        paper = PAPER["primorl"][algorithm]
        options = {name: paper[name] for name in PAPER_OPTIONS[algorithm]}
        steps = self.finrl_steps or paper["steps"]
        with small_network_mode():
            model = CLASSES[algorithm][0]("MlpPolicy", env, seed=seed, device="cpu", **options)
            model.set_logger(Logger(None, []))
            learn(model, steps, Watcher(steps, CHECKS, on_progress=training.on_progress))
        return _FinRLAgent(model.policy)

    def load(self, folder: Path) -> Model:
        algorithm = ALGORITHMS[self.algorithm]
        width = len(read_weights(folder)["actor.mu.bias" if algorithm == "sac" else "log_std"])
        spaces = finrl_spaces(width, len(finrl_module("config").INDICATORS))
        policy = CLASSES[algorithm][0].policy_aliases["MlpPolicy"](*spaces, ConstantSchedule(0))
        load_weights(policy, folder)
        return _FinRLAgent(policy)


@dataclass(frozen=True)
class _FinRLAgent(Model):
    policy: BasePolicy

    def trader(self, panel: Panel) -> Trader:
        """Shows the policy FinRL's state as of each of our decisions."""
        known = np.hstack(list(_indicators(panel).values()))
        known = np.pad(known, [(panel.clock.bar_lag, 0), (0, 0)])[panel.first :]

        def trader(ledger: Ledger) -> Floats:
            accounts, row = ledger.accounts, ledger.accounts.row[0]
            parts = [accounts.cash, ledger.last_price[row], accounts.shares[0], known[row]]
            actions = likeliest_actions(self.policy, np.concatenate(parts)[None])
            return ledger.placeable(np.trunc(actions * HMAX))

        return trader

    def save(self, folder: Path) -> None:
        save_weights(self.policy, folder)


def _indicators(panel: Panel) -> dict[str, Floats]:
    """FinRL's indicators (T, N) as of each close, without its filling from later days."""
    names = finrl_module("config").INDICATORS
    wrap = importlib.import_module("stockstats").wrap
    tables = []
    for ticker in range(len(panel.tickers)):
        candles = pd.DataFrame(panel.candles.take((slice(None), ticker))._asdict()).dropna()
        table = pd.DataFrame(wrap(candles)[names]) if len(candles) else pd.DataFrame(columns=names)
        tables.append(table.reindex(range(len(panel))).ffill().to_numpy(float))
    values = np.nan_to_num(np.stack(tables, axis=1), posinf=0, neginf=0)
    return {name: values[:, :, column] for column, name in enumerate(names)}
