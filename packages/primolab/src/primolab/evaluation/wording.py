"""How figures and lists are written in sentences."""

from collections.abc import Sequence

CASES_SHOWN = 5


def p_text(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def p_equals(p_value: float) -> str:
    text = p_text(p_value)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def listing(cases: Sequence[str]) -> str:
    """The first few cases, so that a fault in 500 tickers still reads as one sentence."""
    more = len(cases) - CASES_SHOWN
    return "; ".join(cases[:CASES_SHOWN]) + (f"; and {more:,} more" if more > 0 else "")
