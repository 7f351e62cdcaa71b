"""Options that mean the same in every command."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from qtcore.errors import InputError

Force = Annotated[bool, typer.Option("--force", help="Replace an output that already exists.")]
Tickers = Annotated[str | None, typer.Option(help="Tickers, separated by commas.", metavar="A,B")]
Timezone = Annotated[
    str | None,
    typer.Option(help="The time zone of times that have none, such as America/New_York."),
]
Exchange = Annotated[str, typer.Option(help="The exchange whose trading calendar applies.")]
RunFolder = Annotated[Path, typer.Argument(help="A folder that `primo run` wrote.", metavar="RUN")]
Out = Annotated[Path, typer.Option(help="The folder to write.", metavar="DIR")]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="How many agents to train at once. By default, one on each core."),
]
StudyFile = Annotated[Path, typer.Argument(help="The study, a TOML file.", metavar="STUDY.toml")]
Ray = Annotated[
    str | None,
    typer.Option(
        help="Spread the work over the running Ray cluster at this address.", metavar="ADDRESS"
    ),
]
Universe = Annotated[
    Path | None,
    typer.Option(
        help="A dated list of an index's members, with the columns ticker, start_date and "
        "end_date. Tickers count only while they are members."
    ),
]
Context = Annotated[
    list[Path] | None,
    typer.Option(
        help="A file of other time series, such as the VIX, to use instead of the study's. "
        "Repeat the option for several files."
    ),
]
Start = Annotated[str | None, typer.Option(help="The first session.", metavar="DAY")]
End = Annotated[str | None, typer.Option(help="The last session.", metavar="DAY")]
Companies = Annotated[
    Path | None,
    typer.Option(help="A table of facts about each company, with the columns ticker and as_of."),
]
DayTokens = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="The token budget for one ticker's news in one session. By default, the one "
        "that the model was trained with, or else 1024.",
    ),
]
SchemaFile = Annotated[
    Path | None,
    typer.Option(
        help="A file that defines your own features, instead of the paper's seven.",
        metavar="FILE.toml",
    ),
]
Soft = Annotated[
    bool,
    typer.Option("--soft", help="Give each feature's expected value, not its most likely one."),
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
    bool,
    typer.Option("--cache/--no-cache", help="Cache the model's answers, and reuse cached ones."),
]

# Of the commands that decide a session:
LatestPrices = Annotated[
    Path | None, typer.Option(help="The latest prices. By default, the study's own files.")
]
LatestFeatures = Annotated[
    list[Path] | None,
    typer.Option(help="The latest features. Repeat the option for several files."),
]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        help="Continue in spite of this finding in the prices.", metavar="'CHECK, TICKER, DAY'"
    ),
]
LatestNews = Annotated[
    Path | None,
    typer.Option(help="The latest articles, for --model to score instead of using --features."),
]
NewsModel = Annotated[
    str | None,
    typer.Option(help="The model that scores the news, as a Hugging Face name or a folder."),
]
StrategyName = Annotated[
    str | None,
    typer.Option(help="Which strategy of the run to trade. By default, its agent.", metavar="NAME"),
]
OneSeed = Annotated[
    int | None, typer.Option(help="Use only this seed's agent. By default, all seeds act together.")
]
Skip = Annotated[
    str, typer.Option(help="Tickers not to trade, such as halted ones.", metavar="A,B")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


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
