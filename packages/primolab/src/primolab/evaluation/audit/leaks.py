"""Ways for features to know the future: a wrong time stamp, and a model's memory."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from primolab.evaluation.audit.findings import Remark
from primolab.evaluation.evidence import describe_edge, describe_leak
from primolab.evaluation.study_signals import bars_per_session, edges_of_dated_rows, returns_of
from primolab.study.inputs import Inputs
from qtcore.data.price_checks import Fault
from qtcore.evaluation.signal.leaks import find_leaks
from qtcore.storage.provenance import MARKET, Provenance, read_provenance


def look_ahead(inputs: Inputs) -> Iterator[Fault | Remark]:
    """Hold everything that a decision sees, but for the prices, against the returns after it."""
    panel = inputs.panel
    columns = {
        name: values[:, :, place]
        for names, values in [(panel.news_names, panel.news), (panel.context_names, panel.context)]
        for place, name in enumerate(names)
    }
    in_test = np.zeros(len(panel), bool)
    in_test[panel.rows(*inputs.study.data.test)] = True
    leaks = find_leaks(columns, returns_of(panel), in_test, bars_per_session(panel))
    for leak in leaks:
        ticker = None if leak.ticker is None else panel.tickers[leak.ticker]
        yield Fault("look-ahead", describe_leak(leak, panel.tickers), ticker)
    edges = [] if leaks else edges_of_dated_rows(inputs)
    if mirror := next((edge for edge in edges if edge.mirrors_the_session), None):
        yield Fault(
            "late rows",
            f"{describe_edge(mirror)}. It also correlates {mirror.reaction.value:.3f} with the "
            "overnight move into that session",
        )
    elif edges:
        yield Remark("late rows", f"{describe_edge(edges[0])}.")


def remembered_dates(inputs: Inputs) -> Iterator[Fault | Remark]:
    """Compare the study's periods with the last dates that the language model has seen."""
    if inputs.study.data.features is None:
        return
    records = read_provenance(inputs.study.data.features)
    if not records:
        yield Remark(
            "model memory",
            "The features carry no record of a model. If a language model made them, check "
            "yourself that its training ended before the validation and test periods.",
        )
    yield from dict.fromkeys(said for record in records for said in _memory(inputs, record))


def _trains_on_market_labels(inputs: Inputs, record: Provenance) -> bool:
    first, last = record.trained_from, record.trained_through
    if not (MARKET in record.teachers and first and last and inputs.study.trains):
        return False
    train = inputs.study.data.periods["train"]
    return train.start <= last and first <= train.end


def _memory(inputs: Inputs, record: Provenance) -> Iterator[Fault | Remark]:
    ends = {
        "was fine-tuned on examples through": record.trained_through,
        "has a knowledge cut-off of": record.knowledge_cutoff,
    }
    for name, period in inputs.study.data.periods.items():
        seen: dict[str, date] = {
            how: day for how, day in ends.items() if day and period.start <= day
        }
        if not seen:
            continue
        facts = " and ".join(f"{how} {day}" for how, day in seen.items())
        opening = f"{record.model} {facts}, and the {name} period starts on {period.start}."
        if name == "train" and _trains_on_market_labels(inputs, record):
            yield Fault(
                "market labels",
                f"{record.model} learned the market's labels from {record.trained_from} to "
                f"{record.trained_through}, and the train period starts on {period.start}",
            )
        elif name == "train":
            yield Remark(
                "model memory",
                f"{opening} Where they overlap, the agent may learn to trust scores that are "
                "better than later ones. That can hurt the test result, but not flatter it.",
            )
        else:
            yield Fault("model memory", opening.removesuffix("."))
    if record.knowledge_cutoff is None:
        yield Remark(
            "model memory",
            f"The knowledge cut-off of {record.base_model or record.model} is not known, so it "
            "was not checked.",
        )
    if record.undated_examples:
        yield Remark(
            "model memory",
            f"{record.undated_examples:,} of the examples that {record.model} was fine-tuned on "
            "have no date, so they were not checked.",
        )
