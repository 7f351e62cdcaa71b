"""What a script adds to a study."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qtcore.data.indicators import Indicators
from qtcore.envs.rewards import Reward
from qtcore.strategies import Strategy


@dataclass(frozen=True)
class Extensions:
    """A script's own functions. They are not stored in the run.

    Attributes
    ----------
    reward
        What agents are paid, in place of the environment's reward.
    indicators
        More columns for agents to see.
    strategies
        More baselines, by name. Each account and each run gets a fresh copy.
    """

    reward: Reward | None = None
    indicators: Indicators | None = None
    strategies: Mapping[str, Strategy] = field(default_factory=dict)

    def rerun(self, command: str, source: Path, out: Path, *options: str) -> str:
        """The command that repeats the run in `out`. None does, if a script brought functions."""
        if self.reward or self.indicators or self.strategies:
            return ""
        return shlex.join(["primo", command, str(source), "--out", f"{out}-again", *options])
