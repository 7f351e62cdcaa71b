"""PrimoRL's rewards by name. Each is made from a ledger, the market's volatility and the rules."""

from collections.abc import Callable
from typing import Any

from qtcore.envs.rewards import Reward
from qtcore.execution.ledger import Ledger
from qtcore.registry import Registry

REWARDS: Registry[Callable[[Ledger, float, Any], Reward]] = Registry(
    "reward",
    {
        "differential-sharpe": "primorl.envs.rewards.standard:differential_sharpe",
        "return": "primorl.envs.rewards.standard:account_return",
        "sharpe-x-return": "primorl.envs.rewards.sharpe_times_return:sharpe_times_return",
        "news-aware": "primorl.envs.rewards.news_aware:news_aware",
    },
)
