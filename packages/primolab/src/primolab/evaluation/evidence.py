"""What the signal tests show, in plain words, for `primo grade` and a study's verdict alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from scipy.special import ndtri

from primolab.evaluation.wording import counted, p_equals
from qtcore.evaluation.signal.late_rows import FirstBarEdge
from qtcore.evaluation.signal.leaks import Leak
from qtcore.evaluation.signal.tables import HORIZONS, REACTION
from qtcore.evaluation.statistics import LEVEL, MIN_BARS

MARGIN = float(ndtri(1 - LEVEL / 2))  # standard errors, for a 95% interval


@dataclass(frozen=True)
class Evidence:
    """A `signal_table`, and the length in years of the period that it was measured on."""

    table: pd.DataFrame
    years: float

    @cached_property
    def tested(self) -> pd.DataFrame:
        """The tradable rows, strongest first, with p-values that allow for the horizons too."""
        rows = self.table[self.table["horizon"] != REACTION].dropna(subset="p_value")
        rows = rows.sort_values("t_statistic", key=abs, ascending=False)
        return rows.assign(
            p_value=(rows["p_value"] * len(HORIZONS)).clip(upper=1),
            residual_p_value=rows["residual_p_value"] * len(HORIZONS),
        )

    @cached_property
    def signals(self) -> pd.DataFrame:
        return self.tested[self.tested["p_value"] < LEVEL]

    def name(self, row: Any) -> str:
        return f"{row.feature} in {row.file}" if self.table["file"].nunique() > 1 else row.feature

    def signal(self) -> str:
        """The strongest signal, or the size of edge that has been ruled out."""
        if self.tested.empty:
            return (
                f"No test can be made. It needs scores that vary, on at least {MIN_BARS} bars. In "
                "a large universe, they must also differ between tickers."
            )
        best = next(self.tested.itertuples())
        strongest = (
            f"{self.name(best)}, correlates {best.ic:z.3f} with the return over "
            f"{counted(int(best.horizon), 'bar')} from the fill ({p_equals(best.p_value)}, "
            f"corrected for {counted(len(self.tested), 'test')})."
        )
        if self.signals.empty:
            return f"No feature shows one. The strongest, {strongest} {self._ruled_out()}"
        if best.residual_p_value < LEVEL:
            return f"Yes. The strongest, {strongest} It holds once past returns are accounted for."
        left = 0 if math.isnan(best.residual_ic) else best.residual_ic
        return (
            f"Yes. The strongest, {strongest} It may only echo past returns: after controlling "
            f"for them, the correlation is {left:z.3f}, which is not significant."
        )

    def costs(self, cost_bps: float | None = None) -> str:
        """What trading the signals could afford to pay, held against `cost_bps` if it is given."""
        rules = self.signals.dropna(subset="break_even_bps")
        if rules.empty:
            return "There is no signal that could pay for them."
        rules = rules.assign(low=rules["break_even_bps"] - MARGIN * rules["break_even_error"])
        best = next(rules.sort_values("low", ascending=False).itertuples())
        facts = (
            f"A long-short rule that holds each score of {self.name(best)} for "
            f"{counted(int(best.horizon), 'bar')} turns over {best.turnover:,.0f} times a year, "
            f"and breaks even at a cost of {best.break_even_bps:z,.1f} basis points (95% interval "
            f"{best.low:z,.1f} to {2 * best.break_even_bps - best.low:z,.1f})."
        )
        if cost_bps is None:
            return facts
        if best.low > cost_bps:
            answer = "Yes."
        else:
            high = rules["break_even_bps"] + MARGIN * rules["break_even_error"]
            answer = "Not clearly." if high.max() > cost_bps else "No."
        return (
            f"{answer} {facts} This study pays {cost_bps:g} basis points, before any market impact."
        )

    def reaction(self) -> str:
        """Whether the scores follow the move that the news had caused by the time of the fill."""
        rows = self.table[self.table["horizon"] == REACTION].dropna(subset="p_value")
        if rows.empty:
            return "No test can be made."
        best = next(rows.sort_values("t_statistic", key=abs, ascending=False).itertuples())
        return (
            f"{'Yes.' if best.p_value < LEVEL else 'Not clearly.'} The strongest, "
            f"{self.name(best)}, correlates {best.ic:z.3f} with the move from the last close to "
            f"the fill ({p_equals(best.p_value)}). No order can earn that move."
        )

    def _ruled_out(self) -> str:
        rows = self.tested[self.tested["horizon"] == str(HORIZONS[0])]
        if rows.empty:
            return ""
        bounds = rows["ic"].abs() + MARGIN * rows["standard_error"]
        # A rule's Sharpe ratio is its t statistic over the square root of the years.
        sharpe = (bounds / rows["standard_error"]).max() / math.sqrt(self.years)
        return (
            f"For each feature alone, a correlation above {bounds.max():.3f} with the first bar's "
            f"return is ruled out, and with it a Sharpe ratio above {sharpe:.1f} before costs. A "
            f"true correlation of {rows['detectable_ic'].median():.3f} would have been found four "
            "times in five."
        )


def describe_edge(edge: FirstBarEdge) -> str:
    return (
        f"The rows have dates but no times, and the whole edge of {edge.name} lies in its first "
        f"session: it correlates {edge.first.value:z.3f} with that return, and "
        f"{edge.later.value:z.3f} when it is used one session later"
    )


def describe_leak(leak: Leak, tickers: Sequence[str]) -> str:
    column = leak.name if leak.ticker is None else f"{tickers[leak.ticker]}'s {leak.name}"
    if leak.bars > 1:
        target = f"the return over the next {leak.bars:,} bars"
    elif leak.ahead:
        target = f"the return {counted(leak.ahead, 'bar')} later"
    else:
        target = "the return it is traded on"
    return (
        f"{'the change in ' * leak.of_changes}{column} correlates {leak.correlation:.2f} with "
        f"{target}, over {leak.observations:,} bars{' of all tickers' * (leak.ticker is None)}"
    )
