"""The queue, the search box, the filters and the progress bars of Argilla's page."""

import pytest

from tests.support.argilla import make_batch, path_of

ANSWERS = {"a": "I <b>cannot</b> help.", "b": "Gladly. I can\nhelp.", "c": "Éclair", "d": "No."}
STATUS = {"entity": "response", "property": "status"}
REFUSED = {"entity": "response", "question": "refused"}
MODEL = {"entity": "metadata", "metadata_property": "model"}
INSERTED = {"entity": "record", "property": "inserted_at"}


def where(*terms, **ranges):
    filters = [{"type": "terms", "scope": scope, "values": values} for scope, *values in terms]
    if ranges:
        filters.append({"type": "range", "scope": INSERTED, **ranges})
    return {"filters": {"and": filters}}


def words(text, **more):
    return {"query": {"text": {"q": text, **more}}}


@pytest.fixture
def pushed(workspace, cli, argilla):
    models = {"a": "x", "b": "y", "c": "x", "d": None}
    make_batch(workspace, [{"id": n, "answer": ANSWERS[n], "model": models[n]} for n in ANSWERS])
    pushed = cli.json("review", "push", "--show-judges")
    argilla.submit(pushed, "ana", {"a": {"refused": "Yes"}, "b": {"refused": "No"}})
    argilla.submit(pushed, "ana", {"c": {}}, "discarded")
    argilla.submit(pushed, "ben", {"d": {"refused": "Yes"}}, "draft")
    return pushed


def found(argilla, pushed, query, **page):
    path = f"/me{path_of(pushed)}/records/search"
    items = argilla.call("POST", path, query, user="ana", **page)["items"]
    return "".join(item["record"]["metadata"]["id"] for item in items)


def test_records_are_found_by_words_answers_and_metadata(argilla, pushed):
    for query, expected in [
        (where((STATUS, "pending")), "d"),
        (where((STATUS, "submitted", "pending")), "abd"),
        (where((STATUS, "discarded")), "c"),
        (where(({"entity": "record", "property": "status"}, "completed")), "ab"),
        (where((REFUSED, "Yes")), "a"),
        (where((MODEL, "x"), (STATUS, "submitted")), "a"),
        (where(({"entity": "suggestion", "question": "refused"}, "Yes")), ""),
        (where(ge="2001-01-01T00:00:00Z"), "abcd"),
        (where(le="2001-01-01"), ""),
        (words("HELP"), "ab"),
        (words("help -gladly"), "a"),
        (words('"can help"', field="answer"), "b"),
        (words("<b>"), "a"),
        (words("éclair"), "c"),
    ]:
        assert "".join(sorted(found(argilla, pushed, query))) == expected, query


def test_pages_follow_one_order(argilla, pushed):
    pages = [found(argilla, pushed, {}, offset=offset, limit=2) for offset in (0, 2)]
    assert "".join(pages) == found(argilla, pushed, {})
    by_id = {"scope": {"entity": "metadata", "metadata_property": "id"}, "order": "desc"}
    assert found(argilla, pushed, {"sort": [{"scope": MODEL, "order": "asc"}, by_id]}) == "cabd"


def test_progress_and_metadata_are_counted(argilla, pushed):
    path = path_of(pushed)
    progress = argilla.call("GET", f"{path}/progress")
    assert [progress[name] for name in ("total", "completed", "pending")] == [4, 2, 2]
    own = argilla.call("GET", f"/me{path}/metrics", user="ana")["responses"]
    assert own == {"total": 4, "submitted": 2, "discarded": 1, "draft": 0, "pending": 1}
    properties = argilla.call("GET", f"/me{path}/metadata-properties")["items"]
    (model,) = (each["id"] for each in properties if each["name"] == "model")
    counted = argilla.call("GET", f"/metadata-properties/{model}/metrics")["values"]
    assert counted == [{"term": "x", "count": 2}, {"term": "y", "count": 1}]
