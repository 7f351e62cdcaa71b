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
        The trading terms, and that environment's own settings.

    Returns
    -------
    The rules, with every key checked.
    """
    return ENVIRONMENTS[env].model_validate(keys | {"env": env.lower()})
