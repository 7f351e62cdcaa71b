"""The command that looks for leaks and bad data."""

import typer

from primocli.options import StudyFile

app = typer.Typer()


@app.command()
def audit(study: StudyFile) -> None:
    """Look for what would make a study's result wrong. Exits with 1 on a finding."""
    from primocli.display import show_audit
    from primolab.evaluation.audit import audit_study

    outcome = audit_study(study)
    show_audit(outcome)
    raise typer.Exit(1 if outcome.findings else 0)
