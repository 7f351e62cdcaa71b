"""The two rewards that PrimoRL shares with the other environments."""

from qtcore.envs.rewards import DifferentialSharpe, Reward, plain_return
from qtcore.execution.ledger import Ledger


def differential_sharpe(ledger: Ledger, volatility: float, rules: object) -> Reward:
    return DifferentialSharpe(len(ledger.accounts.row), volatility)


def account_return(ledger: Ledger, volatility: float, rules: object) -> Reward:
    return plain_return
