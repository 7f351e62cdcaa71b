"""Instruction data in the Alpaca form: Primo's own, the PrimoGPT authors', or any other."""

import datetime
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from primogpt.datasets.anonymity import anonymise, learn_names
from primogpt.datasets.authors_prompt import is_authors_prompt, parse_authors_prompt
from primogpt.prompts.answers import Scores, answer_text
from primogpt.prompts.days import ANONYMOUS, Article, TickerDay, move_bin
from primogpt.prompts.parsing import check_answer, parse_answer
from primogpt.prompts.template import day_text, instruction, parse_day, parse_instruction
from qtcore.clock import Day
from qtcore.errors import InputError, invalid_settings
from qtcore.schema import PAPER_SCHEMA, Schema, SchemaSource
from qtcore.storage.files import refuse_overwrite, written_whole
from qtcore.storage.provenance import MARKET

Fields = Mapping[str, Any]
ExampleSource: TypeAlias = str | Path | pd.DataFrame | Iterable["str | Path | Fields | Example"]

SUFFIXES = (".json", ".jsonl")


class Example(BaseModel):
    """One Alpaca record. `date` is the session whose decision the news precedes."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    instruction: str
    input: str = ""
    output: str = Field(validation_alias=AliasChoices("output", "response"))
    ticker: str | None = None
    date: datetime.date | None = None
    teacher: str | None = None
    # Of a market label: the day of its last price, and the end of the labelling that made it.
    known_on: datetime.date | None = None
    labels_end: datetime.date | None = None
    # Set when the record is a day of news, which is then shown in Primo's prompt.
    day: TickerDay | None = Field(None, exclude=True)
    scores: Scores | None = Field(None, exclude=True)
    feature_schema: Schema | None = Field(None, exclude=True)

    @field_validator("date", "known_on", "labels_end", mode="before")
    @classmethod
    def _iso_date(cls, date: object) -> object:
        if isinstance(date, str) and not re.match(r"\d{4}-\d\d-\d\d", date):
            if date.strip():
                raise ValueError(f"{date[:30]!r} is not a date. Write it like 2024-01-31.")
            return None
        return date

    @field_validator("teacher")
    @classmethod
    def _market_however_typed(cls, teacher: str | None) -> str | None:
        """The checks for leaks know the market's labels by this name."""
        return MARKET if teacher and teacher.strip(" .").casefold() == MARKET else teacher

    @field_validator("output", mode="before")
    @classmethod
    def _object_as_text(cls, output: object) -> object:
        return json.dumps(output) if isinstance(output, dict) else output


def make_example(
    ticker: str,
    date: Day,
    last_move: float | str | None,
    articles: Iterable[Article | str | tuple[str, str]],
    scores: Mapping[str, int] | Sequence[float],
    teacher: str | None = None,
    company: str = "",
    schema: SchemaSource = PAPER_SCHEMA,
) -> dict[str, Any]:
    """Make one record of instruction data, in Primo's prompt.

    Parameters
    ----------
    ticker
        The ticker that the news is about.
    date
        The session whose decision the news precedes.
    last_move
        The last known return (0.013), its bin ("U2"), or None if it is unknown.
    articles
        Each is a headline, a pair of a headline and a summary, or an `Article`.
    scores
        The labels, either by feature or in the order of the schema.
    teacher
        The name of whoever gave the labels.
    company
        Facts about the company, as one line of text.
    schema
        The features or their TOML file. The default is the paper's seven.

    Returns
    -------
    dict
        An Alpaca record of `instruction`, `input` and `output`, with `ticker`, `date` and
        `teacher`.

    Examples
    --------
    >>> scores = [2, 1, 2, 1, 1, 2, 0]
    >>> record = primogpt.make_example("CRM", "2024-03-01", 0.013, ["Sales rise"], scores)
    """
    move = last_move if isinstance(last_move, str | None) else move_bin(last_move)
    day = TickerDay(ticker.upper(), move, tuple(map(_as_article, articles)), company)
    schema = Schema.load(schema)
    place = f"The scores of {ticker} on {date}"
    if not hasattr(scores, "keys") and len(scores) != len(schema.features):
        raise InputError(f"{place} do not fit. Give them by name, or in this order: {schema}.")
    named: Any = scores if hasattr(scores, "keys") else zip(schema.features, scores, strict=True)
    try:
        checked = check_answer(dict(named), schema)
    except ValidationError as error:
        raise invalid_settings(place, error) from None
    return record_of(day, day.ticker, date, checked, teacher, schema)


def record_of(
    day: TickerDay, ticker: str, date: Day, scores: Scores, teacher: str | None, schema: Schema
) -> dict[str, Any]:
    """The record of a day, which may be anonymised, with scores that are on their scales."""
    return {
        "instruction": instruction(schema),
        "input": day_text(day),
        "output": answer_text(scores, schema),
        "ticker": ticker,
        "date": str(pd.Timestamp(date).date()),
        "teacher": teacher,
    }


def read_examples(data: ExampleSource) -> list[Example]:
    """Read instruction data in the Alpaca form.

    Parameters
    ----------
    data
        JSON or JSON Lines files, folders of them, records, or a DataFrame of records.

    Returns
    -------
    list of Example
        Each has an `instruction`, an `input` and an `output`, and a `ticker`, `date` and `teacher`
        where they are known. A day of news also has its `day` and its `scores`.
    """
    examples = []
    for number, item in enumerate(_items(data), start=1):
        if isinstance(item, str | Path):
            for path in _files(Path(item)):
                records = enumerate(_records(path), start=1)
                examples += [_example(record, f"{path}, example {n}") for n, record in records]
        elif isinstance(item, Example):
            examples.append(item)
        else:
            examples.append(_example(item, f"Example {number}"))
    if not examples:
        raise InputError("The instruction data holds no examples. Give at least one.")
    return examples


