"""Options that mean the same in every command."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from qtcore.errors import InputError

Force = Annotated[bool, typer.Option("--force", help="Replace an output that already exists.")]
Tickers = Annotated[str | None, typer.Option(help="Tickers, separated by commas.", metavar="A,B")]
Timezone = Annotated[
    str | None, typer.Option(help="The zone of times that have none, such as America/New_York.")
]
Exchange = Annotated[str, typer.Option(help="The exchange whose calendar applies.")]
RunFolder = Annotated[Path, typer.Argument(help="A folder that `primo run` wrote.", metavar="RUN")]
Out = Annotated[Path, typer.Option(help="The folder to write.", metavar="DIR")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Agents to train at once. By default, one for each core.")
]
StudyFile = Annotated[Path, typer.Argument(help="The study, a TOML file.", metavar="STUDY.toml")]
Ray = Annotated[
    str | None,
    typer.Option(help="Spread the work over the running Ray cluster there.", metavar="ADDRESS"),
]
Universe = Annotated[
    Path | None,
    typer.Option(help="A table of ticker, start_date and end_date. Only members count."),
]
Context = Annotated[
    list[Path] | None, typer.Option(help="Context in place of the study's; repeat for more files.")
]
Start = Annotated[str | None, typer.Option(help="The first session.", metavar="DAY")]
End = Annotated[str | None, typer.Option(help="The last session.", metavar="DAY")]
Companies = Annotated[
    Path | None, typer.Option(help="A table of ticker, as_of and facts about the company.")
]
DayTokens = Annotated[
    int | None,
    typer.Option(min=1, help="The most tokens of news a day. Default: as trained, or else 1024."),
]
SchemaFile = Annotated[
    Path | None,
    typer.Option(help="Your own features, in place of the paper's seven.", metavar="FILE.toml"),
]
Soft = Annotated[
    bool, typer.Option("--soft", help="Give each feature's expected value, not its likeliest.")
]
Fill = Annotated[
    Literal["next-open", "close"],
    typer.Option(help="Decide five minutes before the open, or at the close."),
]
AllowUnknownPrompt = Annotated[
    bool,
    typer.Option("--allow-unknown-prompt", help="Accept an adapter that Primo did not train."),
]
UseCache = Annotated[
    bool, typer.Option("--cache/--no-cache", help="Keep answers, and reuse those kept before.")
]

# Of the commands that decide a session:
LatestPrices = Annotated[
    Path | None, typer.Option(help="The latest prices. By default, the study's own files.")
]
LatestFeatures = Annotated[
    list[Path] | None, typer.Option(help="The latest features. Repeat it for several files.")
]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        help="A finding of the price checks to go on with.", metavar="'CHECK, TICKER, DAY'"
    ),
]
LatestNews = Annotated[
    Path | None, typer.Option(help="Or the latest articles, for --model to score.")
]
NewsModel = Annotated[
    str | None, typer.Option(help="A hub name, or a model's or adapter's folder.")
]
StrategyName = Annotated[
    str | None,
    typer.Option(help="Any strategy of the run. By default, its agent.", metavar="NAME"),
]
OneSeed = Annotated[int | None, typer.Option(help="One seed's agent, and not all.")]
Skip = Annotated[
    str, typer.Option(help="Tickers to leave alone, such as halted ones.", metavar="A,B")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that were not left out."""
    return {name: value for name, value in options.items() if value is not None}


def split_names(text: str | None) -> list[str] | None:
    """The names in "A,B", or None if the option was left out."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def number(option: str, text: str, money: bool = True) -> float:
    """A number as it was typed, unless its point may be a mark of thousands, as in 25.000."""
    # A holding of 1.234 coins is an ordinary one.
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}\.\d\d{'[0-9]' if money else '0'}", text.strip()):
        raise InputError(
            f"{option}: the point in {text} may mark thousands or decimals. "
            "Write it like 25000 or 25.5."
        )
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option}: {text!r} is not a number. Write it like 1234.5.") from None
