"""What grading found."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Grade:
    """The tables of `grade_signal`, and what they show in plain words."""

    signal: pd.DataFrame
    accuracy: pd.DataFrame
    paired: pd.DataFrame
    answers: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        return "\n".join([*self.answers, *self.warnings])
