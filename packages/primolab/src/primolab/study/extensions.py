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
    """A script's own functions for a study. They are not stored in the run.

    Attributes
    ----------
    reward
        A function from a `qtcore.Step` to one reward for each account. It replaces the
        environment's reward.
    indicators
        A function from one ticker's `qtcore.Candles` to more named columns for agents to see.
    strategies
        More baselines by name, each a function from a `qtcore.History` to target weights. Each
        account gets a fresh copy of the function.
    """

    reward: Reward | None = None
    indicators: Indicators | None = None
    strategies: Mapping[str, Strategy] = field(default_factory=dict)

    def rerun(self, command: str, source: Path, out: Path, *options: str) -> str:
        """Write the shell command that repeats a run, for its report.

        Parameters
        ----------
        command
            "run" or "backtest".
        source
            The file or folder that the command reads.
        out
            The folder of the run that is to be repeated.
        *options
            More options for the command.

        Returns
        -------
        str
            The command, or "" if the run needs a script's functions.
        """
        if self.reward or self.indicators or self.strategies:
            return ""
        return shlex.join(["primo", command, str(source), "--out", f"{out}-again", *options])
