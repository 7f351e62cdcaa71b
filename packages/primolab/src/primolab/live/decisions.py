"""One session's orders from a saved run, by the back-test's own observer and ledger."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from primolab.live import session as latest
from primolab.live.holdings import Cash, check_holdings, share_cash
from primolab.live.seats import Seat, choose, choose_seeds
from primolab.live.session import about
from primolab.store.saved import SavedRun
from primolab.study.extensions import Extensions
from primolab.study.lineup import Role
from qtcore.clock import Day
from qtcore.data.panel import Panel
from qtcore.data.schedule import fit_clock
from qtcore.errors import InputError, unknown_name
from qtcore.reading import Source, read_features, read_prices
from qtcore.storage.provenance import Provenance, provenance_of, read_provenance

if TYPE_CHECKING:
    from primogpt import Backend

SESSIONS_KEPT = 4


@dataclass(frozen=True)
class Decision:
    session: date
    strategy: str
    shares: dict[str, int]  # to buy, or to sell if negative, for each ticker that trades
    seen: dict[str, dict[str, float | None]]  # each ticker's last price, indicators and news
    seeds: list[int]
    trained_through: date | None  # None for a rule
    notes: list[str]

    @property
    def orders(self) -> pd.DataFrame:
        return pd.DataFrame(self.shares.items(), columns=["ticker", "shares"])

    @property
    def features(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.seen, orient="index").rename_axis("ticker")

    def as_json(self) -> dict[str, Any]:
        return {
            "session": self.session.isoformat(),
            "strategy": self.strategy,
            "orders": [{"ticker": name, "shares": size} for name, size in self.shares.items()],
            "features": self.seen,
            "seeds": self.seeds,
            "trained_through": self.trained_through and self.trained_through.isoformat(),
            "notes": self.notes,
        }


@dataclass(frozen=True)
class _Briefing:
    """All of a decision that does not depend on the account."""

    session: date
    panel: Panel
    seen: dict[str, dict[str, float | None]]
    notes: list[str]
    seated: dict[tuple[str, int | None], dict[str, Seat]] = field(default_factory=dict)


class Desk:
    """A run and the latest data, read once for any number of decisions.

    Give `features`, or raw `news` and the `model` to score it with. News is chosen and scored as
    it was for training. With no data at all, the study's own files are read again.
    """

    def __init__(
        self,
        run: SavedRun | str | Path,
        prices: Source | None = None,
        features: Source | None = None,
        *,
        news: Source | None = None,
        model: "str | Path | Backend | None" = None,
        companies: Source | None = None,
        timezone: str | None = None,
        extensions: Extensions | None = None,
    ) -> None:
        own = extensions.strategies if extensions else None
        with about("run"):
            self.run = run = run if isinstance(run, SavedRun) else SavedRun(run, own)
            if run.manifest.intraday:
                raise InputError(
                    f"{run.folder} was trained on intraday bars. Decisions are for daily and "
                    "weekly runs."
                )
        data = run.study.data
        self._timezone = timezone or data.timezone
        self._indicators = extensions.indicators if extensions else None
        self._news, self._companies = news, companies
        self._features: pd.DataFrame | None = None
        self._scorer: Backend | None = None
        self._notes: list[str] = []
        with about("prices"):
            if prices is None:
                run.manifest.refuse_moved(["prices"])
            source = data.prices if prices is None else prices
            self._prices = read_prices(source, **self._reading("prices", source))
            self._clock = fit_clock(run.rules.clock, self._prices)
        with about("features"):
            if prices is None and features is None and news is None:
                run.manifest.refuse_moved(["features"])
                features = data.features
            self._take_features(features, model)

        self._briefing = lru_cache(SESSIONS_KEPT)(self._brief)
        self._next = latest.next_session(self._clock)

    def decide(
        self,
        cash: Cash,
        holdings: Mapping[str, float] | None = None,
        *,
        session: Day | None = None,
        strategy: str | None = None,
        seed: int | None = None,
        skip: Collection[str] = (),
    ) -> Decision:
        """The orders for `session`, by default the next, in real shares.

        The seeds act together unless `seed` names one. The tickers in `skip` are left as they
        are, and may lack recent bars.
        """
        run = self.run
        with about("holdings"):
            shares = check_holdings(
                {} if holdings is None else holdings, run.tickers, run.rules.shorts
            )
        with about("strategy"):
            contestant = choose(run, strategy)
        with about("seed"):
            seeds = choose_seeds(contestant, seed)
        with about("skip"):
            skipped = frozenset(name.strip().upper() for name in skip)
            if strangers := skipped.difference(run.tickers):
                raise unknown_name("ticker", min(strangers), run.tickers)
        if session is None:
            if latest.now() >= self._next[1]:
                self._next = latest.next_session(self._clock)
            session = self._next[0]
        briefing = self._briefing(session, skipped)
        if (contestant.name, seed) not in briefing.seated:
            with about("session"):
                briefing.seated[contestant.name, seed] = {
                    account: Seat(run, contestant, account, seeds, briefing.panel.select(tickers))
                    for account, tickers in run.accounts.items()
                }
        seats = briefing.seated[contestant.name, seed]

        held = dict(zip(run.tickers, shares, strict=True))
        own = {
            account: np.array([held[name] for name in seat.panel.tickers])
            for account, seat in seats.items()
        }
        invested = {
            account: float(own[account] @ seat.panel.last_price[-1])
            for account, seat in seats.items()
        }
        with about("cash"):
            balances = share_cash(cash, invested)
            if sum(balances.values()) + sum(invested.values()) <= 0:
                raise InputError(
                    "The account is worth nothing. The cash includes shorts' proceeds."
                )
        orders: dict[str, float] = {}
        for account, seat in seats.items():
            sizes = seat.orders(balances[account], own[account])
            orders |= dict(zip(run.accounts[account], sizes, strict=True))
        return Decision(
            session=briefing.session,
            strategy=contestant.name,
            shares={ticker: int(size) for ticker, size in orders.items() if size},
            seen=briefing.seen,
            seeds=seeds,
            trained_through=next(iter(seats.values())).trained_through,
            notes=briefing.notes
            + run.manifest.refit_notes(briefing.session) * (contestant.role is Role.AGENT),
        )

    def _reading(self, kind: Literal["prices", "features"], source: Source) -> dict[str, Any]:
        """How the study read its files. A DataFrame has our names for its columns."""
        options = self.run.study.reading(kind, timezone=self._timezone)
        return options | {"columns": None} if isinstance(source, pd.DataFrame) else options

    def _take_features(self, features: Source | None, model: "str | Path | Backend | None") -> None:
        data = self.run.study.data
        if features is not None and self._news is not None:
            raise InputError("Give either features or news, not both.")
        if data.features is None:
            if features is not None or self._news is not None:
                self._notes = ["The agents were trained on prices alone, so no news was used."]
        elif features is not None:
            self._features = read_features(features, **self._reading("features", features))
            self._notes = self.run.manifest.check_origin(_origins(features))
        elif self._news is None or model is None:
            raise InputError("The agents need news. Give features, or news and a model.")
        else:
            from primogpt.inference.scoring import as_scorer

            trained = next(iter(self.run.manifest.features_from), None)
            if trained and isinstance(model, str | Path):
                # Whatever its prompt, it is checked below to be the model of the run's features.
                model = as_scorer(
                    model, trained.soft, trained.day_tokens, allow_unknown_prompt=True
                )
            self._scorer = as_scorer(model)
            self._notes = self.run.manifest.check_origin([self._scorer.provenance])

    def _score(
        self, scorer: "Backend", prices: pd.DataFrame, session: pd.Timestamp, skip: frozenset[str]
    ) -> pd.DataFrame:
        from primogpt import score

        run, rules = self.run, self.run.rules
        trained = run.manifest.features_from[0].selection if run.manifest.features_from else {}
        selection: dict[str, Any] = {"fill": rules.fill, "exchange": rules.exchange} | trained
        selection["companies"] = self._companies
        features = score(
            self._news,
            prices,
            scorer,
            tickers=[ticker for ticker in run.tickers if ticker not in skip],
            start=latest.first_session_seen(session, rules, self._clock),
            end=session,
            timezone=self._timezone,
            **selection,
        )
        run.manifest.check_origin(_origins(features))
        return features

    def _brief(self, day: Day, skip: frozenset[str]) -> _Briefing:
        run, features, notes = self.run, self._features, list(self._notes)
        with about("session"):
            session = latest.check_session(day, run.rules, self._clock)
        with about("prices"):
            prices = latest.known_prices(self._prices, session, self._clock, skip)
        if self._scorer:
            with about("news"):
                features = self._score(self._scorer, prices, session, skip)
            today = features.groupby("ticker")["articles"].last()
            if quiet := list(today.index[today == 0]):
                notes.append(f"No article about {', '.join(quiet)} reached this session.")
        with about("prices"):
            panel = latest.session_panel(
                run, prices, features, session, skip, self._indicators, self._clock
            )
        if self._features is not None:
            with about("features"):
                notes += latest.check_features(self._features, panel, run.rules)
        return _Briefing(session.date(), panel, _seen(panel), notes)


def decide(
    run: SavedRun | str | Path,
    prices: Source | None = None,
    features: Source | None = None,
    *,
    cash: Cash,
    holdings: Mapping[str, float] | None = None,
    session: Day | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    skip: Collection[str] = (),
    **data: Any,
) -> Decision:
    """One decision. The options are those of `Desk` and of its `decide`. No order is placed."""
    desk = Desk(run, prices, features, **data)
    return desk.decide(cash, holdings, session=session, strategy=strategy, seed=seed, skip=skip)


def _origins(features: Source) -> list[Provenance]:
    if isinstance(features, pd.DataFrame):
        record = provenance_of(features)
        return [record] if record else []
    if isinstance(features, Collection) and not isinstance(features, str):
        return [record for path in features for record in _origins(path)]
    return read_provenance(Path(features).expanduser())


def _seen(panel: Panel) -> dict[str, dict[str, float | None]]:
    names = [*panel.indicator_names, *panel.news_names]
    rows = zip(
        panel.tickers, panel.last_price[-1], panel.indicators[-1], panel.news[-1], strict=True
    )
    return {
        ticker: {"last_price": round(float(price), 6)}
        | {
            name: None if pd.isna(value) else float(f"{value:.6g}")
            for name, value in zip(names, [*indicators, *news], strict=True)
        }
        for ticker, price, indicators, news in rows
    }
