"""QTMRL's supervised baselines: networks that predict whether the next close is higher."""

from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from primorl.learner import Seeds
from primorl.learners.networks import small_network_mode
from primorl.learners.rules import QTMRL_SEEDS, Rule
from qtcore.arrays import Floats
from qtcore.data.bars import Candles
from qtcore.envs.observations import LIMIT
from qtcore.strategies.history import History, Strategy
from qtcore.strategies.rule_based import in_or_out

WINDOW, COLUMNS, WIDTH = 20, len(Candles._fields), 32
MIN_EXAMPLES, MAX_BARS = 40, 2_520
UPDATES, BATCH, LEARNING_RATE = 300, 128, 3e-3


class LastState(nn.Module):
    def forward(self, recurrent: tuple[Tensor, object]) -> Tensor:
        return recurrent[0][:, -1]


class ChannelsFirst(nn.Module):
    def forward(self, windows: Tensor) -> Tensor:
        return windows.transpose(1, 2)


BODIES: dict[str, Callable[[], list[nn.Module]]] = {
    "ann": lambda: [nn.Flatten(), nn.Linear(WINDOW * COLUMNS, WIDTH), nn.ReLU()],
    "lstm": lambda: [nn.LSTM(COLUMNS, WIDTH, batch_first=True), LastState()],
    "cnn": lambda: [
        *(ChannelsFirst(), nn.Conv1d(COLUMNS, 8, 3, padding=1), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(WINDOW * 8, WIDTH), nn.ReLU()),
    ],
}


class DirectionClassifier(Rule):
    """`algorithm` names the network. It needs no training period, as it learns from the past."""

    seeds: Seeds = Field(QTMRL_SEEDS, min_length=1)

    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return classifier(self.algorithm, seed)


def classifier(kind: str, seed: int) -> Strategy:
    """Hold each ticker while the network expects a rise, from its last 20 bars of OHLCV.

    One network serves all tickers. It is trained once, on the past, as soon as that is long enough.
    """
    predict: Callable[[Floats], Floats] | None = None

    def strategy(history: History) -> Floats | None:
        nonlocal predict
        predict = predict or _train(kind, seed, _moves(history.candles, MAX_BARS))
        if predict is None:
            return None
        odds = predict(_moves(history.candles, WINDOW).swapaxes(0, 1))
        return in_or_out(history, buy=odds > 0, sell=odds < 0)

    return strategy


def _moves(candles: Candles, bars: int) -> Floats:
    """(bars, N, 5): the logs of each price over the close before, and of the change in volume."""
    recent = candles.take(slice(-bars - 1, None))
    prices = [np.log(field[1:] / recent.close[:-1]) for field in recent[:4]]
    return np.stack([*prices, np.diff(np.log1p(recent.volume), axis=0)], axis=2, dtype=np.float32)


def _train(kind: str, seed: int, moves: Floats) -> Callable[[Floats], Floats] | None:
    """A function from windows (N, 20, 5) to the log odds of a rise, NaN where a bar is missing."""
    if len(moves) <= WINDOW:
        return None
    # An example is a window and the bar after it, which is its label.
    complete = np.isfinite(moves).all(axis=2)
    windows = np.lib.stride_tricks.sliding_window_view(complete, WINDOW + 1, axis=0)
    starts, tickers = np.nonzero(windows.all(axis=2))
    if len(starts) < MIN_EXAMPLES:
        return None
    mean, deviation = moves[complete].mean(axis=0), moves[complete].std(axis=0) + 1e-9
    rises = torch.from_numpy(moves[:, :, Candles._fields.index("close")] > 0).float()

    def odds(windows: Floats) -> Tensor:
        return network(torch.from_numpy(((windows - mean) / deviation).clip(-LIMIT, LIMIT)))[:, 0]

    random = np.random.default_rng(seed)
    with small_network_mode(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = nn.Sequential(*BODIES[kind](), nn.Linear(WIDTH, 1))
        optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True)
        for batch in random.integers(len(starts), size=(UPDATES, BATCH)):
            start, ticker = starts[batch], tickers[batch]
            seen = moves[start[:, None] + np.arange(WINDOW), ticker[:, None]]
            loss = nn.functional.binary_cross_entropy_with_logits(
                odds(seen), rises[start + WINDOW, ticker]
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    network.requires_grad_(False)
    return lambda windows: odds(windows).numpy()
