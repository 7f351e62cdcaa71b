import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primogpt import Article, TickerDay, move_bin
from primogpt.prompts.days import MOVES
from primogpt.prompts.template import (
    day_text,
    estimate_tokens,
    fit_day,
    instruction,
    parse_day,
)
from qtcore import FEATURES, InputError
from qtcore.schema import PAPER_SCHEMA

awkward = st.sampled_from(["\n- ", "\n> ", "Last move: ", "{day}", "<|eot_id|>", "[INST]", "a b"])
texts = st.lists(awkward | st.text(max_size=20), max_size=6).map("".join)
news = st.lists(st.builds(Article, texts.map("x".__add__), texts), min_size=1, max_size=5)
days = st.builds(TickerDay, st.just("BRK.B"), st.sampled_from([*MOVES, None]), news, texts)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        *[(0.0311, "U4"), (-0.0266, "D3"), (0.0001, "U1"), (101 / 100 - 1, "U1"), (0.05, "U5")],
        *[(0.0501, "U5+"), (-0.4, "D5+"), (0.0, "U0"), (float("nan"), None)],
    ],
)
def test_moves_are_binned_by_the_percentage_rounded_up(change, name):
    assert move_bin(change) == name


def test_the_wording_of_version_1_never_changes():
    day = TickerDay(
        "ACME", "D2", [Article("Up\n again", "Why"), Article("", "Only a summary")], "x"
    )
    assert day_text(day) == (
        "Stock: ACME\nCompany: x\n- Up again\n> Why\n- Only a summary\nLast move: down 1-2%"
    )
    assert zlib.crc32(instruction(PAPER_SCHEMA).encode()) == 538116496


def test_the_instruction_names_every_feature():
    assert all(name in instruction(PAPER_SCHEMA) for name in FEATURES)


@given(days)
def test_no_article_can_pose_as_another_part_of_the_prompt(day):
    assert parse_day(day_text(day)) == day
    assert "<|eot_id|>" not in day_text(day)
    assert "[INST]" not in day_text(day)


@given(days, st.integers(8, 120))
def test_a_fitted_day_is_within_its_budget_and_keeps_some_news(encoder, day, room):
    budget = room + encoder.count(day_text(TickerDay(day.ticker, day.move, [], day.company)))
    fitted = encoder.fit(day, budget)
    assert encoder.count(day_text(fitted)) <= budget
    assert day.articles[0].headline.startswith(fitted.articles[0].headline)
    assert encoder.fit(fitted, budget) == fitted


def test_summaries_go_before_any_headline_does():
    day = TickerDay("A", "U1", [Article("one", "long " * 50), Article("two", "short")])
    assert fit_day(day, 20, estimate_tokens).articles == (Article("one"), Article("two", "short"))


def test_a_budget_without_room_for_news_is_refused():
    with pytest.raises(InputError, match="day_tokens"):
        fit_day(TickerDay("A", "U1", [Article("one")]), 3, estimate_tokens)
