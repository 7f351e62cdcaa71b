"""Every learner by name. Any of them can be a study's agent or one of its baselines."""

import re
from typing import Any, TypeVar, cast

from primorl.envs.catalogue import ENVIRONMENTS
from primorl.learner import Learner
from qtcore.registry import Registry

LEARNERS: Registry[type[Learner]] = Registry(
    "algorithm",
    {
        "ppo": "primorl.learners.sb3.learners:PPOLearner",
        "a2c": "primorl.learners.sb3.learners:A2CLearner",
        "sac": "primorl.learners.sb3.learners:SACLearner",
        "td3": "primorl.learners.sb3.learners:TD3Learner",
        "ddpg": "primorl.learners.sb3.learners:DDPGLearner",
        **dict.fromkeys(
            ("dqn", "ddqn", "dueling-ddqn"), "primorl.learners.sb3.learners:DQNLearner"
        ),
        "rrl": "primorl.learners.rrl.learner:RRL",
        "forecast": "primorl.learners.forecast:Forecast",
        **dict.fromkeys(("finrl-ppo", "finrl-a2c", "finrl-sac"), "primorl.learners.finrl:FinRL"),
        **dict.fromkeys(("ann", "cnn", "lstm"), "primorl.learners.classifiers:DirectionClassifier"),
        "arima": "primorl.learners.rules:Arima",
        "buy-and-hold": "primorl.learners.rules:BuyAndHold",
        "cash": "primorl.learners.rules:Cash",
        "equal-weight": "primorl.learners.rules:EqualWeight",
        "ma": "primorl.learners.rules:MovingAverage",
        "macd": "primorl.learners.rules:MACD",
        "mean-variance": "primorl.learners.rules:MeanVariance",
        "momentum": "primorl.learners.rules:Momentum",
        "random": "primorl.learners.rules:RandomTrades",
    },
)
MOVING_AVERAGE = re.compile(r"ma-([2-9]|[1-9]\d{1,5})")

Own = TypeVar("Own", bound=type[Learner])


def register_learner(learner: Own) -> Own:
    """Let studies name a script's own learner. This also works as a class decorator.

    Parameters
    ----------
    learner
        A subclass of `Learner`. The default of its field `algorithm` is its name.

    Returns
    -------
    type
        The same class.
    """
    name = cast(type[Learner], learner).model_fields["algorithm"].default
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z\d_-]*", name):
        raise ValueError(f'{learner.__name__} needs a lower-case name: algorithm: str = "mine".')
    if isinstance(LEARNERS.items.get(name), str):
        raise ValueError(f"Primo already has a learner named {name!r}. Rename yours.")
    LEARNERS.items[name] = learner
    return learner


def agent_settings(env: str = "primorl", /, **keys: Any) -> Learner:
    """Make a learner from the keys of a study's [agent].

    Parameters
    ----------
    env
        The name of the environment that it is to act in, which sets some defaults.
    **keys
        Its `algorithm`, which by default is the environment's own, and that algorithm's settings.

    Returns
    -------
    Learner
        The learner, with every setting checked.

    Examples
    --------
    >>> settings = primorl.agent_settings(algorithm="a2c", steps=50_000)
    """
    algorithm = str(keys.get("algorithm", ENVIRONMENTS[env].default_algorithm)).lower()
    average = MOVING_AVERAGE.fullmatch(algorithm)
    kind = LEARNERS["ma" if average else algorithm]
    named = ({"bars": int(average[1])} if average else {}) | keys | {"algorithm": algorithm}
    checked = kind.model_validate(kind.defaults(env.lower(), named) | named)
    # Only the user's own keys count as set, so that a changed study gets fresh defaults.
    return kind.model_construct(set(keys), **dict(checked))
