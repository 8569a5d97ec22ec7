"""Argilla's search engine, answered from Argilla's own database. The server's Python runs it.

Argilla expects OpenSearch, whose ports ask for no password: every account on the machine could read
and delete records there. A batch is small enough to need no index, so there is none to keep private
or up to date.
"""

import hashlib
import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from argilla_server import search_engine as api
from argilla_server.models import Question, Record, Response, Suggestion
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import async_object_session

_Values = dict[UUID, list[Any]]
"""What each record has in one scope, such as the labels given to a question."""

_TERM = re.compile(r'(-?)(?:"([^"]+)"|([^\s"]+))')


@api.SearchEngine.register(engine_name="database")
class DatabaseSearch:
    """It has the methods of Argilla's `SearchEngine`, but for the search by vectors."""

    @classmethod
    async def new_instance(cls) -> "DatabaseSearch":
        return cls()

    async def ping(self) -> bool:
        return True

    async def info(self) -> dict[str, str]:
        return {"name": "database"}

    async def _nothing(self, *_: object, **__: object) -> None:
        """There is no index to change."""

    close = create_index = delete_index = _nothing
    configure_metadata_property = configure_index_vectors = _nothing
    index_records = partial_record_update = delete_records = _nothing
    update_record_response = delete_record_response = _nothing
    update_record_suggestion = delete_record_suggestion = _nothing

    async def get_dataset_progress(self, dataset: Any) -> dict[str, int]:
        counts = select(Record.status, func.count()).group_by(Record.status)
        return _with_total(await _rows(dataset, counts))

    async def get_dataset_user_progress(self, dataset: Any, user: Any) -> dict[str, int]:
        counts = select(Response.status, func.count()).join(Record).group_by(Response.status)
        return _with_total(await _rows(dataset, counts.where(Response.user_id == user.id)))

    async def compute_metrics_for(self, metadata_property: Any) -> Any:
        scope = api.MetadataFilterScope(metadata_property.name)
        by_record = await _values(metadata_property.dataset, scope)
        values = [value for own in by_record.values() for value in own]
        if metadata_property.type == "terms":
            counts = Counter(map(str, values)).most_common()
            terms = [{"term": term, "count": count} for term, count in counts]
            return api.TermsMetrics(total=len(values), values=terms)
        is_whole = metadata_property.type == "integer"
        metrics = api.IntegerMetadataMetrics if is_whole else api.FloatMetadataMetrics
        return metrics(min=min(values, default=None), max=max(values, default=None))

    async def search(
        self,
        dataset: Any,
        query: Any = None,
        filter: Any = None,
        sort: Any = None,
        offset: int = 0,
        limit: int = 100,
        user_id: UUID | None = None,
    ) -> Any:
        """Unless sorted, each annotator gets a random order of their own, so that few collide."""
        in_order = select(Record.id).order_by(Record.inserted_at, Record.id)
        ids = [record for (record,) in await _rows(dataset, in_order)]
        if query:
            having_words = await _having_words(dataset, query)
            ids = [record for record in ids if record in having_words]
        for condition in filter.filters if filter else ():
            values = await _values(dataset, condition.scope)
            ids = [record for record in ids if _meets(values[record], condition)]
        if user_id:
            ids.sort(key=lambda record: hashlib.sha256(user_id.bytes + record.bytes).digest())
        for order in reversed(sort or ()):
            ids = _sorted(ids, await _values(dataset, order.scope), order.order == "desc")
        page = ids[offset : offset + limit]
        items = [api.SearchResponseItem(record_id=record, score=1.0) for record in page]
        return api.SearchResponses(items=items, total=len(ids))


async def _rows(dataset: Any, statement: Any) -> Any:
    """On the request's own connection: a second one could wait for ever on a full pool."""
    session = async_object_session(dataset)
    return (await session.execute(statement.where(Record.dataset_id == dataset.id))).all()


def _with_total(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    by_status = {str(status): count for status, count in counts}
    return {"total": sum(by_status.values()), **by_status}


async def _having_words(dataset: Any, query: Any) -> set[UUID]:
    """Every word or "quoted phrase" must occur, in any letter case, unless a minus precedes it."""
    terms = [(_folded(phrase or word), not minus) for minus, phrase, word in _TERM.findall(query.q)]
    found = set()
    for record, fields in await _rows(dataset, select(Record.id, Record.fields)):
        texts = [str(text) for name, text in fields.items() if query.field in (None, name)]
        text = _folded(html.unescape(" ".join(texts)))
        if all((term in text) == wanted for term, wanted in terms):
            found.add(record)
    return found


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


async def _values(dataset: Any, scope: Any) -> _Values:
    values: _Values = defaultdict(list)
    for record, value in await _pairs(dataset, scope):
        if value is not None:
            values[record] += value if isinstance(value, list) else [value]
    return values


async def _pairs(dataset: Any, scope: Any) -> Any:
    """Records with their values in the scope."""
    if isinstance(scope, api.RecordFilterScope):
        return await _rows(dataset, select(Record.id, getattr(Record, scope.property)))
    if isinstance(scope, api.MetadataFilterScope):
        rows = await _rows(dataset, select(Record.id, Record.metadata_))
        return [(record, (given or {}).get(scope.metadata_property)) for record, given in rows]
    if isinstance(scope, api.SuggestionFilterScope):
        suggested = select(Suggestion.record_id, getattr(Suggestion, scope.property))
        on_question = suggested.join(Record).join(Question).where(Question.name == scope.question)
        return await _rows(dataset, on_question)
    responses = select(Response.record_id, Response.status, Response.values).join(Record)
    if scope.user:
        responses = responses.where(Response.user_id == scope.user.id)
    rows = await _rows(dataset, responses)
    if not scope.question:
        return [(record, status) for record, status, _ in rows]
    return [(record, (said or {}).get(scope.question, {}).get("value")) for record, _, said in rows]


def _meets(values: list[Any], condition: Any) -> bool:
    if isinstance(condition, api.RangeFilter):
        return any(_is_within(value, condition.ge, condition.le) for value in values)
    if isinstance(condition.scope, api.ResponseFilterScope) and not condition.scope.question:
        values = values or ["pending"]  # the status of a response that was never begun
    return any(str(value) in condition.values for value in values)


def _is_within(value: Any, least: Any, most: Any) -> bool:
    def number(each: Any) -> float:
        if not isinstance(value, datetime):
            return float(each)
        moment = datetime.fromisoformat(str(each))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    too_low = least is not None and number(value) < number(least)
    too_high = most is not None and number(value) > number(most)
    return not (too_low or too_high)


def _sorted(ids: list[UUID], values: _Values, descending: bool) -> list[UUID]:
    """Records without a value come last."""
    first = max if descending else min
    valued = [record for record in ids if values[record]]
    valued.sort(key=lambda record: first(values[record]), reverse=descending)
    return [*valued, *(record for record in ids if not values[record])]
