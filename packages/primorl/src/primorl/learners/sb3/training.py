"""Train an agent, and choose among its checkpoints."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat

from primorl.learner import Training
from primorl.learners.networks import small_network_mode
from primorl.learners.sb3.agent import Agent
from primorl.learners.sb3.algorithms import make_policy
from primorl.learners.sb3.compiled.learning import learn
from primorl.learners.sb3.freezing import freeze
from primorl.learners.sb3.settings import AgentSettings
from primorl.learners.sb3.tasks import AccountTask, Task, TickerTask, credits_tickers
from primorl.learners.sb3.watcher import Watcher
from primorl.portfolio.restraint import Periods, when_to_stop
from qtcore.data.panel import Panel
from qtcore.envs.observations import Scaling
from qtcore.envs.rewards import Reward
from qtcore.envs.rules import Rules
from qtcore.evaluation.metrics import backtested_sharpe, sharpe_ratio
from qtcore.execution.backtesting import backtest
from qtcore.pickling import fresh_copy


class Trained(NamedTuple):
    """An agent and its learning curve.

    The curve has `steps`, the mean `reward` since the point before in units of
    volatility, the `share_` of each discrete action, and the `validation_sharpe` and
    `monitored_sharpe` if there were such periods.
    """

    agent: Agent
    curve: pd.DataFrame


def train(
    panel: Panel,
    rules: Rules,
    settings: AgentSettings,
    seed: int = 0,
    *,
    validation: Panel | None = None,
    reward: Reward | None = None,
) -> Trained:
    """Train one of Stable-Baselines3's agents, outside a study.

    Parameters
    ----------
    panel
        The training period.
    rules
        The result of `market_rules`.
    settings
        The result of `agent_settings`.
    seed
        The same seed gives the same agent.
    validation
        A later period on which to pick the checkpoint. The default is the last quarter of `panel`.
    reward
        A function from a `qtcore.Step` to one reward for each account, in place of the
        environment's reward.

    Returns
    -------
    Trained
        A pair of the `agent` and its learning `curve`. The curve has the `steps`, the mean `reward`
        in units of the market's volatility, and the `validation_sharpe` if one was measured.
    """
    agent = train_agent(
        Training(panel, rules, fresh_copy(reward)), settings, seed, validation=validation
    )
    return Trained(agent, pd.DataFrame(agent.curve))


def train_agent(
    training: Training,
    settings: AgentSettings,
    seed: int,
    *,
    validation: Panel | None = None,
    monitor: Panel | None = None,
    start_from: Agent | None = None,
    frozen: float = 0,
) -> Agent:
    """Train an agent. `monitor` is back-tested for the curve alone.

    Training goes on from the weights of `start_from`, with the share `frozen` of its layers held
    still.
    """
    # A script's reward has a goal of its own, of which returns are no evidence.
    restraint = settings.restraint and training.reward is None
    periods = Periods.of(training.panel, validation, training.rules, restraint)
    task = _task(training, settings, periods, start_from)
    if task is None:
        return _watched(_benchmark_agent(training, settings, periods), monitor)
    with small_network_mode():
        return _learn(task, seed, monitor, start_from, frozen)


def move_agent(
    source: Agent, training: Training, validation: Panel | None, monitor: Panel
) -> Agent:
    """The agent's weights as they are, with the scaling and the pace of another market."""
    periods = Periods.of(training.panel, validation, training.rules, restraint=False)
    moved = replace(source, rules=training.rules, tickers=training.panel.tickers)
    if source.restrained:
        return _watched(_benchmark_agent(training, source.settings, periods), monitor)
    task = _continued(training, source.settings, periods, source)
    return _watched(task.checked(task.agent(moved)), monitor)


def _task(
    training: Training, settings: AgentSettings, periods: Periods, source: Agent | None
) -> Task | None:
    """None if there is nothing to learn."""
    if source and not source.restrained:
        return _continued(training, settings, periods, source)
    if credits_tickers(training, settings):
        edge = periods.find_edge()
        return edge and TickerTask(training, settings, periods, edge.main_inputs())
    if periods.restraint and periods.find_edge() is None:
        return None
    return AccountTask(training, settings, periods)


def _continued(
    training: Training, settings: AgentSettings, periods: Periods, source: Agent
) -> Task:
    if source.plan:
        return TickerTask(training, settings, periods, periods.early.rescaled(source.plan.inputs))
    return AccountTask(training, settings, periods)


def _learn(
    task: Task, seed: int, monitor: Panel | None, source: Agent | None, frozen: float
) -> Agent:
    training, settings, periods = task.training, task.settings, task.periods
    model, rules = task.algorithm(seed), training.rules
    logger = Logger(None, [TensorBoardOutputFormat(str(training.logs))] if training.logs else [])
    model.set_logger(logger)
    if source and not source.restrained:
        model.policy.load_state_dict(source.policy.state_dict())
        freeze(model.policy, frozen)
    watcher = Watcher(
        settings.steps,
        task.checkpoints,
        task.width,
        rules.action_rule.names,
        training.on_progress,
    )
    if monitor is not None:
        watcher.points.append({"steps": 0, "reward": np.nan})
        watcher.weights.append(copy.deepcopy(model.policy.state_dict()))
    learn(model, settings.steps * task.width, watcher)
    model.policy.set_training_mode(False)
    scaling, tickers = Scaling.fit(periods.early.panel), training.panel.tickers
    agent = task.agent(Agent(model.policy, settings, rules, scaling, tickers))

    later, trials = periods.later.panel if periods.choosing else None, []
    for point, weights in zip(watcher.points, watcher.weights, strict=True):
        model.policy.load_state_dict(weights)
        if monitor is not None:
            point["monitored_sharpe"] = validation_sharpe(agent, monitor)
        if later is not None and point["steps"]:
            trials.append(backtest(later, rules, agent.trader(later)).returns)
            point["validation_sharpe"] = float(sharpe_ratio(trials[-1], later.periods_per_year))
            logger.record("primo/validation_sharpe", point["validation_sharpe"])
            logger.dump(int(point["steps"]))
    logger.close()
    if trials and (skipped := len(trials) - 1 - when_to_stop(trials, periods.restraint)):
        model.policy.load_state_dict(watcher.weights[-1 - skipped])
    return replace(task.checked(agent), curve=pd.DataFrame(watcher.points))


def _benchmark_agent(training: Training, settings: AgentSettings, periods: Periods) -> Agent:
    """An agent that holds the benchmark. Its policy is never asked."""
    plan, panel = periods.benchmark_plan(), training.panel
    scaling = Scaling.fit(panel)
    policy = make_policy(settings, training.rules, len(panel.tickers), len(scaling.mean))
    for weights in policy.parameters():
        weights.data.zero_()
    shares = plan.input_shares(periods.whole, abs)
    return Agent(
        policy, settings, training.rules, scaling, panel.tickers, plan, input_shares=shares
    )


def _watched(agent: Agent, monitor: Panel | None) -> Agent:
    """The agent with the curve of one that took no step."""
    point = {"steps": [0], "reward": np.nan}
    if monitor is not None:
        point["monitored_sharpe"] = validation_sharpe(agent, monitor)
    return replace(agent, curve=pd.DataFrame(point))


def validation_sharpe(agent: Agent, panel: Panel) -> float:
    return backtested_sharpe(panel, agent.rules, agent.trader(panel))
