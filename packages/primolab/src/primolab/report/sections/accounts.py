"""The subject beside the benchmark, in each ticker's own account."""

from primolab.evaluation.tables import accounts_table
from primolab.report.blocks import Section, Table, caption, meanings_of
from primolab.report.view import RunView

MAX_ACCOUNTS = 50


def section(run: RunView) -> Section | None:
    if not run.per_ticker:
        return None
    results = run.results
    table = accounts_table(
        results.metrics, results.comparisons, run.subject, run.outcomes.benchmark
    )
    count, shown = len(table.rows), table._replace(rows=table.rows[:MAX_ACCOUNTS])
    said = caption(
        "Each verdict is corrected for all the tickers' comparisons.",
        f"These are the first {MAX_ACCOUNTS} of the {count:,} in metrics.csv."
        * (count > MAX_ACCOUNTS),
    )
    meanings = meanings_of(["cumulative_return", "sharpe"])
    return Section("Ticker by ticker", [said, Table(shown, meanings)])
