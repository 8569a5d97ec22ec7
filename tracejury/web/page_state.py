"""The first reply: who the person is, and the rubric and the batch that their page is about."""

from contextlib import suppress

from tracejury.core.errors import InputError
from tracejury.core.records import Selection
from tracejury.web import views
from tracejury.web.context import RequestContext
from tracejury.web.messages import Message
from tracejury.web.rubric_editor import unsaved
from tracejury.web.views import Json


def start(context: RequestContext, _: Message) -> Json:
    """Where no rubric can be read, `problem` says why, and there are no questions."""
    found: Json = {
        "name": context.person.name,
        "lead": context.person.lead,
        "batch": context.batch and context.batch.name,
        "batches": [batch.name for batch in context.batches],
        "sets": _sets(context),
        "workbench": context.person.lead and not context.site.offered,
        "rubrics": _rubrics(context) if context.person.lead else [],
    }
    try:
        return found | views.rubric(context.viewer)
    except InputError as error:
        empty: Json = {"instructions": "", "notes": [], "questions": [], "raters": []}
        return found | empty | {"rubric": "", "problem": str(error)}


def _sets(context: RequestContext) -> list[str]:
    """Those with a trace that the person may read."""
    traces = context.store.traces
    names = [each.name for each in traces.sets()]
    if context.person.may_read_all:
        return names
    own: set[str] = set()
    with suppress(InputError):  # there is no batch, or none of its traces is left
        readable = Selection(tuple(names), keys=tuple(context.session.readable or ()))
        own = {row.set for row in traces.rows(readable)}
    return [name for name in names if name in own]


def _rubrics(context: RequestContext) -> list[str]:
    """Each file or new draft, followed by its recorded versions, the newest first."""
    files, recorded = (
        {*context.workspace.rubric_names(), *unsaved(context).names()},
        context.store.rubrics,
    )
    return [
        each
        for name in sorted({*files, *recorded.names()})
        for each in (
            *([name] if name in files else []),
            *map(str, reversed(recorded.versions(name))),
        )
    ]
