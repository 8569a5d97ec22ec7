"""`review sample` and the group that the review tools add their commands to."""

import typer

app = typer.Typer()
group = typer.Typer(help="Draw traces for review, and collect the answers.", no_args_is_help=True)
app.add_typer(group, name="review")
