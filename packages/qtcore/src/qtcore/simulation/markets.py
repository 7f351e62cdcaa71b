"""Simulated markets by name."""

from qtcore.clock import Clock, Day
from qtcore.errors import unknown_name
from qtcore.scales import SCALES
from qtcore.simulation.exam import DESIGNS, exam_market
from qtcore.simulation.planted import planted_market
from qtcore.simulation.tables import Simulation

KINDS = ("planted", *DESIGNS)


def simulate_market(
    tickers: int | None = None,
    days: int = 4_000,
    seed: int = 0,
    *,
    kind: str = "planted",
    sharpe: float | None = None,
    feature: str = "price_impact_potential",
    start: Day = "2000-01-03",
) -> Simulation:
    """Simulate a market with an edge of known size, to check that a method can find it.

    Parameters
    ----------
    tickers
        The number of tickers. The default is 1 for "planted", and 20 to 120 for the other kinds.
    days
        The number of sessions.
    seed
        The same seed gives the same market.
    kind
        "planted" has one strong signal that lasts a day. The harder kinds are "wide", "slow",
        "crossed", "none", "reversal", "regime", "long-only", "changing", "rare" and "diffuse".
    sharpe
        The oracle's expected Sharpe ratio after costs, which sets the strength of the edge. The
        default lies between 1.3 and 2.5, and 0 gives a market without an edge.
    feature
        The score that carries the edge, in the kinds in which a single score does.
    start
        The first session.

    Returns
    -------
    Simulation
        The prices and features, the terms to trade them on, and the oracle.

    Examples
    --------
    >>> market = qtcore.simulate_market(tickers=5, days=500, seed=1)
    """
    if kind not in KINDS:
        raise unknown_name("kind of market", kind, KINDS)
    if feature not in SCALES:
        raise unknown_name("feature", feature, SCALES)
    sessions = Clock().sessions(start)[:days]
    if kind == "planted":
        sharpe = 2.5 if sharpe is None else sharpe
        return planted_market(sessions, tickers or 1, seed, sharpe, feature)
    design = DESIGNS[kind]
    design = design._replace(
        tickers=tickers or design.tickers, sharpe=design.sharpe if sharpe is None else sharpe
    )
    return exam_market(design, sessions, seed, feature)
