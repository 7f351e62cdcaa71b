"""The seven news features and their scales, in the order of the feature file."""

from typing import NamedTuple


class Scale(NamedTuple):
    """The whole numbers from `low` to `high`, both included."""

    low: int
    high: int

    @property
    def values(self) -> range:
        return range(self.low, self.high + 1)


SCALES = {
    "news_relevance": Scale(0, 2),
    "sentiment": Scale(-1, 1),
    "price_impact_potential": Scale(-3, 3),
    "trend_direction": Scale(-1, 1),
    "earnings_impact": Scale(-2, 2),
    "investor_confidence": Scale(-3, 3),
    "risk_profile_change": Scale(-2, 2),
}
"""The lowest and the highest score of each of the paper's seven features, by name."""
FEATURES = list(SCALES)
"""The names of the paper's seven features, in the order of the feature file."""
