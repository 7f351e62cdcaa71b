"""A trained agent: it trades a panel, and is stored without pickles."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from primorl.envs.catalogue import market_rules
from primorl.learner import Model
from primorl.learners.networks import load_weights, save_weights
from primorl.learners.sb3.algorithms import make_policy
from primorl.learners.sb3.settings import SETTINGS, AgentSettings
from primorl.migrations import market_of_format_1, settings_of_format_1
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.envs.observations import Observer, Scaling
from qtcore.envs.rules import Rules
from qtcore.errors import InputError
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger

FORMAT_VERSION = 2
DESCRIPTION = "agent.json"


@dataclass(frozen=True)
class Agent(Model):
    """A policy, with the rules that give its actions meaning and the scaling of its inputs."""

    policy: BasePolicy
    settings: AgentSettings
    rules: Rules
    scaling: Scaling
    tickers: list[str]
    curve: pd.DataFrame | None = field(default=None, compare=False)

    def act(self, observations: Floats) -> Any:
        """The likeliest actions for a batch of observations."""
        with torch.inference_mode():
            actions = self.policy._predict(torch.from_numpy(observations), deterministic=True)
        continuous = isinstance(self.policy.action_space, spaces.Box)
        return actions.numpy().clip(-1, 1) if continuous else actions.numpy()

    def trader(self, panel: Panel) -> Trader:
        return ensemble_trader([self], panel)

    def refuse_other_width(self, panel: Panel) -> None:
        if not self.settings.shared and len(panel.tickers) != len(self.tickers):
            raise InputError(
                f"The agent has one network for exactly {len(self.tickers)} ticker(s), "
                f"and cannot trade {len(panel.tickers)}. One with shared = true can."
            )

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        save_weights(self.policy, folder)
        description = {
            "format_version": FORMAT_VERSION,
            "tickers": self.tickers,
            "market": self.rules.model_dump(),
            "agent": self.settings.model_dump(),
            "scaling": self.scaling.model_dump(),
        }
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        try:
            stored = json.loads((folder / DESCRIPTION).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise ValueError("it was saved by a later Primo, so upgrade")
            if stored["format_version"] == 1:
                stored["market"] = market_of_format_1(stored["market"])
                stored["agent"] = settings_of_format_1(stored["agent"], len(stored["tickers"]))
            rules, keys = market_rules(**stored["market"]), stored["agent"]
            keys.pop("seeds", None)
            settings = SETTINGS[keys["algorithm"]].model_validate(keys)
            scaling, tickers = Scaling.model_validate(stored["scaling"]), stored["tickers"]
            policy = make_policy(settings, rules, len(tickers), len(scaling.mean))
        except (ValueError, KeyError) as error:
            raise InputError(f"The agent in {folder} cannot be opened: {error}") from None
        load_weights(policy, folder)
        return cls(policy.eval(), settings, rules, scaling, tickers)


def ensemble_trader(agents: Sequence[Agent], panel: Panel) -> Trader:
    """Trade the mean of the agents' actions, or their vote if actions are discrete.

    The agents are seeds of one study, so they have the same rules and scaling.
    """
    lead = agents[0]
    lead.refuse_other_width(panel)
    observer = Observer(panel, lead.scaling, lead.rules.window)
    continuous = isinstance(lead.policy.action_space, spaces.Box)

    def trader(ledger: Ledger) -> Floats:
        observations = observer(ledger)
        actions = np.stack([agent.act(observations) for agent in agents])
        action = actions.mean(axis=0) if continuous else _vote(actions)
        return ledger.placeable(lead.rules.orders(action, ledger, observer.ready))

    return trader


def _vote(actions: np.ndarray) -> np.ndarray:
    """The commonest action. A tie goes to the earliest seed that took one of the tied actions."""
    agreeing = (actions[:, None] == actions[None]).sum(axis=1)
    return np.take_along_axis(actions, agreeing.argmax(axis=0)[None], axis=0)[0]
