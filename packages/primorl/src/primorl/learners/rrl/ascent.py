"""Gradient ascent on the Sharpe ratio, for all seeds in one batch.

Today's weights depend on yesterday's, and the gradient runs back through that recurrence, so the
rule learns both what to hold and how fast to get there.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from primorl.edges.inputs import Input
from primorl.learners.networks import small_network_mode
from primorl.portfolio.restraint import Periods, when_to_stop
from primorl.portfolio.rule import TINY, Pace
from primorl.portfolio.sample import WINDOW, Sample
from primorl.portfolio.smooth_ledger import Fees
from qtcore.evaluation.metrics import sharpe_ratio

CHECKPOINTS = 10
CELLS = 60_000  # bars times tickers that one seed trades for an update
MIN_WINDOWS, MAX_WINDOWS = 4, 12
MAX_GRADIENT = 0.03
# For this share of the updates only the inputs' weights move, and without fees. While they point
# the wrong way, the rest would learn to stop trading, and so end their gradient.
DIRECTION_FIRST = 0.15
GENTLY = 0.25  # of the learning rate meanwhile, since an aim beyond the limits has no gradient
# Where the timing, base, rate and band start, before they are put into their ranges.
START = (0, 0.5, 0, -1)


class Ascent(NamedTuple):
    seeds: Sequence[int]
    updates: int
    learning_rate: float
    on_progress: Callable[[float], object] | None = None


class Checkpoint(NamedTuple):
    updates: int
    objective: np.ndarray  # (seeds,) the mean since the checkpoint before
    pace: Pace  # with one row for each seed


def climb(
    periods: Periods, inputs: Sequence[Input], ascent: Ascent
) -> Iterator[tuple[Pace, pd.DataFrame]]:
    """Each seed's pace at the checkpoint that the later period picks, and its learning curve."""
    early, later = (
        Sample.of(reader.read(inputs), reader, periods.terms)
        for reader in (periods.early, periods.later)
    )
    with small_network_mode():
        checkpoints = list(_ascend(early, ascent))
    trial = later.ledger.map(lambda array: array[:, None])
    for seed in range(len(ascent.seeds)):
        paces = Pace(
            *map(np.stack, zip(*([p[seed, 0] for p in c.pace] for c in checkpoints), strict=True))
        )
        returns = trial.run(paces).returns.T
        year = periods.later.panel.periods_per_year
        curve = {
            "steps": [checkpoint.updates for checkpoint in checkpoints],
            "reward": [checkpoint.objective[seed] for checkpoint in checkpoints],
        }
        if periods.choosing:
            curve["validation_sharpe"] = [sharpe_ratio(one, year) for one in returns]
        chosen = when_to_stop(list(returns), periods.restraint) if periods.choosing else -1
        yield Pace(*(part[chosen] for part in paces)), pd.DataFrame(curve)


def _ascend(sample: Sample, ascent: Ascent) -> Iterator[Checkpoint]:
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def tensor(array: object) -> Tensor:
        return torch.tensor(np.asarray(array), dtype=torch.float32, device=device)

    ledger, views = sample.ledger.map(tensor), len(sample.units)
    # The period's own drift says little of the next one's, so the usual premium stands for it.
    drift = (sample.outcomes * sample.ledger.outlook.equal).sum(axis=1).mean()
    correction, sample = (
        sample.premium - float(drift),
        sample._replace(units=tensor(sample.units)),
    )
    count = np.clip(CELLS // (sample.outcomes.shape[1] * WINDOW), MIN_WINDOWS, MAX_WINDOWS)
    randoms = [np.random.default_rng(seed) for seed in ascent.seeds]
    numbers = tensor([[[*random.normal(0, 0.02, views), *START]] for random in randoms])
    optimizer = torch.optim.Adam([numbers.requires_grad_()], betas=(0.8, 0.95))

    def pace() -> Pace:
        weights, timing, base, rate, band = numbers.split([views, 1, 1, 1, 1], dim=-1)
        return sample.pace(weights, timing.exp(), base, rate.sigmoid(), band.exp())

    objectives = []
    for update in range(1, ascent.updates + 1):
        # One stretch from each part of the period makes a steadier gradient than any few.
        places = np.array([(np.arange(count) + random.random()) / count for random in randoms])
        rows = torch.as_tensor(sample.windows(places), device=device)
        finding_direction = update <= DIRECTION_FIRST * ascent.updates
        # No gradient passes through an order that the no-trade band drops.
        fees = Fees() if finding_direction else ledger.fees._replace(band=0)
        stretches = ledger.map(itemgetter(rows))._replace(fees=fees)
        returns, weights = stretches.run(pace(), torch)
        objective = sample.objective(returns, correction * weights.sum(-1))
        [gradient] = torch.autograd.grad(-objective.sum(), numbers)
        if finding_direction:
            gradient[..., views:] = 0
        length = gradient.norm(dim=-1, keepdim=True) + TINY
        numbers.grad = gradient * (MAX_GRADIENT / length).clip(max=1)
        optimizer.param_groups[0]["lr"] = ascent.learning_rate * (1 - (update - 1) / ascent.updates)
        optimizer.param_groups[0]["lr"] *= GENTLY if finding_direction else 1
        optimizer.step()
        objectives.append(objective.detach().cpu().numpy())
        if update * CHECKPOINTS % ascent.updates < CHECKPOINTS:
            now = Pace(*(part.detach().cpu().numpy() for part in pace()))
            yield Checkpoint(update, np.mean(objectives, axis=0), now)
            objectives.clear()
            if ascent.on_progress:
                ascent.on_progress(update / ascent.updates)
