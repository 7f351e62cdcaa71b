"""The page of `primo grade`: one HTML file that opens offline."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from primogpt.grading.sample import Sample
from primolab.evaluation.evidence import Evidence
from primolab.evaluation.wording import counted, p_text
from primolab.grading.pictures import Pictures
from primolab.grading.results import Grade
from primolab.report.pages import render_page
from qtcore.evaluation.signal.ranks import group_means, group_scores
from qtcore.evaluation.signal.tables import Features, plain_returns
from qtcore.evaluation.statistics import LEVEL

MAX_PICTURED = 30
MAX_ROWS = 200
MAX_TICKERS = 6
# The heading and format of each column that the page shows.
COLUMNS = {
    "file": ("File", ""),
    "against": ("Against", ""),
    "ticker": ("Ticker", ""),
    "feature": ("Feature", ""),
    "horizon": ("Horizon", ""),
    "ic": ("IC", "z.3f"),
    "against_ic": ("Its IC", "z.3f"),
    "difference": ("Stronger by", "z.3f"),
    "rank_ic": ("Rank IC", "z.3f"),
    "t_statistic": ("t", "z.1f"),
    "p_value": ("p", "p"),
    "residual_ic": ("IC after past returns", "z.3f"),
    "detectable_ic": ("Detectable IC", ".3f"),
    "turnover": ("Turnover a year", ",.0f"),
    "break_even_bps": ("Break-even cost, bps", "z,.1f"),
    "observations": ("Scores", ",.0f"),
    "accuracy": ("Accuracy", ".1%"),
    "past_correlation": ("With the last move", "z.3f"),
    "tradable_correlation": ("With the tradable return", "z.3f"),
    "days": ("Days", ",.0f"),
}


def render_grade(
    grade: Grade, scores: Features, sample: Sample, evidence: Evidence, notes: Sequence[str]
) -> tuple[str, pd.DataFrame]:
    """The page, and the table of returns by quantile that it draws."""
    returns, signal = sample.returns, grade.signal
    excess = {name: returns.less_mean(plain) for name, plain in plain_returns(returns).items()}
    ranked = signal.sort_values("t_statistic", key=abs, ascending=False)
    ranked = pd.concat([evidence.tested, ranked]).drop_duplicates(["file", "feature"])
    pictures, parts = Pictures(sample), []
    names: list[str] = []
    for row in ranked.itertuples():
        raw = scores[row.file, row.feature]
        groups = group_scores(raw, pictures.observed(raw))
        own = []
        for horizon, values in excess.items():
            means, counts = group_means(groups, values)
            columns = {"quantile": groups.names, "mean_return": means, "observations": counts}
            own.append(pd.DataFrame({"feature": row.feature, "horizon": horizon, **columns}))
        parts.append(pd.concat(own).assign(file=row.file))
        if len(names) < MAX_PICTURED:
            pictures.add(raw, groups, parts[-1])
            names.append(evidence.name(row))

    several, sessions = signal["file"].nunique() > 1, sample.sessions
    scored = sessions[pictures.scored] if pictures.scored.any() else sessions
    tickers = pd.Index(sample.tickers)[returns.in_universe.any(axis=0)]
    page = render_page(
        "primolab.grading",
        "grade.html",
        tickers=", ".join(tickers)
        if len(tickers) <= MAX_TICKERS
        else counted(len(tickers), "ticker"),
        files=list(signal["file"].unique()),
        period=(scored[0].date(), scored[-1].date()),
        fill=returns.fill,
        cross_sectional=returns.cross_sectional,
        found=len(evidence.signals) > 0,
        answers=[answer.partition("? ") for answer in grade.answers],
        warnings=grade.warnings,
        notes=notes,
        names=names,
        figures=pictures.figures,
        signal=_table(signal.drop(columns=["past_correlation", *["file"] * (not several)])),
        paired=_table(grade.paired),
        accuracy=_table(grade.accuracy.reset_index()) if len(tickers) <= MAX_TICKERS else None,
    )
    return page, pd.concat(parts, ignore_index=True)


def _table(table: pd.DataFrame) -> dict[str, Any]:
    names = [name for name in COLUMNS if name in table]
    shown = table.head(MAX_ROWS).to_dict("records")
    return {
        "header": [COLUMNS[name][0] for name in names],
        "labels": sum(not COLUMNS[name][1] for name in names),
        "rows": [[_cell(row[name], COLUMNS[name][1]) for name in names] for row in shown],
        "significant": [n for n, row in enumerate(shown) if row.get("p_value", 1) < LEVEL],
        "more": len(table) - len(shown),
    }


def _cell(value: Any, style: str) -> str:
    if style and math.isnan(value):
        return ""
    return p_text(value) if style == "p" else format(value, style)
