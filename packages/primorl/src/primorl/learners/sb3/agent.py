"""A trained agent: it trades a panel, and is stored without pickles."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from gymnasium import spaces

from primorl.envs.catalogue import market_rules
from primorl.learner import Model, mean_trader
from primorl.learners.networks import read_weights, save_weights, set_weights
from primorl.learners.sb3.settings import SETTINGS, AgentSettings
from primorl.learners.sb3.views import ViewNetwork
from primorl.migrations import market_of_format_1, settings_of_format_1
from primorl.portfolio.plan import Plan
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.envs.observations import Observer, Scaling
from qtcore.envs.rules import Rules
from qtcore.errors import InputError
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy

FORMAT_VERSION = 2
DESCRIPTION = "agent.json"


@dataclass(frozen=True)
class StoredPolicy:
    """A policy's weights. Only an agent that needs torch's own network pays for importing it."""

    weights: dict[str, np.ndarray]
    shape: tuple[Any, ...]  # the arguments of `make_policy`

    def state_dict(self) -> dict[str, np.ndarray]:
        return self.weights

    @cached_property
    def built(self) -> "BasePolicy":
        from primorl.learners.sb3.algorithms import make_policy

        policy = make_policy(*self.shape)
        set_weights(policy, self.weights)
        return policy.eval()


@dataclass(frozen=True)
class Agent(Model):
    """A trained Stable-Baselines3 policy, with everything that it needs to trade.

    Attributes
    ----------
    policy
        The neural network.
    network
        The same, or its weights until the network is first needed.
    settings
        The keys of [agent] that it was trained with.
    rules
        The market's rules, which give its actions their meaning.
    scaling
        The means and standard deviations of its inputs in training.
    tickers
        The tickers that it was trained on.
    plan
        If the policy rates one ticker at a time, the rule that turns those ratings into a
        portfolio. It is None if the policy trades the account directly.
    restrained
        The reason why the agent holds the benchmark, or None if it trades on its own.
    """

    network: "BasePolicy | StoredPolicy"
    settings: AgentSettings
    rules: Rules
    scaling: Scaling
    tickers: list[str]
    plan: Plan | None = None
    curve: pd.DataFrame | None = field(default=None, compare=False)
    input_shares: pd.Series | None = field(default=None, compare=False)

    @property
    def policy(self) -> "BasePolicy":
        return self.network.built if isinstance(self.network, StoredPolicy) else self.network

    @property
    def restrained(self) -> str | None:
        """Why it holds the benchmark, if it does."""
        return self.plan.restrained if self.plan else None

    @property
    def news_memory(self) -> int:
        return self.plan.news_memory if self.plan else 0

    def act(self, observations: Floats) -> Any:
        """Choose actions without exploration.

        Parameters
        ----------
        observations
            A batch of observations, one in each row.

        Returns
        -------
        ndarray
            The likeliest action for each.
        """
        from primorl.learners.sb3.policies import likeliest_actions

        return likeliest_actions(self.policy, observations)

    def view(self, inputs: Floats) -> Floats:
        """Rate tickers from the inputs of the agent's `plan`.

        Parameters
        ----------
        inputs
            (..., K). The K standardised inputs of each ticker and bar.

        Returns
        -------
        ndarray
            (..., 1). The policy's action, minus its action when all inputs are 0.
        """
        return ViewNetwork(self.network.state_dict())(inputs)

    def trader(self, panel: Panel) -> Trader:
        return self.plan.trader(panel, self.view) if self.plan else ensemble_trader([self], panel)

    def refuse_other_width(self, panel: Panel) -> None:
        """Raise an `InputError` if the network cannot trade a market's number of tickers.

        Parameters
        ----------
        panel
            The market.
        """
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
            "plan": self.plan and self.plan.model_dump(),
        }
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a saved agent, also one of an earlier release. Nothing is unpickled.

        Parameters
        ----------
        folder
            A folder that `save` wrote, such as one under a run's `agents`.

        Returns
        -------
        Agent
            The agent, without its learning curve.
        """
        folder = Path(folder)
        try:
            stored = json.loads((folder / DESCRIPTION).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise ValueError("it was saved by a later Primo, so upgrade")
            if stored["format_version"] == 1:
                stored["market"] = market_of_format_1(stored["market"])
                stored["agent"] = settings_of_format_1(stored["agent"], len(stored["tickers"]))
                stored["scaling"]["deviation"] = stored["scaling"].pop("spread")
            rules, keys = market_rules(**stored["market"]), stored["agent"]
            keys.pop("seeds", None)
            settings = SETTINGS[keys["algorithm"]].model_validate(keys)
            scaling, tickers = Scaling.model_validate(stored["scaling"]), stored["tickers"]
            plan = stored.get("plan") and Plan.model_validate(stored["plan"])
            inputs = plan.inputs if plan else ()
            shape = settings, rules, len(tickers), len(scaling.mean), inputs
            weights = StoredPolicy(read_weights(folder), shape)
            if inputs and ViewNetwork(weights.state_dict()).sizes != [
                len(inputs),
                *settings.hidden,
            ]:
                raise ValueError("its weights are those of another network")
            network = weights if plan else weights.built
        except (ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"The agent in {folder} cannot be opened: {error}") from None
        return cls(network, settings, rules, scaling, tickers, plan)


def ensemble_trader(agents: Sequence[Agent], panel: Panel) -> Trader:
    """Combine the agents of several seeds into one trader.

    Parameters
    ----------
    agents
        Agents with the same rules, which were trained on the same period.
    panel
        The period to trade.

    Returns
    -------
    callable
        A trader that takes the mean of continuous actions, or the commonest discrete one. Agents
        with a `plan` place the mean of their orders.
    """
    if any(agent.plan for agent in agents):
        return mean_trader([agent.trader(panel) for agent in agents])
    lead = agents[0]
    lead.refuse_other_width(panel)
    observer = Observer(panel, lead.scaling, lead.rules.window)
    continuous = isinstance(lead.policy.action_space, spaces.Box)

    def trader(ledger: Ledger) -> Floats:
        observations = observer(ledger)
        actions = np.stack([agent.act(observations) for agent in agents])
        action = actions.mean(axis=0) if continuous else _vote(actions)
        return ledger.placeable(lead.rules.action_rule.orders(action, ledger, observer.ready))

    return trader


def _vote(actions: np.ndarray) -> np.ndarray:
    """The commonest action. A tie goes to the earliest seed that took one of the tied actions."""
    agreeing = (actions[:, None] == actions[None]).sum(axis=1)
    return np.take_along_axis(actions, agreeing.argmax(axis=0)[None], axis=0)[0]
