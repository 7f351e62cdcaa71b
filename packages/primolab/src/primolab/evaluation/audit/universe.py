"""What the choice of tickers leaves out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from primolab.evaluation.audit.findings import Remark, studied
from primolab.evaluation.wording import listing
from primolab.study.inputs import Inputs
from qtcore.data.universe import membership

LONG_STUDY = pd.Timedelta(days=3 * 365)


def survivorship(inputs: Inputs) -> Iterator[Remark]:
    panel, spells = inputs.panel, inputs.universe
    used = studied(inputs, panel.schedule["session"])
    sessions = panel.schedule["session"][used]
    if spells is not None:
        yield from _members_without_prices(inputs, spells, sessions)
    elif len(panel.tickers) > 1 and (span := sessions.max() - sessions.min()) >= LONG_STUDY:
        yield Remark(
            "survivorship",
            f"The study trades the same {len(panel.tickers):,} tickers for {span.days / 365:.0f} "
            "years. If they were chosen later, they are survivors, and every long strategy looks "
            "better than it was. Give a dated list of members as universe under [data].",
        )


def _members_without_prices(
    inputs: Inputs, spells: pd.DataFrame, sessions: pd.Series
) -> Iterator[Remark]:
    panel = inputs.panel
    names = pd.Index(spells["ticker"].unique()).sort_values()
    member = membership(spells, sessions, names)
    has_bar = pd.DataFrame(np.isfinite(panel.candles.close[sessions.index]), columns=panel.tickers)
    priced = member & has_bar.reindex(columns=names, fill_value=False).to_numpy()
    absent = names[member.any(axis=0) & ~priced.any(axis=0)]
    if priced.sum() < member.sum():
        yield Remark(
            "members without prices",
            f"The study leaves out, or has no prices for, {len(absent):,} of its "
            f"{member.any(axis=0).sum():,} members{f' ({listing(absent)})' * bool(len(absent))}, "
            f"and has {priced.sum() / member.sum():.1%} of the members' bars. Companies that "
            "failed or were bought are often the ones missing, so some survivorship bias may "
            "remain.",
        )
