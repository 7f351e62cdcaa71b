"""Studies without training: inputs from tables, and agents played by plain strategies."""

import tempfile
from pathlib import Path

import numpy as np

from primolab.evaluation.backtests import Entry, make_entries
from primolab.store.manifest import Manifest
from primolab.store.saved import SavedRun
from primolab.study.definition import parse_study
from primolab.study.inputs import Inputs
from primolab.study.lineup import Role
from qtcore import follow
from qtcore.data.loading import Tables


def inputs_of(prices, features=None, *, test, data=None, universe=None, **tables):
    """A study's inputs, without files."""
    data = {"prices": "prices.csv", "test": [str(day)[:10] for day in test], **(data or {})}
    study = parse_study({"data": data, **tables})
    tickers = study.data.tickers or sorted(prices["ticker"].unique())
    feeds = [] if features is None else [features]
    read = Tables(
        study.data, tickers, prices, feeds, universe=universe, risk_free=study.compare.risk_free
    )
    return Inputs(study, read, study.market.lay_out(read))


def baseline_entries(inputs, own=None):
    """The entries of the study's rules, and of a script's `own` strategies."""
    if not inputs.study.compare.baselines:
        return []
    rules_only = inputs.study.model_copy(update={"agent": None})
    with tempfile.TemporaryDirectory() as folder:
        tickers, bars = inputs.panel.tickers, inputs.panel.periods_per_year
        unknown = {"inputs": {}, "features_from": [], "versions": {}, "intraday": False}
        manifest = Manifest(study=rules_only, tickers=tickers, bars_per_year=bars, **unknown)
        manifest.write(Path(folder))
        return make_entries(SavedRun(folder, own), inputs)


def stand_ins(inputs, name, role, make_strategy, seeds=range(5)):
    """Entries that trade `make_strategy(seed)` in the place of trained agents."""
    return [
        Entry(
            name,
            seed,
            account,
            Role(role),
            inputs.test.select(tickers),
            lambda seed=seed: follow(make_strategy(seed)),
            ablation=name.partition("/")[2] or None,
        )
        for account, tickers in inputs.accounts.items()
        for seed in seeds
    ]


def reader_of(feature, sign=1):
    """Strategies that hold a ticker while a feature, as each seed misreads it, is positive."""

    def make(seed):
        random = np.random.default_rng(seed)

        def strategy(history):
            score = sign * history.news[feature][-1] + random.normal(0, 0.5, len(history.tickers))
            return (score > 0.5) / len(history.tickers)

        return strategy

    return make
