import numpy as np
import pytest

from primolab.evaluation.tries import weigh_tries
from support.no_edge import KINDS_OF_TRIES, YEAR, tries, winners


@pytest.mark.parametrize("kind", KINDS_OF_TRIES)
@pytest.mark.parametrize("trials", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_twenty_runs_without_an_edge_seldom_have_a_winner(kind, trials):
    assert winners(kind, 250, trials) <= 0.05 + 2 * (0.05 * 0.95 / trials) ** 0.5


def test_a_real_edge_wins_and_a_copy_of_it_ties():
    runs = list(tries("shadows", 1_000, np.random.default_rng(0), edge=1.5))
    assert weigh_tries(runs[::-1], YEAR).winner == "run-0"
    tied = weigh_tries([*runs, runs[0]._replace(name="copy")], YEAR)
    assert (tied.winner, tied.confidence_set) == (None, ["run-0", "copy"])


def test_paying_the_least_beats_the_rest_but_does_not_win():
    standing = weigh_tries(list(tries("churns", 1_000, np.random.default_rng(0))), YEAR)
    assert (standing.beats_the_rest, standing.winner) == (True, None)
