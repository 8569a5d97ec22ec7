"""The first reply: who the person is, and the rubric and the batch that their page is about."""

from contextlib import suppress

from tracejury.core.errors import InputError
from tracejury.core.records import Selection
from tracejury.web import views
from tracejury.web.context import Visit
from tracejury.web.messages import Message
from tracejury.web.rubric_editor import unsaved
from tracejury.web.views import Json


def start(visit: Visit, _: Message) -> Json:
    """Where no rubric can be read, `problem` says why, and there are no questions."""
    found: Json = {
        "name": visit.person.name,
        "lead": visit.person.lead,
        "batch": visit.batch and visit.batch.name,
        "batches": [batch.name for batch in visit.batches],
        "sets": _sets(visit),
        "workbench": visit.person.lead and not visit.site.offered,
        "rubrics": _rubrics(visit) if visit.person.lead else [],
    }
    try:
        return found | views.rubric(visit.viewer)
    except InputError as error:
        empty: Json = {"instructions": "", "notes": [], "questions": [], "raters": []}
        return found | empty | {"rubric": "", "problem": str(error)}


def _sets(visit: Visit) -> list[str]:
    """Those with a trace that the person may read."""
    traces = visit.store.traces
    names = [each.name for each in traces.sets()]
    if visit.person.may_read_all:
        return names
    own: set[str] = set()
    with suppress(InputError):  # there is no batch, or none of its traces is left
        readable = Selection(tuple(names), keys=tuple(visit.desk.readable or ()))
        own = {row.set for row in traces.rows(readable)}
    return [name for name in names if name in own]


def _rubrics(visit: Visit) -> list[str]:
    """Each file or new draft, followed by its recorded versions, the newest first."""
    files, recorded = (
        {*visit.workspace.rubric_names(), *unsaved(visit).names()},
        visit.store.rubrics,
    )
    return [
        each
        for name in sorted({*files, *recorded.names()})
        for each in (*[name] * (name in files), *map(str, reversed(recorded.versions(name))))
    ]
