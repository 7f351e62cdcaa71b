"""A learner's inputs: products of a panel's columns, remembered over time and compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from primorl.edges.risk import Risk, fading_mean
from qtcore.arrays import Flags, Floats
from qtcore.data.panel import Panel
from qtcore.errors import InputError

Kind = Literal["news", "coverage", "indicator", "context"]
Scope = Literal["own", "relative", "market"]
LIMIT = 5.0  # standard deviations
RETURN, COVERAGE, TONE = "return", "amount of news", "tone of the news"
MIN_EIGENVALUE = 1.5  # of the scores' correlations, for them to have a tone in common


class Column(BaseModel, frozen=True):
    """A column of the panel, with its mean and standard deviation in training."""

    name: str
    kind: Kind
    mean: float = 0
    deviation: float = 1
    market_wide: bool = False
    switch: bool = False  # only tells whether the value is above its mean
    blend: tuple[tuple[str, float], ...] = ()  # the scores that it adds up, with their weights

    @property
    def label(self) -> str:
        return f"high or low {self.name}" if self.switch else self.name


class Input(BaseModel, frozen=True):
    """The product of `columns`, less its `mean`, averaged over the past with a `half_life`.

    Its `scope` is the ticker's own value, its standing relative to the other tickers, or the
    mean of the market. `deviation` is the standard deviation of the result in training.
    """

    columns: tuple[Column, ...]
    mean: float
    half_life: int
    scope: Scope
    deviation: float = 1

    @property
    def label(self) -> str:
        powers = Counter(column.label for column in self.columns).items()
        details = [" x ".join(name + f"^{power}" * (power > 1) for name, power in powers)]
        details += [f"half-life {self.half_life}"] if self.half_life else []
        scopes = {"own": [], "relative": ["against the others"], "market": ["market's mean"]}
        return ", ".join(details + scopes[self.scope])


class Product(NamedTuple):
    values: Floats  # (T, N), less the mean, and 0 where there is nothing to see
    mean: float


class Reader:
    """Computes inputs for all the rows of a panel. Row k uses rows up to k alone."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.risk = panel, Risk.of(panel)
        self.has_news = np.einsum("tnk->tn", panel.news != 0)  # `any`, but quicker
        self.traded = self.risk.ready.copy()
        self.traded[: panel.first] = False
        self._scores: dict[Column, Floats] = {}

    def fit_columns(self) -> list[Column]:
        """The columns that vary in the traded period. Scores count only where there is news."""
        columns = [fitted for one in self._unscaled() if (fitted := self._fitted(one))]
        switches = [
            one.model_copy(update={"switch": True})
            for one in columns
            if one.kind == "context" and len(np.unique(self._z_scores(one))) > 3
        ]
        return columns + switches + self._tone([one for one in columns if one.kind == "news"])

    def product(self, columns: Sequence[Column], mean: float | None = None) -> Product:
        """The product of the columns' z-scores, centred on the traded period unless told."""
        values = reduce(np.multiply, map(self._z_scores, columns)).clip(-LIMIT, LIMIT)
        of_news = any(column.kind == "news" for column in columns)
        if mean is None:
            counted = self._counted(of_news)
            mean = float((values * counted).sum() / max(np.count_nonzero(counted), 1))
        values -= np.float32(mean)
        values *= self.has_news if of_news else self.panel.listed
        return Product(values, mean)

    def read(self, inputs: Sequence[Input]) -> Floats:
        """The inputs (T, N, K), which are 0 where a ticker is not ready."""
        grids = np.zeros((*self.traded.shape, len(inputs)), np.float32)
        for place, one in enumerate(inputs):
            own = fading_mean(self.product(one.columns, one.mean).values, one.half_life)
            # Tickers are compared in units of return, in which the market is common to all.
            market = self.risk.market(own * self.risk.volatility) / self.risk.volatility
            scoped = {"own": own, "relative": own - market, "market": market}[one.scope]
            grids[:, :, place] = scoped * self.risk.ready / one.deviation
        return grids

    def rescaled(self, inputs: Sequence[Input]) -> list[Input]:
        """The same inputs, with the means and deviations of this panel's traded period."""
        fitted = {(column.label, column.kind): column for column in self.fit_columns()}
        centred = []
        for one in inputs:
            columns = tuple(fitted.get((old.label, old.kind), old) for old in one.columns)
            # A ticker that stands alone has no others to be compared with.
            scope = one.scope if len(self.panel.tickers) > 1 else "own"
            changes = {"columns": columns, "mean": self.product(columns).mean, "scope": scope}
            centred.append(one.model_copy(update=changes))
        return self.standardised(centred)

    def standardised(self, inputs: Sequence[Input]) -> list[Input]:
        deviations = self.read(inputs)[self.traded].std(axis=0, dtype=float)
        return [
            one.model_copy(update={"deviation": one.deviation * (float(deviation) or 1)})
            for one, deviation in zip(inputs, deviations, strict=True)
        ]

    def _counted(self, of_news: bool) -> Flags:
        return self.traded & self.has_news if of_news else self.traded

    def _unscaled(self) -> Iterator[Column]:
        yield from (Column(name=name, kind="news") for name in self.panel.news_names)
        yield Column(name=COVERAGE, kind="coverage")
        yield from (Column(name=name, kind="indicator") for name in self.panel.indicator_names)
        yield from (Column(name=name, kind="context") for name in self.panel.context_names)

    def _fitted(self, column: Column) -> Column | None:
        grid = self._raw(column)
        seen = self._counted(column.kind == "news") & np.isfinite(grid)
        if not (values := grid[seen]).size or not np.ptp(values):
            return None
        fitted = {
            "mean": float(values.mean(dtype=float)),
            "deviation": float(values.std(dtype=float)),
        }
        if column.kind == "context":
            highest, lowest = (
                np.where(seen, grid, -np.inf).max(1),
                np.where(seen, grid, np.inf).min(1),
            )
            fitted["market_wide"] = not (highest > lowest).any()
        return column.model_copy(update=fitted)

    def _tone(self, scores: Sequence[Column]) -> list[Column]:
        """The scores' first principal component, in which the errors of each cancel out."""
        if len(scores) < 2:
            return []
        counted = self._counted(of_news=True)
        sizes, axes = np.linalg.eigh(np.corrcoef([self._z_scores(one)[counted] for one in scores]))
        if sizes[-1] < MIN_EIGENVALUE:
            return []
        loadings = axes[:, -1] * (1 if axes[:, -1].sum() > 0 else -1)
        blend = [
            (one.name, size / one.deviation) for one, size in zip(scores, loadings, strict=True)
        ]
        tone = self._fitted(Column(name=TONE, kind="news", blend=tuple(blend)))
        return [tone] if tone else []

    def _raw(self, column: Column) -> Floats:
        panel, name, kind = self.panel, column.name, column.kind
        if column.blend:
            parts = (size * self._raw(Column(name=one, kind=kind)) for one, size in column.blend)
            return reduce(np.add, parts)
        if kind == "coverage":
            return self.has_news.astype(np.float32)
        block = {"news": "news", "indicator": "indicators", "context": "context"}[kind]
        names = getattr(panel, f"{kind}_names")
        if name not in names:
            raise InputError(
                f"The agent was trained on {name}, which this market lacks. "
                "Give the same kind of features, context and indicators as in training."
            )
        grid = np.ascontiguousarray(getattr(panel, block)[:, :, names.index(name)])
        return grid / self.risk.volatility if (name, kind) == (RETURN, "indicator") else grid

    def _z_scores(self, column: Column) -> Floats:
        if column not in self._scores:
            scores = (self._raw(column) - column.mean) / column.deviation
            scores = np.sign(scores) if column.switch else scores
            self._scores[column] = np.nan_to_num(scores).clip(-LIMIT, LIMIT).astype(np.float32)
        return self._scores[column]
