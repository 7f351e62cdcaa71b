"""What an audit says."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from primolab.study.definition import Study
from primolab.study.inputs import Inputs
from primolab.study.tables import Period
from qtcore.arrays import Flags
from qtcore.data import price_checks

REMEDIES = price_checks.REMEDIES | {
    "look-ahead": "No honest signal predicts that well, so the values were probably known later "
    "than their time stamps say. Set each row's available_at to the moment at which all the "
    "information in it was public.",
    "late rows": "Each row probably contains the news of the session after its date. Add a day "
    "to the dates, or give the times at which the rows were complete.",
    "model memory": "The model may remember what happened. Start the period after the model's "
    "dates, or score the news with a model whose training data ends earlier.",
    "market labels": "Those scores reflect the prices that followed, so the agent would learn to "
    "trust them too much. Score with `primo score --yearly`, or start the training after those "
    "days.",
    "gap in the news": "An agent would read missing data as quiet days. Fetch and score that news, "
    "or move the periods.",
}


@dataclass(frozen=True)
class _Statement:
    """One sentence or more from an audit.

    Attributes
    ----------
    check
        The name of the check, such as "look-ahead".
    message
        What the check found, and what to do about it.
    """

    check: str
    message: str

    def __str__(self) -> str:
        return f"{self.check.capitalize()}: {self.message}"


class Finding(_Statement):
    """Something that would make the result wrong."""


class Remark(_Statement):
    """Something that a reader should know, but that leaves the result standing."""


class Audit(NamedTuple):
    """The result of an audit.

    Attributes
    ----------
    findings
        Faults that would make the study's result wrong.
    remarks
        Facts that a reader should know, but that leave the result standing.
    """

    findings: list[Finding]
    remarks: list[Remark]


def used_periods(study: Study) -> dict[str, Period]:
    return study.data.periods if study.trains else {"test": study.data.test}


def studied(inputs: Inputs, days: ArrayLike) -> Flags:
    """Whether each day lies in a period that the study trains or trades on."""
    study, index = inputs.study, pd.DatetimeIndex(days)
    periods = list(used_periods(study).values())
    if study.walk_forward:  # its training moves through the days between the periods
        periods = [Period(periods[0].start, periods[-1].end)]
    return np.any(
        [(index >= pd.Timestamp(start)) & (index <= pd.Timestamp(end)) for start, end in periods],
        axis=0,
    )
