"""The keys of [market] that say when decisions are taken, and on what bars."""

import re
from typing import Literal

from pydantic import field_validator

from qtcore.clock import Clock, Fill
from qtcore.settings import Settings

INTERVAL = re.compile(r"1d|1w|[1-9]\d*(min|h)")


class Conventions(Settings):
    """The key with which a run of release 0.1.0 keeps the results that it had."""

    conventions: Literal["0.1.0"] | None = None


class Timing(Conventions):
    exchange: str = "XNYS"
    fill: Fill = "next-open"
    interval: str | None = None  # merge the prices into longer bars

    @field_validator("exchange")
    @classmethod
    def _known_exchange(cls, exchange: str) -> str:
        return Clock(exchange).exchange

    @field_validator("interval")
    @classmethod
    def _known_interval(cls, interval: str | None) -> str | None:
        if interval is not None and not INTERVAL.fullmatch(interval):
            raise ValueError('give "1d", "1w", or minutes or hours such as "15min" and "2h"')
        return interval

    @property
    def clock(self) -> Clock:
        return Clock(self.exchange, self.fill, brokers_days=not self.conventions)
