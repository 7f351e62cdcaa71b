"""The `[audit]` table: findings that the user has looked into, and accepts."""

import re
from datetime import date
from typing import Any

from pydantic import Field, field_validator, model_validator

from qtcore.data.price_checks import REMEDIES, Fault
from qtcore.errors import unknown_name
from qtcore.settings import Settings

CHECKS = (*REMEDIES, "look-ahead", "late rows", "model memory", "market labels", "gap in the news")
STARTS_AS_DAY = re.compile(r"\d+[-/.]\d+[-/.]\d+")


class Acceptance(Settings):
    """A check, for all tickers and days or for one. As text: "bad price, AIG, 2009-07-01"."""

    check: str
    ticker: str | None = None
    day: date | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        check, *rest = (part.strip() for part in given.split(","))
        named = {"day" if STARTS_AS_DAY.match(part) else "ticker": part for part in rest}
        if len(named) < len(rest):
            raise ValueError("give each entry one check, and at most one ticker and one day")
        return {"check": check, **named}

    @field_validator("check")
    @classmethod
    def _known_check(cls, check: str) -> str:
        check = check.strip().lower()
        if check not in CHECKS:
            raise unknown_name("check", check, CHECKS)
        return check

    @field_validator("ticker")
    @classmethod
    def _upper_case(cls, ticker: str | None) -> str | None:
        return ticker and ticker.strip().upper()

    def covers(self, fault: Fault) -> bool:
        return (
            self.check == fault.check
            and self.ticker in (None, fault.ticker)
            and self.day in (None, fault.day)
        )

    def __str__(self) -> str:
        return ", ".join(str(part) for part in (self.check, self.ticker, self.day) if part)


class AuditSettings(Settings):
    accept: list[Acceptance] = Field(default=[], max_length=10_000)

    def accepts(self, fault: Fault) -> bool:
        return any(entry.covers(fault) for entry in self.accept)


def entry_for(fault: Fault) -> str:
    """The text that accepts this fault alone."""
    return str(Acceptance(check=fault.check, ticker=fault.ticker, day=fault.day))
