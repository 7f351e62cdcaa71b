"""What grading found."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Grade:
    """The result of the signal test. `str` gives its answers and warnings as text.

    Attributes
    ----------
    signal
        The information coefficient of each feature at each horizon, with its standard error, its
        p-value, and the cost at which trading on it breaks even.
    accuracy
        The table of `primogpt.grade_prices`, for each ticker and feature.
    paired
        The comparison of each feature that two files share. It is empty for a single file.
    answers
        What the tables show, as questions with their answers.
    warnings
        Doubts about the data, such as scores that never vary or that know too much.
    """

    signal: pd.DataFrame
    accuracy: pd.DataFrame
    paired: pd.DataFrame
    answers: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        return "\n".join([*self.answers, *self.warnings])
