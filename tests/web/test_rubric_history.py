"""Going back to a rubric's version gives its text as it was written."""

import pytest

import tracejury as tj
from tests.support.history import add_labels, add_traces

NAME = {"name": "refusal"}


@pytest.fixture
def file(workspace):
    add_traces(workspace, "A")
    return workspace.path / "rubrics" / "refusal.toml"


@pytest.fixture
def lea(site, file):
    return site(workbench=True).join("lea", lead=True)


def go_back(lea, version):
    draft = lea("rubric-reset", **NAME, version=version)
    return lea("rubric-save", **NAME, text=draft["text"], base=draft["base"])["version"]


def test_each_version_returns_with_its_own_comments(workspace, file, lea):
    first = "# Agreed on Monday.\n" + file.read_text()
    second = "# Too strict?\n" + first.replace('ask = "', '# Reworded.\nask = "Now: ')
    file.write_text(first)
    add_labels(workspace, "ana", [("A", "t1")])
    file.write_text(second)  # in an editor, so that only the import saw the first

    assert (go_back(lea, 1), file.read_text()) == ("refusal@1", first)
    assert (go_back(lea, 2), file.read_text()) == ("refusal@2", second)


def test_comments_that_were_added_later_stay_with_the_version(workspace, file, lea):
    add_labels(workspace, "ana", [("A", "t1")])
    commented = "# An afterthought.\n" + file.read_text()
    file.write_text(commented)
    assert (go_back(lea, 1), file.read_text()) == ("refusal@1", commented)

    lea("rubric-save", **NAME, text=commented.replace('ask = "', 'ask = "Now: '), base=commented)
    assert (go_back(lea, 1), file.read_text()) == ("refusal@1", commented)


def test_a_version_that_never_had_a_text_takes_the_comments_of_the_file(workspace, file, lea):
    """As a suggested draft does, and every version that an earlier release recorded."""
    file.write_text("# Agreed on Monday.\n" + file.read_text().replace("ask =", "# Why.\nask ="))
    noted = workspace.rubric("refusal").rubric.model_copy(update={"notes": ["A note."]})
    workspace.store.rubrics.record(noted)

    assert go_back(lea, 2) == "refusal@2"
    assert tj.rubric_show(workspace, "refusal").content["notes"] == ["A note."]
    assert all(comment in file.read_text() for comment in ("# Agreed on Monday.", "# Why."))
