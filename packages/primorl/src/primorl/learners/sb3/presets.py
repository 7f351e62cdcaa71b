"""The settings that each environment brings, and those of the papers."""

from typing import Any

from qtcore.errors import InputError

Q_LEARNERS = ("ddqn", "dqn", "dueling-ddqn")
_CONVOLVING = {
    "steps": 300_000,
    "copies": 64,
    "channels": [4],
    "learning_rate": 1e-2,
    "l2": 1.2e-2,
    "weight_decay": 0,
    "ent_coef": 0.05,
}

# The algorithms that can act in each environment, and what it changes in them.
DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "primorl": {"ppo": {}, "a2c": {}, "sac": {}, "td3": {}, "ddpg": {}},
    "qtmrl": {"a2c": _CONVOLVING, "ppo": _CONVOLVING | {"batch_size": 512}},
    "rl4fin": {
        **{name: {} for name in Q_LEARNERS},
        **{name: {"shared": False} for name in ("ppo", "a2c")},
    },
}

# What a paper does not state is Stable-Baselines3's default, which is what its authors ran.
_PLAIN: dict[str, Any] = {"credit": "account", "restraint": False}
_PLAIN |= {"copies": 1, "shared": False, "anneal": False, "gamma": 0.99, "weight_decay": 0}
_PLAIN_ON_POLICY = _PLAIN | {"hidden": [64, 64], "log_std_init": 0}
PAPER: dict[str, dict[str, dict[str, Any]]] = {
    "primorl": {
        "ppo": _PLAIN_ON_POLICY
        | {"steps": 400_000, "n_steps": 2_048, "batch_size": 128, "n_epochs": 10}
        | {"learning_rate": 2.5e-4, "ent_coef": 0.01, "gae_lambda": 0.95},
        "a2c": _PLAIN_ON_POLICY
        | {"steps": 50_000, "n_steps": 5, "learning_rate": 7e-4, "ent_coef": 0.01}
        | {"gae_lambda": 1, "normalize_advantage": False},
        "sac": _PLAIN
        | {"steps": 70_000, "batch_size": 128, "learning_rate": 1e-4, "hidden": [256, 256]}
        | {"ent_coef": "auto", "learning_starts": 100, "tau": 0.005},
    },
    "qtmrl": {
        "a2c": _PLAIN
        | {"steps": 1_000_000, "n_steps": 50, "learning_rate": 1e-5, "ent_coef": 0.05}
        | {"gamma": 0.96, "gae_lambda": 1, "normalize_advantage": False}
        | {"channels": [64, 32], "hidden": [128]},
    },
    "rl4fin": dict.fromkeys(
        Q_LEARNERS,
        _PLAIN
        | {"steps": 200_000, "batch_size": 4_096, "learning_rate": 1e-4, "hidden": [256, 256]}
        | {"l2": 1e-6, "dropout": 0.3, "target_update_interval": 100, "learning_starts": 4_096},
    ),
}


def defaults_in(env: str, algorithm: str, preset: str | None) -> dict[str, Any]:
    """What `env`, or its paper, changes in an algorithm's defaults."""
    usable = DEFAULTS[env]
    if algorithm not in usable:
        raise InputError(f"{algorithm} cannot act in {env}. Choose from: {', '.join(usable)}.")
    if preset != "paper":
        return usable[algorithm]
    if algorithm not in PAPER[env]:
        raise InputError(f"The paper has no {algorithm}, only: {', '.join(PAPER[env])}.")
    return PAPER[env][algorithm]
