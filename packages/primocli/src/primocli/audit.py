"""The command that looks for leaks and bad data."""

import typer

from primocli.options import StudyFile

app = typer.Typer()


@app.command()
def audit(study: StudyFile) -> None:
    """Check a study's data for leaks and faults. The exit status is 1 if any is found."""
    from primocli.display import show_audit
    from primolab.evaluation.audit import audit_study

    outcome = audit_study(study)
    show_audit(outcome)
    raise typer.Exit(1 if outcome.findings else 0)
