"""A run's table and verdict in the terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from primolab.results import Results


def show(results: "Results") -> None:
    print(results.metrics.iloc[:, :7].to_string(index=False))
