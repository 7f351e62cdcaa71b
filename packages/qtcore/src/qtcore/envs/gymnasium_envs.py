"""A market behind Gymnasium's two contracts, for any RL library."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from qtcore.arrays import Flags, Floats
from qtcore.envs.market import Market


class TradingEnv(gymnasium.Env[Floats, Any]):
    """One trading account as a Gymnasium environment.

    The market's rules define the actions and the reward. An observation has one block for each
    ticker: its standardised indicators, news and context for the last `window` decisions, then its
    weight and the account's share of cash. An episode starts with cash alone. It terminates if the
    account is ruined, and is truncated at the period's last close or after `episode_length` steps.

    Parameters
    ----------
    market
        A market with one account.

    Attributes
    ----------
    observation_space
        A flat box of float32 values from -5 to 5.
    action_space
        The actions of the market's rules.
    """

    def __init__(self, market: Market) -> None:
        self.market = market
        self.observation_space = market.observer.space
        self.action_space = market.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode.

        Parameters
        ----------
        seed
            Seeds the choice of the first row, if episodes are shorter than the period.
        options
            Not used. Gymnasium's interface requires it.

        Returns
        -------
        tuple
            The first observation, and an empty dictionary.
        """
        super().reset(seed=seed)
        return self.market.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Trade one bar.

        Parameters
        ----------
        action
            An element of `action_space`.

        Returns
        -------
        tuple
            The observation, the reward, whether the episode terminated, whether it was truncated,
            and a dictionary with the `equity` at the close of the bar.
        """
        market = self.market
        reward = market.step(np.asarray(action)[None]).item()
        info = {"equity": market.ledger.accounts.equity.item()}
        return market.observe()[0], reward, market.ruined.item(), market.timed_out.item(), info


class TradingVectorEnv(VectorEnv[Floats, Any, Any]):
    """All the accounts of a market as one Gymnasium vector environment.

    Each account behaves as a `TradingEnv` does. An episode that ends is restarted in the same step.

    Parameters
    ----------
    market
        A market with B accounts.

    Attributes
    ----------
    metadata
        Tells Gymnasium that episodes restart in the same step.
    single_observation_space
        The observations of one account.
    single_action_space
        The actions of one account.
    observation_space
        The observations of all B accounts.
    action_space
        The actions of all B accounts.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, market: Market) -> None:
        self.market, self.num_envs = market, market.copies
        self.single_observation_space = market.observer.space
        self.single_action_space = market.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode in every account.

        Parameters
        ----------
        seed
            Seeds the choice of the rows at which episodes start.
        options
            Not used. Gymnasium's interface requires it.

        Returns
        -------
        tuple
            The B first observations, and an empty dictionary.
        """
        super().reset(seed=seed)
        return self.market.reset(self.np_random), {}

    def step(self, actions: Any) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        """Trade one bar in every account.

        Parameters
        ----------
        actions
            One action for each account.

        Returns
        -------
        tuple
            The observations, the rewards, which episodes terminated, which were truncated, and a
            dictionary that holds `final_obs` if any episode ended.
        """
        market = self.market
        rewards = market.step(np.asarray(actions))
        terminated, truncated = market.ruined.copy(), market.timed_out.copy()
        info: dict[str, Any] = {}
        if market.ended:
            ended = terminated | truncated
            info = {"final_obs": market.observe(), "_final_obs": ended}
            info |= {"final_info": {}, "_final_info": ended}
            market.restart(ended, self.np_random)
        return market.observe(), rewards, terminated, truncated, info
