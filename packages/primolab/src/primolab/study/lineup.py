"""The strategies that a study compares, and the part that each plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from primolab.study.definition import Study
from primorl.learner import Learner
from primorl.learners.rules import BuyAndHold, OwnStrategy
from qtcore.errors import InputError, unknown_name
from qtcore.strategies import Strategy


class Role(StrEnum):
    """In the order of a run's tables."""

    AGENT = "agent"
    ENSEMBLE = "ensemble"
    ABLATION = "ablation"
    BASELINE = "baseline"


@dataclass(frozen=True)
class Contestant:
    """A strategy of a run. Its name is only a label, and nothing is read from it."""

    name: str
    role: Role
    learner: Learner
    ablation: str | None = None  # how it differs from the agent
    index: str | None = None  # the one ticker that it trades, in place of the study's

    @property
    def seeds(self) -> Sequence[int | None]:
        return self.learner.seeds or [None]

    @property
    def ensemble_name(self) -> str | None:
        """The name under which the seeds also trade together, if they do."""
        several = self.role is Role.AGENT and len(self.seeds) > 1
        return f"{self.name}-ensemble" if several else None


def line_up(
    study: Study, ablations: Sequence[str], own: Mapping[str, Strategy] | None = None
) -> list[Contestant]:
    """The agent and its `ablations`, the baselines, a script's `own` strategies, and the index."""
    contestants = []
    if agent := study.agent:
        contestants = [Contestant(agent.algorithm, Role.AGENT, agent)]
        contestants += [
            Contestant(f"{agent.algorithm}/{ablation}", Role.ABLATION, agent, ablation)
            for ablation in ablations
        ]
    contestants += [
        Contestant(name, Role.BASELINE, learner) for name, learner in study.baselines.items()
    ]
    index = study.compare.index
    taken = {index, *(name for one in contestants for name in (one.name, one.ensemble_name))}
    for name, strategy in (own or {}).items():
        if name in taken:
            raise InputError(f"The study already has a strategy named {name!r}. Rename yours.")
        learner = OwnStrategy(algorithm=name, own=strategy)
        contestants.append(Contestant(name, Role.BASELINE, learner))
    if index:
        holder = BuyAndHold(algorithm="buy-and-hold")
        contestants.append(Contestant(index, Role.BASELINE, holder, index=index))
    return contestants


def refuse_unknown_benchmark(study: Study, contestants: Sequence[Contestant]) -> None:
    """Only here are a script's own strategies known, and one of them may be the benchmark."""
    baselines = [one.name for one in contestants if one.role is Role.BASELINE]
    if (wanted := study.compare.benchmark) and wanted.lower() not in map(str.lower, baselines):
        with study.blamed("compare.benchmark"):
            raise unknown_name("baseline", wanted, baselines)
