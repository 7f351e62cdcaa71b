"""A simulated market whose only edge is a weak drift after its headlines."""

import numpy as np
import pandas as pd

from primolab.demo.headlines import EARLY, LATER
from qtcore.clock import Clock, Day
from qtcore.simulation.exam import Design, exam_market, fading
from qtcore.simulation.tables import Simulation

# A headline's tone correlates about 0.4 with the move at the open, as on the S&P 500, and about
# 0.03 with the next return that an order can earn.
DESIGN = Design(
    lambda _, tone: fading(tone, half_life=2), sharpe=1.8, has_universe=True, reaction=0.24
)
EARLY_SHARE = 0.1


def simulate_news(
    tickers: int = 60, days: int = 4_000, seed: int = 0, *, start: Day = "2000-01-03"
) -> tuple[pd.DataFrame, Simulation]:
    """Simulate the demo's headlines, and the market that they move.

    A ticker has a good, a bad or a neutral headline before one open in four. Its price reacts at
    that open, and then drifts a little further for some days. New wordings appear after the first
    tenth of the days. A third of the tickers join the universe late, and a third leave it early.

    Parameters
    ----------
    tickers, days
        The numbers of tickers and sessions. The drift is sized so that the oracle's expected
        Sharpe ratio is 1.8 after costs, so it is weaker in a wider market.
    seed
        The seed of the prices and the headlines.
    start
        The first session.

    Returns
    -------
    news : DataFrame
        The articles, as `qtcore.read_news` gives them.
    market : Simulation
        The `prices`, the `universe` and the `oracle`. The `sentiment` in its `features` is each
        headline's tone.
    """
    sessions = Clock().sessions(start)[:days]
    market = exam_market(DESIGN._replace(tickers=tickers), sessions, seed, feature="sentiment")
    truth, random = market.features, np.random.default_rng([seed, 1])
    is_later = truth["available_at"].dt.date > last_early_day(market).date()
    headlines = pd.Series("", truth.index)
    for (later, tone), rows in truth.groupby([is_later, "sentiment"]).groups.items():
        headlines[rows] = random.choice(EARLY[tone] + LATER[tone] * later, len(rows))
    news = {
        "published_at": truth["available_at"] - pd.Timedelta(hours=2),
        "ticker": truth["ticker"],
        "headline": headlines,
        "summary": "",
        "source": "Simulation",
    }
    return pd.DataFrame(news), market


def last_early_day(market: Simulation) -> pd.Timestamp:
    """The last session before the new wordings appear."""
    return market.sessions[int(EARLY_SHARE * len(market.sessions))]
