"""Small markets of the exam, with edges strong enough to learn in a moment."""

from functools import cache
from typing import NamedTuple

from primorl import Training, agent_settings, market_rules
from qtcore import follow, read_context, simulate_market
from qtcore.evaluation.metrics import backtested_sharpe

FIRST, FIRST_TEST, DAYS = 60, 700, 1_100


class Exam(NamedTuple):
    market: object
    rules: object
    training: object
    test: object

    def fit(self, algorithm, seed=0, **keys):
        learner = agent_settings(self.rules.env, algorithm=algorithm, **keys)
        return learner.fit(Training(self.training, self.rules), None, seed)

    def sharpe(self, model):
        return backtested_sharpe(self.test, self.rules, model.trader(self.test))

    def share_of_the_oracle(self, model):
        oracle = follow(self.market.oracle(self.test.dates[0]))
        return self.sharpe(model) / backtested_sharpe(self.test, self.rules, oracle)


@cache
def exam(kind, tickers=8, sharpe=6, **terms):
    market = simulate_market(tickers, DAYS, seed=5, kind=kind, sharpe=sharpe)
    rules = market_rules(**market.market | terms)
    context = None if market.context is None else read_context(market.context)
    more = {"context": context, "universe": market.universe}
    panel = rules.build_panel(market.prices, market.features, **more)
    periods = range(FIRST, FIRST_TEST), range(FIRST_TEST, DAYS)
    return Exam(market, rules, *map(panel.period, periods))
