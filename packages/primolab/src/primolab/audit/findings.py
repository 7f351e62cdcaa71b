"""What an audit says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from primolab.inputs import Inputs

CASES_SHOWN = 5


@dataclass(frozen=True)
class _Statement:
    check: str
    message: str

    def __str__(self) -> str:
        return f"{self.check.capitalize()}: {self.message}"


class Finding(_Statement):
    """Something that would make the result wrong."""


class Remark(_Statement):
    """Something that a reader should know, but that leaves the result standing."""


class Audit(NamedTuple):
    findings: list[Finding]
    remarks: list[Remark]


def listing(cases: Sequence[str]) -> str:
    """The first few cases, so that a fault in 500 tickers still reads as one sentence."""
    more = len(cases) - CASES_SHOWN
    return "; ".join(cases[:CASES_SHOWN]) + (f"; and {more:,} more" if more > 0 else "")


def studied_days(inputs: Inputs) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and last day that anything trains or trades on."""
    study = inputs.study
    first = study.data.train or study.data.validation or study.data.test
    return pd.Timestamp(first.start), pd.Timestamp(study.data.test.end)