def is_plain_table(data: ExampleSource) -> bool:
    """Whether the data is tables of another kind, and not instruction data."""
    if isinstance(data, pd.DataFrame):
        return "instruction" not in data.columns.astype(str).str.strip().str.lower()
    items = data if isinstance(data, list | tuple) else [data]
    files = [Path(item) for item in items if isinstance(item, str | Path) and Path(item).is_file()]
    return 0 < len(files) == len(items) and not any(
        path.suffix.lower() in SUFFIXES and re.search(rb'(?i)"\s*instruction', path.read_bytes())
        for path in files
    )


def schema_of(examples: Sequence[Example], wanted: SchemaSource | None = None) -> Schema:
    """The one schema of the days of news among the examples. It must be any that is `wanted`."""
    found = list(dict.fromkeys(one.feature_schema for one in examples if one.feature_schema))
    if len(found) > 1:
        raise InputError(
            f"The instruction data has several schemas: one of {found[0]}, and another of "
            f"{found[1]}. Give the files of one."
        )
    schema = found[0] if found else Schema.load(wanted or PAPER_SCHEMA)
    schema.require(wanted, "the instruction data")
    return schema


def anonymised(examples: Sequence[Example]) -> list[Example]:
    """The examples with their companies hidden. Those without a date are taken to come first."""
    sessions = [example.date or datetime.date.min for example in examples]
    names = learn_names(
        sorted(
            (session, example.day.ticker, article.headline)
            for session, example in zip(sessions, examples, strict=True)
            if example.day
            for article in example.day.articles
        )
    )
    return [
        example.model_copy(update={"day": anonymise(day, names.get((session, day.ticker), ()))})
        if (day := example.day)
        else example
        for session, example in zip(sessions, examples, strict=True)
    ]


def check_examples_path(path: Path, force: bool) -> None:
    """Refuse a name that `write_examples` would, before any work is done."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"{path}: instruction data is a file that ends in .json or .jsonl.")
    refuse_overwrite(path, force)


def write_examples(
    records: pd.DataFrame | Iterable[Fields], path: str | Path, force: bool = False
) -> None:
    """Write instruction data.

    Parameters
    ----------
    records
        The records, such as those of `label` or `make_example`.
    path
        A .json file for one list, or a .jsonl file for one record on each line.
    force
        Replace an existing file.
    """
    path = Path(path)
    check_examples_path(path, force)
    lines = [json.dumps(record, ensure_ascii=False, default=str) for record in _items(records)]
    text = (
        "\n".join(lines) if path.suffix.lower() == ".jsonl" else "[\n" + ",\n".join(lines) + "\n]"
    )
    with written_whole(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def _items(data: ExampleSource) -> Iterable[Any]:
    if isinstance(data, pd.DataFrame):
        return data.astype(object).where(data.notna(), None).to_dict("records")
    return [data] if isinstance(data, str | Path) else data


def _as_article(article: Article | str | tuple[str, str]) -> Article:
    if isinstance(article, Article):
        return article
    return Article(article) if isinstance(article, str) else Article(*article)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    visible = (file for file in path.iterdir() if not file.name.startswith("."))
    files = sorted(file for file in visible if file.suffix.lower() in SUFFIXES)
    if not files:
        raise InputError(f"{path} holds no .json or .jsonl file. Check the path.")
    return files


def _records(path: Path) -> list[Any]:
    """The values in a JSON list, or in JSON Lines."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        records, decoder, space = [], json.JSONDecoder(), re.compile(r"\S")
        end = 0
        while start := space.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            records += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not JSON in UTF-8: {error}. Give a list of objects with the keys "
            "instruction, input and output, or one such object on each line."
        ) from None
    if not records:
        raise InputError(f"{path} holds no examples. Write it again, or leave it out.")
    return records


def _example(record: object, place: str) -> Example:
    given = record.items() if isinstance(record, Mapping) else ()
    fields = {str(key).strip().lower(): _tidy(value) for key, value in given if value is not None}
    if "instruction" not in fields:
        raise InputError(
            f"{place} is not an object with the keys instruction, input and output. "
            "Give a list of such objects, or one on each line."
        )
    try:
        example = Example.model_validate(
            fields | {"day": None, "scores": None, "feature_schema": None}
        )
        if schema := parse_instruction(example.instruction):
            example.day = parse_day(example.input.replace("\r\n", "\n").strip())
            if example.day is None:
                raise ValueError(
                    "the input is not a day in Primo's prompt. Make it with make_example."
                )
        elif is_authors_prompt(prompt := f"{example.instruction} {example.input}"):
            example.day, date = parse_authors_prompt(prompt)
            example.date = date or example.date
        if example.day:
            if example.day.ticker != ANONYMOUS:
                example.ticker = example.day.ticker.upper()
            example.feature_schema = schema or PAPER_SCHEMA
            example.scores = parse_answer(example.output, example.feature_schema)
    except ValidationError as error:
        raise invalid_settings(place, error) from None
    except json.JSONDecodeError:
        raise InputError(
            f"{place}: the answer is not a JSON object of the scores. Repair or remove the example."
        ) from None
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
    return example


def _tidy(value: object) -> object:
    """Text has "?" for half of an emoji, which no tokenizer takes."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
