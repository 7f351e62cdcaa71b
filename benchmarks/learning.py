"""How much of an oracle's out-of-sample Sharpe ratio each agent earns on a planted signal.

Each simulated market has 3,000 training days, 2,000 test days and costs of 5 basis points. The
defaults were tuned on market seeds 1 to 3, and these are others.
"""

import argparse
from dataclasses import replace

import numpy as np

from primorl import agent_settings, market_rules, train
from qtcore import backtest, follow, simulate_market
from qtcore.metrics import sharpe_ratio

MARKET_SEEDS = (101, 102, 103)
TRAIN, TEST = range(60, 3_060), range(3_060, 5_060)
CASES = {
    "ppo-1": ("ppo", 1),
    "ppo-5": ("ppo", 5),
    "ppo-50": ("ppo", 50),
    "a2c": ("a2c", 1),
    "sac": ("sac", 1),
    "td3": ("td3", 1),
    "ddpg": ("ddpg", 1),
    "no-news": ("ppo", 1),
}


def measure(case, market_seed, seeds):
    """The oracle's Sharpe ratio and the median seed's."""
    algorithm, tickers = CASES[case]
    rules, market = market_rules(), simulate_market(tickers, TEST.stop, market_seed)
    panel = rules.build_panel(market.prices, market.features)
    if case == "no-news":
        panel = replace(panel, news=np.zeros_like(panel.news))
    test, settings = panel.period(TEST), agent_settings(algorithm=algorithm)
    agents = [train(panel.period(TRAIN), rules, settings, seed).agent for seed in range(seeds)]
    traders = [follow(market.oracle(test.dates[0])), *(agent.trader(test) for agent in agents)]
    oracle, *ours = (sharpe_ratio(backtest(test, rules, one).returns, 252) for one in traders)
    return oracle, np.median(ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for case in arguments.cases:
        results = [measure(case, seed, arguments.seeds) for seed in MARKET_SEEDS]
        cells = (f"{ours:5.2f} of {oracle:.2f} ({ours / oracle:4.0%})" for oracle, ours in results)
        print(f"{case:8}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    main()
