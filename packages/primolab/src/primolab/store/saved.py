"""A run folder, opened so that its strategies can trade."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from primolab.store.manifest import AGENTS, Manifest
from primolab.store.models import ModelKey, load_model, read_curve, read_input_shares
from primolab.study.ablations import ablate
from primolab.study.inputs import accounts_of
from primolab.study.lineup import Contestant, line_up
from primorl.learner import Model, Training
from qtcore.data.panel import Panel
from qtcore.execution.backtesting import Trader
from qtcore.strategies import Strategy


class SavedRun:
    """A run's strategies, with a script's `own` among them."""

    def __init__(self, folder: str | Path, own: Mapping[str, Strategy] | None = None) -> None:
        self.folder = Path(folder)
        self.manifest = Manifest.read(self.folder)
        self.study, self.tickers = self.manifest.study, self.manifest.tickers
        self.rules = self.study.market
        self.accounts = accounts_of(self.tickers, self.rules.per_ticker)
        contestants = line_up(self.study, self.manifest.ablations, own)
        self.contestants = {contestant.name: contestant for contestant in contestants}
        self._model = cache(self._load)

    def trader(
        self,
        contestant: Contestant,
        account: str,
        seeds: Sequence[int | None],
        fold: int,
        panel: Panel,
        rows: range,
    ) -> Trader:
        """A fresh trader of one seed, or of several together, for some `rows` of `panel`."""
        learner, numbers = contestant.learner, [seed or 0 for seed in seeds]
        panel = ablate(panel, contestant.ablation, numbers[0], self.rules, {"test": rows})
        if learner.trains:
            keys = (ModelKey(contestant.name, account, seed, fold) for seed in numbers)
            models = list(map(self._model, keys))
        else:
            past = Training(panel.period(range(panel.first)), self.rules)
            models = [learner.fit(past, None, seed) for seed in numbers]
        return models[0].trader(panel) if len(models) == 1 else learner.ensemble(models, panel)

    def news_memory(self, contestant: Contestant) -> int:
        """The bars of news that a strategy's decision needs, which is 0 if it reads none."""
        if not contestant.learner.reads_news:
            return 0
        trained = self.manifest.agents + self.manifest.refit
        keys = [key for key in trained if key.strategy == contestant.name]
        return max([self.rules.window, *(self._model(key).news_memory for key in keys)])

    def model_folder(self, key: ModelKey) -> Path:
        return self.folder / AGENTS / key.folder_name

    def learning_curves(self) -> pd.DataFrame | None:
        """The curves of all models that have one, with the fields of their keys."""
        curves = [
            curve.assign(**key._asdict())
            for key in self.manifest.agents
            if (curve := read_curve(self.model_folder(key))) is not None
        ]
        return pd.concat(curves, ignore_index=True) if curves else None

    def input_shares(self) -> dict[str, pd.Series]:
        """For each strategy that tells them, the mean shares over its seeds, accounts and folds."""
        found = defaultdict(list)
        for key in self.manifest.agents:
            if (shares := read_input_shares(self.model_folder(key))) is not None:
                found[key.strategy].append(shares)
        return {
            strategy: pd.concat(models, axis=1).fillna(0).mean(axis=1)
            for strategy, models in found.items()
        }

    def _load(self, key: ModelKey) -> Model:
        return load_model(self.contestants[key.strategy].learner, self.model_folder(key))
