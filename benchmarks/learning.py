"""How much of an oracle's out-of-sample Sharpe ratio each agent earns on a planted signal.

Each simulated market has 3,000 training days, 2,000 test days and costs of 5 basis points. The
defaults were tuned on market seeds 1 to 12, and these are others.
"""

import argparse
from dataclasses import replace

import numpy as np

from primorl import agent_settings, market_rules, train
from qtcore import backtest, simulate_market
from qtcore.evaluation.metrics import sharpe_ratio

MARKET_SEEDS = (101, 102, 103)
TRAIN, TEST = range(60, 3_060), range(3_060, 5_060)
CASES = {
    "ppo-1": ("primorl", "ppo", 1),
    "ppo-5": ("primorl", "ppo", 5),
    "ppo-50": ("primorl", "ppo", 50),
    "a2c": ("primorl", "a2c", 1),
    "sac": ("primorl", "sac", 1),
    "td3": ("primorl", "td3", 1),
    "ddpg": ("primorl", "ddpg", 1),
    "no-news": ("primorl", "ppo", 1),
    "qtmrl": ("qtmrl", "a2c", 1),
    "qtmrl-5": ("qtmrl", "a2c", 5),
    "rl4fin": ("rl4fin", "ddqn", 1),
}


def oracles(market, rules, test):
    """Traders that know the signal, and act on it through the environment's own rules.

    Where actions are discrete, there is one for each threshold and the best in hindsight counts.
    """
    signal, ready = market.signal[test.first :], test.ready(slice(test.first, None))
    plans = {
        "primorl": [market.best_weights[test.first :]],
        "qtmrl": [signal > threshold for threshold in range(-1, 3)],
        "rl4fin": [1 - np.sign(signal) * (abs(signal) > threshold) for threshold in range(3)],
    }
    return [
        lambda ledger, plan=plan: rules.action_rule.orders(plan[ledger.accounts.row], ledger, ready)
        for plan in plans[rules.env]
    ]


def measure(case, market_seed, seeds):
    """The oracle's Sharpe ratio and the median seed's."""
    env, algorithm, tickers = CASES[case]
    rules, market = market_rules(env), simulate_market(tickers, TEST.stop, market_seed)
    panel = rules.build_panel(market.prices, market.features)
    if case == "no-news":
        panel = replace(panel, news=np.zeros_like(panel.news))
    test, settings = panel.period(TEST), agent_settings(env, algorithm=algorithm)
    agents = [train(panel.period(TRAIN), rules, settings, seed).agent for seed in range(seeds)]

    def sharpe(trader):
        return sharpe_ratio(backtest(test, rules, trader).returns, panel.periods_per_year)

    oracle = max(map(sharpe, oracles(market, rules, test)))
    return oracle, np.median([sharpe(agent.trader(test)) for agent in agents])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--markets", type=int, nargs="+", default=MARKET_SEEDS)
    arguments = parser.parse_args()
    for case in arguments.cases:
        results = [measure(case, seed, arguments.seeds) for seed in arguments.markets]
        cells = (f"{ours:5.2f} of {oracle:.2f} ({ours / oracle:4.0%})" for oracle, ours in results)
        print(f"{case:8}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    main()
