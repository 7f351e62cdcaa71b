import json
from datetime import date

import pandas as pd
import pytest

from primogpt import Article, TickerDay, make_example, read_examples, write_examples
from primogpt.prompts.template import day_text
from qtcore import InputError
from support import newsroom


def test_the_authors_prompt_gives_up_its_future_and_its_market_value():
    record = newsroom.authors_record(release="[Headline]: Results [Description]: Due soon.")
    [example] = read_examples([record])
    articles = [Article("Acme wins", "A deal."), Article("Results", "Due soon.")]
    assert example.day == TickerDay("ACME", "U2", articles)
    assert (example.ticker, example.date, example.scores) == (
        "ACME",
        date(2024, 1, 4),
        newsroom.BAD,
    )


def test_the_authors_prompt_is_known_in_the_instruction_too():
    record = newsroom.authors_record()
    [joined] = read_examples([record | {"instruction": record["input"], "input": ""}])
    assert joined.day == read_examples([record])[0].day


def test_primos_examples_outlast_an_editors_line_endings():
    record = make_example("acme", "2024-01-04", 0, ["On [RECENT NEWS]"], newsroom.GOOD)
    edited = {key: f"{record[key]}\n".replace("\n", "\r\n") for key in ("instruction", "input")}
    [example] = read_examples([record | edited])
    assert example.day == TickerDay("ACME", "U0", [Article("On [RECENT NEWS]")])


def test_numbers_blank_dates_and_half_an_emoji_are_taken():
    [example] = read_examples([{"instruction": "Add \ud83d", "output": 2, "date": "", 0: "x"}])
    assert (example.instruction, example.output, example.date) == ("Add ?", "2", None)


@pytest.mark.parametrize("damage", ["[RECENT NEWS]", "[ANALYSIS TASKS]", "under the ticker"])
def test_a_damaged_prompt_is_refused_and_not_trained_on_with_its_future(damage):
    record = newsroom.authors_record()
    with pytest.raises(InputError, match=r"Example 1.*PrimoGPT's prompt"):
        read_examples([record | {"input": record["input"].replace(damage, "")}])


def test_the_future_is_refused_among_the_authors_articles():
    record = newsroom.authors_record(release="[Headline]: x [FUTURE INFORMATION] $999.99")
    with pytest.raises(InputError, match="PrimoGPT's prompt"):
        read_examples([record])


@pytest.mark.parametrize(("ticker", "articles"), [("AMD", 1853), ("IBM", 1322)])
def test_every_real_example_is_parsed(real_data, ticker, articles):
    examples = read_examples(real_data / "alpaca" / f"{ticker}_data.json")
    assert len(examples) == len({example.date for example in examples}) == 393
    assert sum(len(example.day.articles) for example in examples) == articles
    assert all(example.ticker == ticker and example.day.move for example in examples)
    for phrase in ("next trading day (", "with a market capitalization of $", "[Summary]"):
        assert not any(phrase in day_text(example.day) for example in examples)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_records_come_back_from_files_folders_and_tables(tmp_path, name):
    records = newsroom.examples(3)
    write_examples(pd.DataFrame(records), tmp_path / name)
    assert read_examples(tmp_path / name) == read_examples(tmp_path) == read_examples(records)
    assert read_examples(pd.DataFrame(records))[1].scores == newsroom.BAD
    with pytest.raises(InputError, match="--force"):
        write_examples(records, tmp_path / name)


def test_plain_alpaca_is_taken_as_it_is(tmp_path):
    text = '\ufeff{"Instruction": "Add.", "input": null, "output": "2"}\r\n\r\n'
    (tmp_path / "a.json").write_text(text, encoding="utf-8")
    [example] = read_examples(tmp_path / "a.json")
    assert (example.instruction, example.input, example.output, example.day) == (
        "Add.",
        "",
        "2",
        None,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "a.json holds no examples"),
        (json.dumps({"data": newsroom.examples(1)}), "example 1 is not an object.*Give a list"),
        (json.dumps(newsroom.examples(1)).replace("Last move", "Move"), "not a day in Primo's"),
        ('[{"instruction": "a"', "not JSON.*line 1"),
        ('{"instruction": "a", "output": "b", "date": "1/2/24"}', "example 1: date.*2024-01-31"),
        ("[3]", "example 1 is not an object"),
        ('[{"instruction": "a"}]', "example 1: output"),
        (json.dumps(newsroom.authors_record()).replace('\\"-3', '\\"-9'), "investor_confidence"),
        (json.dumps(newsroom.authors_record() | {"response": "Up!"}), "object of the scores"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_examples(tmp_path / "a.json")


@pytest.mark.parametrize("scores", [[0, 2, 0, 0, 0, 0, 0], [0, 0.5, 0, 0, 0, 0, 0], [0, 0]])
def test_scores_off_their_scales_make_no_example(scores):
    with pytest.raises(InputError, match="scores of A"):
        make_example("A", "2024-01-03", None, ["News"], scores)


@pytest.mark.parametrize("teacher", [" market ", "Market", "market."])
def test_the_markets_labels_are_known_however_its_name_is_typed(teacher):
    record = make_example("ACME", "2024-07-01", 0.01, ["Acme soars"], [0] * 7, teacher)
    assert read_examples([record])[0].teacher == "market"
