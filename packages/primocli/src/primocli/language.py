"""Commands around the language model."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import primogpt
import primolab
from primocli.options import (
    AllowUnknownPrompt,
    Companies,
    DayTokens,
    End,
    Exchange,
    Fill,
    Force,
    Ray,
    SchemaFile,
    Soft,
    Start,
    Tickers,
    Timezone,
    Universe,
    UseCache,
    split_names,
)
from qtcore.errors import InputError

app = typer.Typer()

News = Annotated[Path, typer.Option(help="A file or folder of articles.")]
Prices = Annotated[Path, typer.Option(help="A file or folder of daily prices.")]
Hours = Annotated[
    Literal["outside", "all"],
    typer.Option(help="Use articles from outside trading hours, or all of them."),
]
Outlets = Annotated[
    str | None,
    typer.Option(
        help="Use only these sources. `paper` stands for the paper's list.", metavar="A,B"
    ),
]
KeepDuplicates = Annotated[
    bool, typer.Option("--keep-duplicates", help="Keep repeats of a headline within a session.")
]
Anonymise = Annotated[
    bool,
    typer.Option("--anonymise", help="Hide the ticker and the company's names from the model."),
]
Server = Annotated[
    str | None,
    typer.Option(
        help="The address of an OpenAI-compatible server. Set PRIMO_API_KEY if it needs a key.",
        metavar="URL",
    ),
]


@app.command()
def label(
    news: News,
    prices: Prices,
    teacher: Annotated[
        str,
        typer.Option(
            help="Where the labels come from: market for the price's reaction, "
            "PROVIDER:MODEL such as openai:gpt-4o, or the name of a model at --server."
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="The .json or .jsonl file to write.")] = None,
    schema: SchemaFile = None,
    server: Server = None,
    tickers: Tickers = None,
    universe: Universe = None,
    start: Start = None,
    end: End = None,
    horizon: Annotated[
        int,
        typer.Option(
            min=0,
            help="With --teacher market, label with the return over this many sessions from "
            "the open. 0 labels with the overnight reaction.",
        ),
    ] = 0,
    tell_next_move: Annotated[
        bool,
        typer.Option(
            "--tell-next-move", help="Tell the teacher how the price moved in the session."
        ),
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Count the calls and tokens that are needed, but make no call."
        ),
    ] = False,
    day_tokens: Annotated[
        int, typer.Option(min=1, help="The token budget for one ticker's news in one session.")
    ] = 1_024,
    concurrency: Annotated[int, typer.Option(min=1, help="How many calls to make at once.")] = 8,
    hours: Hours = "outside",
    outlets: Outlets = None,
    keep_duplicates: KeepDuplicates = False,
    companies: Companies = None,
    anonymise: Anonymise = False,
    exchange: Exchange = "XNYS",
    timezone: Timezone = None,
    cache: UseCache = True,
    force: Force = False,
) -> None:
    """Make examples for fine-tuning, labelled by a language model or by the market."""
    from primogpt.datasets.alpaca import check_examples_path

    if out is None and not dry_run:
        raise InputError("Name the file to write with --out, or pass --dry-run.")
    if out and not dry_run:
        check_examples_path(out, force)
    examples = primogpt.label(
        news,
        prices,
        teacher,
        schema=schema,
        server=server,
        horizon=horizon,
        tell_next_move=tell_next_move,
        day_tokens=day_tokens,
        concurrency=concurrency,
        cache=cache,
        dry_run=dry_run,
        tickers=split_names(tickers),
        universe=universe,
        start=start,
        end=end,
        hours=hours,
        outlets=split_names(outlets),
        keep_duplicates=keep_duplicates,
        companies=companies,
        anonymise=anonymise,
        exchange=exchange,
        timezone=timezone,
    )
    counts = examples.summary
    _print_articles(counts)
    if "calls" in counts:
        _print_calls(counts, dry_run)
    elif counts["unpriced"]:
        print(f"{counts['unpriced']:,} days lack a price or a volatility, and were left out.")
    if out and not dry_run:
        primogpt.write_examples(examples, out, force)
        kind = "model" if "calls" in counts else "market"
        print(f"Wrote {len(examples):,} {kind}-labelled examples to {out}.")


def _print_calls(counts: dict[str, int], dry_run: bool) -> None:
    cost = (
        "{calls:,} calls, with about {input_tokens:,} tokens in and {output_tokens:,} out; "
        "{cached:,} answers were already cached."
    ).format(**counts)
    print(f"Would make {cost}" if dry_run else f"Needed {cost}")
    if counts["failed"]:
        print(
            f"{counts['failed']:,} days got no valid answer and were left out. "
            "The same command with --force asks for only those."
        )


# An option takes one value, so the rest of `--data FILE...` arrives as arguments.
@app.command()
def finetune(
    data: Annotated[
        list[Path],
        typer.Option(
            help="Files or folders of labelled examples, in the Alpaca instruction format.",
            metavar="FILE...",
        ),
    ],
    model: Annotated[str, typer.Option(help="The base model, as a Hugging Face name or a folder.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    schema: SchemaFile = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="The training settings: a TOML file, cpu or llama-3.1-8b-a100. The default "
            "depends on the hardware."
        ),
    ] = None,
    anonymise: Anonymise = False,
    force: Force = False,
) -> None:
    """Train a model to score news: a language model with QLoRA, or a small encoder."""
    import pandas as pd

    from primocli.display import print_table
    from primogpt.training.processes import is_main_process

    card = primogpt.finetune(
        [*data, *(more_data or [])], model, out, recipe, force, schema=schema, anonymise=anonymise
    )
    if not is_main_process():
        return
    dates = f" from {card.trained_from} to {card.trained_through}" if card.trained_from else ""
    print(f"Wrote {out}, trained on {card.examples:,} examples{dates}.")
    if card.validation:
        line = "Validation loss on {examples:,} examples: {loss:.3f}"
        if "loss" not in card.validation:
            line = "Validation on {examples:,} examples:"
        print(line.format(**card.validation))
        if "agreement" in card.validation:
            print_table(pd.DataFrame.from_dict(card.validation["agreement"], orient="index"))


@app.command()
def score(
    news: News,
    prices: Prices,
    model: Annotated[
        str,
        typer.Option(
            help="A language model, adapter, reader or classifier, as a Hugging Face name or "
            "a folder."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The .csv, .jsonl or .parquet file to write.")],
    tickers: Tickers = None,
    universe: Universe = None,
    start: Start = None,
    end: End = None,
    fill: Fill = "next-open",
    schema: SchemaFile = None,
    soft: Soft = False,
    day_tokens: DayTokens = None,
    hours: Hours = "outside",
    outlets: Outlets = None,
    keep_duplicates: KeepDuplicates = False,
    companies: Companies = None,
    anonymise: Anonymise = False,
    server: Server = None,
    yearly: Annotated[
        Path | None,
        typer.Option(
            help="For each year, fine-tune --model on these labels from earlier years only, and "
            "score that year with it.",
            metavar="LABELS",
        ),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="The training settings for --yearly, as in `primo finetune`.")
    ] = None,
    served_name: Annotated[
        str | None, typer.Option(help="The model's name at --server, if it differs from --model.")
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many prompts to send to --server at once. By default, enough to keep "
            "it busy.",
        ),
    ] = None,
    allow_unknown_prompt: AllowUnknownPrompt = False,
    ray: Ray = None,
    exchange: Exchange = "XNYS",
    timezone: Timezone = None,
    cache: UseCache = True,
    force: Force = False,
) -> None:
    """Score news, and write a feature file with a row for each ticker and session."""
    from primogpt.inference.scoring import check_features_path
    from qtcore.evaluation.signal.degeneracy import describe_degenerate
    from qtcore.schema import Schema

    check_features_path(out, force)
    if server and ray is not None:
        raise InputError("Give either --server or --ray, not both.")
    if served_name and not server:
        raise InputError("--served-name is for a --server. Give its address too.")
    if yearly and (server or day_tokens or ray is not None):
        raise InputError(
            "--yearly trains and scores here. Leave out --server, --ray and --day-tokens."
        )
    if recipe and not yearly:
        raise InputError("--recipe is for --yearly. Leave it out.")
    selection: dict[str, Any] = {
        "tickers": split_names(tickers),
        "universe": universe,
        "start": start,
        "end": end,
        "fill": fill,
        "hours": hours,
        "outlets": split_names(outlets),
        "keep_duplicates": keep_duplicates,
        "companies": companies,
        "anonymise": anonymise,
        "exchange": exchange,
        "timezone": timezone,
    }
    options: dict[str, Any] = {"schema": schema and Schema.load(schema), "soft": soft}
    if yearly:
        readers = out.with_name(f"{out.stem}-readers")
        options |= {"recipe": recipe, "cache": cache, "force": force}
        features = primogpt.score_yearly(
            news, prices, model, yearly, readers, **options, **selection
        )
        print(f"Each year's reader is in {readers}.")
    else:
        options |= {"day_tokens": day_tokens, "allow_unknown_prompt": allow_unknown_prompt}
        with nullcontext() if ray is None else primolab.join_cluster(ray) as cluster:
            scorer: primogpt.Backend
            if cluster:
                scorer = cluster.scorer(model, **options)
            elif server:
                scorer = primogpt.ServerScorer(
                    server, model, served_name=served_name, concurrency=concurrency, **options
                )
            else:
                scorer = primogpt.Scorer(model, **options)
            features = primogpt.score(news, prices, scorer, cache=cache, **selection)
    primogpt.write_features(features, out, force)
    counts = features.provenance.summary if features.provenance else {}
    _print_articles(counts)
    print("Prompts: {prompts_scored:,} scored, {prompts_cached:,} from the cache.".format(**counts))
    print(f"Wrote {len(features):,} rows to {out}.")
    if degenerate := describe_degenerate(features):
        print(degenerate)


@app.command()
def export(
    adapter: Annotated[str, typer.Argument(help="The adapter's folder or hub name.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    allow_unknown_prompt: AllowUnknownPrompt = False,
    force: Force = False,
) -> None:
    """Merge an adapter into its base model, for vLLM or llama.cpp."""
    difference = primogpt.export(adapter, out, force, allow_unknown_prompt=allow_unknown_prompt)
    print(f"Wrote {out}. Its scores are within {difference:.3f} of the adapter's.")


def _print_articles(counts: dict[str, int]) -> None:
    filtered = sum(count for name, count in counts.items() if name.startswith("filtered_"))
    lines = [
        "Sessions: {sessions:,}, {sessions_with_news:,} of them with news.",
        "Articles: {articles_used:,} used ({articles_shortened:,} shortened), "
        "{articles_cut:,} cut by the token budget, {filtered:,} filtered "
        "({filtered_hours:,} in trading hours, {filtered_outlet:,} from other outlets, "
        "{filtered_duplicate:,} duplicates, {filtered_empty:,} empty).",
    ]
    if "members" in counts:
        lines.append(
            "Members: {members:,}, of which {members_without_prices:,} have no prices and are left "
            "out, and {members_without_news:,} more have no news."
        )
    if counts["sessions_without_move"]:
        lines.append("{sessions_without_move:,} prompts lack the last move: a price is missing.")
    print("\n".join(lines).format(filtered=filtered, **counts))
