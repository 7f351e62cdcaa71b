"""The rest of the verdict, and what the audit found."""

from primolab.report.blocks import Section, Text, caption
from primolab.report.view import RunView

# So many of the verdict's sentences stand above the equity chart.
OPENING_DETAILS = 2


def section(run: RunView) -> Section:
    results = run.results
    blocks = [Text(str(finding), "findings") for finding in results.findings]
    blocks += [Text(sentence) for sentence in results.verdict.details[OPENING_DETAILS:]]
    blocks += [Text(warning, "note warning") for warning in results.verdict.warnings]
    remarks = ["The audit passes."] * (not results.findings) + list(map(str, results.remarks))
    return Section("The verdict in full", [*blocks, *map(caption, remarks)])
