"""The settings that agents and runs stored at format 1, in today's keys."""

from typing import Any

from qtcore.execution.terms import PAPERS_TERMS


def market_of_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """The [market] on which the stored agents trade as they did."""
    # It had whole adjusted shares in any amount, and max_exposure only applied with shorts.
    exposure = stored["max_exposure"] if stored["shorts"] else 1
    return stored | PAPERS_TERMS | {"conventions": "0.1.0", "max_exposure": exposure}


def settings_of_format_1(stored: dict[str, Any], tickers: int) -> dict[str, Any]:
    """The [agent] that trains as the stored one did, on an account of so many tickers."""
    # An L2 penalty used to switch the weight decay off.
    decay = 0 if stored["l2"] else stored["weight_decay"]
    return stored | {
        "weight_decay": decay,
        "universe_size": tickers,
        "credit": "account",
        "restraint": False,
    }
