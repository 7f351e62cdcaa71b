"""FinRL's `StockTradingEnv`, compiled. Its baselines train here, and never report from here."""

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from primorl.learners.sb3.vec_env import BatchVecEnv
from qtcore.arrays import Floats, Integers
from qtcore.compiling import kernel
from qtcore.envs.rules import Rules
from qtcore.execution.costs.base import BASIS_POINT

HMAX = 1_000
REWARD_SCALING = 1e-4


def finrl_spaces(tickers: int, indicators: int) -> tuple[spaces.Box, spaces.Box]:
    size = 1 + tickers * (2 + indicators)
    return spaces.Box(-np.inf, np.inf, (size,)), spaces.Box(-1, 1, (tickers,))


class FinRLVecEnv(BatchVecEnv):
    """One copy on (T, N) arrays. A test holds its observations and rewards equal to FinRL's.

    The state is the cash, and then every ticker's close, shares and each indicator. As in FinRL,
    an episode ends with one more step, which repeats the last state and reward.
    """

    def __init__(self, close: Floats, columns: dict[str, Floats], rules: Rules) -> None:
        super().__init__(1, *finrl_spaces(close.shape[1], len(columns)))
        cash = np.full((len(close), 1), rules.cash)
        self.fresh = np.hstack([cash, close, np.zeros_like(close), *columns.values()], dtype=float)
        self.fee, self.never = rules.cost_bps * BASIS_POINT, np.zeros(1, bool)

    def reset(self) -> Floats:
        self.day, self.state = 0, self.fresh[:1].copy()
        return self.state.astype(np.float32)

    def step_wait(self) -> VecEnvStepReturn:
        self.day += 1
        if self.day == len(self.fresh):
            infos = [{"terminal_observation": self.state[0].astype(np.float32)}]
            return self.reset(), self.rewards, ~self.never, infos
        orders = (self.actions[0] * HMAX).astype(int)
        # NumPy's own sort, because the order of equal purchases decides which one gets the cash.
        gain = _trade(self.state[0], self.fresh[self.day], orders, orders.argsort(), self.fee)
        self.rewards: Floats = np.array([gain * REWARD_SCALING], np.float32)
        return self.state.astype(np.float32), self.rewards, self.never, self.no_infos


@kernel
def _trade(state: Floats, tomorrow: Floats, orders: Integers, rank: Integers, fee: float) -> float:
    """Sell and then buy, the largest order first, and move `state` on. Gives the gain."""
    count = len(orders)
    prices, shares = state[1 : 1 + count], state[1 + count : 1 + 2 * count]
    halted = state[1 + 2 * count : 1 + 3 * count] == 1  # FinRL reads its first indicator so
    before = state[0] + (prices * shares).sum()
    for ticker in rank:
        if orders[ticker] < 0 and not halted[ticker]:
            sold = min(-orders[ticker], shares[ticker])
            state[0] += prices[ticker] * sold * (1 - fee)
            shares[ticker] -= sold
    for ticker in rank[::-1]:
        if orders[ticker] > 0 and not halted[ticker]:
            bought = min(state[0] // (prices[ticker] * (1 + fee)), orders[ticker])
            state[0] -= prices[ticker] * bought * (1 + fee)
            shares[ticker] += bought
    prices[:], state[1 + 2 * count :] = tomorrow[1 : 1 + count], tomorrow[1 + 2 * count :]
    return state[0] + (prices * shares).sum() - before
