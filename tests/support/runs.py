"""Small saved runs, and simulated news to go with them."""

from functools import partial

import numpy as np
import pandas as pd

from primolab import run_locally, run_study
from qtcore import Clock
from support.markets import write_study

# A few months hold no evidence, and the search for a pace takes longer than so short a training.
UNRESTRAINED = "credit = 'account'\nrestraint = false\n"
QUICK = "[agent]\nsteps = 2_048\nseeds = 2\n" + UNRESTRAINED
ALONE = "[compare]\nbaselines = []\nablations = []\n"
HEADLINES = ["beats its forecast", "loses a big customer", "names a new chief", "opens a plant"]

run_here = partial(run_study, runner=partial(run_locally, workers=1))


def quick_run(folder, tables=QUICK, *, out=None, refit=False, **options):
    """The folder of a run on `write_study`'s market, whose files lie in `folder`."""
    out = out or folder / "run"
    run_here(write_study(folder, tables + "\n" + ALONE, **options), out, refit=refit)
    return out


def simulated_news(tickers, start, end, every=1):
    """One to three headlines for each ticker, before the open of every so many sessions."""
    clock, random = Clock(), np.random.default_rng(0)
    rows = [
        (moment, ticker, f"{ticker} {random.choice(HEADLINES)} in week {random.integers(50)}")
        for moment in clock.opens(clock.sessions(start, end)[::every]) - pd.Timedelta(hours=2)
        for ticker in tickers
        for _ in range(random.integers(1, 4))
    ]
    return pd.DataFrame(rows, columns=["published_at", "ticker", "headline"])
