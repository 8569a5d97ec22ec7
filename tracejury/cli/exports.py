"""`export spans` and the group of exports."""

import typer

app = typer.Typer()
group = typer.Typer(help="Write labels or curated spans to files.", no_args_is_help=True)
app.add_typer(group, name="export")
