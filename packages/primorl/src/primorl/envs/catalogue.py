"""The environments by name."""

from typing import Any

from qtcore.envs.rules import Rules
from qtcore.registry import Registry

ENVIRONMENTS: Registry[type[Rules]] = Registry(
    "env",
    {
        "primorl": "primorl.envs.primorl:PrimoRLRules",
        "qtmrl": "qtcore.envs.qtmrl:QTMRLRules",
        "rl4fin": "qtcore.envs.rl4fin:RL4FINRules",
    },
)


def market_rules(env: str = "primorl", **keys: Any) -> Rules:
    """Make a market's rules from the keys of a study's [market].

    Parameters
    ----------
    env
        "primorl", "qtmrl" or "rl4fin".
    **keys
        The attributes of `qtcore.Terms` and `qtcore.Rules`, and the environment's own settings.

    Returns
    -------
    Rules
        The rules, with every key checked.

    Examples
    --------
    >>> rules = primorl.market_rules("primorl", cost_bps=2, shorts=True)
    """
    return ENVIRONMENTS[env].model_validate(keys | {"env": env.lower()})
