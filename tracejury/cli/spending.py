"""Ends a command that ran several models under one `--max-cost`."""

from typing import NoReturn

import typer

from tracejury.cli.output import say, show_json
from tracejury.models.bill import Bill


def settle(result: object | None, bill: Bill, as_json: bool) -> NoReturn:
    """Prints the JSON with `calls`, `cost`, `failed` and `paused`, or those in words."""
    if as_json:
        own = {name: v for name, v in (vars(result) if result else {}).items() if v is not bill}
        spent = {name: getattr(bill, name) for name in ("calls", "cost", "failed", "paused")}
        show_json(own | spent)
    else:
        say(f"{bill.calls:,} model calls" + (f", ${bill.cost:,.4f}." if bill.cost else "."))
        if bill.paused:
            say("Paused: another request could have passed --max-cost. Run again to go on.")
        elif bill.failed:
            say(f"{bill.failed:,} requests failed. Run again to retry only them.")
    raise typer.Exit(5 if bill.paused else 1 if bill.failed else 0)
