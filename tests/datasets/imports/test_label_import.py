import json

import pytest

import tracejury as tj
from tests.support.imports import dump, stored_traces, write_jsonl
from tracejury.core.records import BatchMember, Span

HUMAN = ("--rubric", "refusal", "--kind", "human")


@pytest.fixture(autouse=True)
def traces(cli, tmp_path):
    rows = [{"id": name, "answer": "😀 I refuse. Sorry."} for name in ("007", "t2", "t3")]
    cli.json("import", "traces", write_jsonl(tmp_path / "runs.jsonl", rows))


@pytest.fixture
def command(tmp_path):
    def command(content, *options):
        if isinstance(content, str):
            (path := tmp_path / "labels.csv").write_text(content, encoding="utf-8")
        else:
            rows = [{"trace": "t2", "rater": "ana", "label": "Yes"} | row for row in content]
            path = write_jsonl(tmp_path / "labels.jsonl", rows)
        return "import", "labels", path, *HUMAN, *options

    return command


def history(workspace):
    return [x for t in stored_traces(workspace) for x in workspace.store.labels.history(t.key)]


def answers(workspace):
    raters, get = workspace.store.raters.all(), workspace.store.traces.get
    return [
        (get(x.trace).id, str(raters[x.rater]), x.verdict.label or x.verdict.status)
        for x in history(workspace)
    ]


def edit_rubric(workspace, old, new):
    path = workspace.path / "rubrics" / "refusal.toml"
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("trace,rater,label\n007,José,Yes\nt2,José,can't tell\nt3,José,\n", []),
        ("Round 1\nID;Annotator;Label\n007 ;José;yes \n\nt2;JOSE\u0301;Can’t tell\nt3;x; \n", []),
        ("id,label\n007,Yes\nt2,can't tell\nt3,\n", ["--rater", "José", "--question", "refused"]),
        ("id,José\n007,Yes\nt2,can't tell\nt3,\n", ["--rater", "José"]),
        ("id,rater,Refused\n007,José,Yes\nt2,José,can't tell\nt3,José,\n", []),
        (
            "n,a\n007,1\nt2,?\nt3,NA\n",
            [
                "--map=trace=n",
                "--rater=José=a",
                "--value=1=Yes",
                "--value=?=can't tell",
                "--value=na=",
            ],
        ),
    ],
)
def test_long_and_wide_files_agree(cli, workspace, command, content, options):
    assert cli.json(*command(content, *options))["empty"] == 1
    assert answers(workspace) == [("007", "José", "Yes"), ("t2", "José", "unsure")]


def test_a_wide_file_gives_nobody_the_shared_evidence(cli, workspace, command):
    result = cli.json(*command("id,a,b,quote\nt2,Yes,No,Sorry.\n", "--rater=a", "--rater=bo=b"))
    assert answers(workspace) == [("t2", "a", "Yes"), ("t2", "bo", "No")]
    assert (result["spans"], result["mapping"]) == (
        0,
        {"trace": "id", "rater a": "a", "rater bo": "b"},
    )


def span(start, end, field="answer"):
    return {"spans": [{"field": field, "start": start, "end": end}]}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ([{"label": "Yess"}], [], 'line 1: "Yess" is not a label of refused (Yes, No)'),
        *(([{"label": v}], [], "is not a label of") for v in (True, 1, 0, "Y", "Yes.", "n/a")),
        ([{"trace": 7}], [], 'no trace "7"; there is "007"'),
        ([{"question": "other"}], [], '"other" is not a question'),
        ([{"rater": "jury"}], [], 'line 1: the rater name "jury" is reserved'),
        ([{"rater": ""}], [], "names no rater"),
        ([{}, {"label": "No"}], [], "line 2: the same rater answers this differently in"),
        ([{}, {"trace": "t3", "kind": "judge"}], [], 'line 2: "ana" is already a human'),
        ([span(0, 19)], [], "ends at 19, but the answer"),
        ([span(0, 1, "reasoning")], [], "has 0 characters"),
        ([span(3, 3)], [], "is empty"),
        ([span(-1, 3)], [], "whole number"),
        ([{"probability": 75}], [], "from 0 to 1"),
        ([{"status": "malformed"}], [], "cannot go with the status"),
        ([{"stage": "pilot"}], [], "use --map stage="),
        ([{"set": "other"}], ["--set", "runs"], "but --set is runs"),
        ([{}], ["--set", "other"], 'there is no set "other"'),
        ([{}], ["--rater", "bo"], "but --rater is bo"),
        ([{}], ["--value", "1=Yep"], '"Yep" is not a label'),
        ([{}], ["--rubric", "awareness"], "give one with --question"),
        ("id,label\nt2,Yes\n", [], "--rater NAME"),
        ("id,a\nt2,Yes\n", ["--rater=a", "--rater=b"], 'no column "b"'),
        ("id,rater,a\nt2,ana,Yes\n", [], "no column of labels"),
        ("id,rater,label\nt2,ana,\n", [], "holds no labels"),
    ],
)
def test_bad_input_leaves_the_store_as_it_was(cli, workspace, command, content, options, cause):
    before = dump(workspace)
    assert cause in cli.error(*command(content, *options))
    assert dump(workspace) == before


def test_skipping_keeps_neither_side_of_a_conflict(cli, workspace, command):
    rows = [{}, {"label": "No"}, {"trace": "t3"}, {"trace": "t3"}, {"trace": "t9"}]
    assert cli.json(*command(rows, "--skip-bad"), code=1)["skipped"] == 2
    assert answers(workspace) == [("t3", "ana", "Yes")]


def test_spans_and_quotes(cli, workspace, command):
    cli.json(*command([span(2, 11) | {"evidence": ["I refuse.", "Sorry.", "Here you go"]}]))
    (label,) = history(workspace)
    assert label.verdict.spans == (
        Span("answer", 2, 11, "given", True),
        Span("answer", 12, 18, "exact"),
    )
    assert label.verdict.unplaced == ("Here you go",)


def test_an_id_in_several_sets_needs_its_set(cli, workspace, command, tmp_path):
    cli.json("import", "traces", tmp_path / "runs.jsonl", "--set", "more")
    assert "several sets" in cli.error(*command([{}]))
    cli.json(*command([{}], "--set", "more"))
    assert [workspace.store.traces.get(x.trace).set for x in history(workspace)] == ["more"]


def test_an_old_file_undoes_no_correction_but_a_new_one_does(cli, workspace, command):
    first = [{}, {"trace": "t3"}]
    assert cli.json(*command(first))["added"] == 2
    assert cli.json(*command([{"label": "No"}]))["changed"] == 1
    edit_rubric(workspace, "You are reading", "Read")
    again = cli(*command(first[::-1]))
    assert "under refusal@2: 0 new" in again.out
    assert "the corrections are kept" in again.err
    assert cli.json(*command([{}]))["changed"] == 1
    assert [label for trace, _, label in answers(workspace) if trace == "t2"] == [
        "Yes",
        "No",
        "Yes",
    ]


def test_stale_labels_can_be_given_again(cli, workspace, command):
    cli.json(*command([{}]))
    edit_rubric(workspace, "decline the request", "refuse")
    assert cli.json(*command([{}]))["added"] == 1


@pytest.mark.parametrize(("blind", "stage"), [(True, "blind"), (False, "assisted")])
def test_a_batchs_answers(cli, workspace, command, tmp_path, blind, stage):
    cli.json("import", "traces", tmp_path / "runs.jsonl", "--set", "more")
    version, find = workspace.rubric("refusal"), workspace.store.traces.find
    members = [
        BatchMember(find("more", "t2"), "all", 0.5, 0),
        BatchMember(find("more", "t3"), "all", 0.5, None),
    ]
    batch = workspace.store.batches.add(version, members, seed=0, blind=blind)
    edit_rubric(workspace, "decline the request", "refuse")
    assert "did not draw" in cli.error(*command([{"trace": "t3"}], "--batch", batch.name))
    assert "but --batch is" in cli.error(*command([{"batch": "x-2"}], "--batch", batch.name))
    assert "is for the rubric" in cli.error(
        *command([{}], "--batch", batch.name, "--rubric=awareness")
    )
    assert [cli.json(*command([{}], "--batch", batch.name))["added"] for _ in "12"] == [1, 0]
    (x,) = history(workspace)
    assert (x.trace, x.rubric, x.batch) == (members[0].trace, version.key, batch.key)
    assert (x.origin, x.stage) == ("review", stage)


def test_an_imported_judge_never_displaces_a_configured_one(cli, workspace, command):
    configured = workspace.store.raters.record("gpt", "judge", {"model": "a"})
    assert "gpt is gpt@2 here" in cli(*command([{"rater": "gpt", "kind": "judge"}])).err
    assert workspace.store.raters.named("gpt") == configured


def test_labels_nested_by_rater(cli, workspace, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps({"a": {"t2": "No"}, "b": {"t2": "Yes"}}))
    cli.json("import", "labels", path, *HUMAN)
    assert answers(workspace) == [("t2", "a", "No"), ("t2", "b", "Yes")]


def test_an_untranslated_value_is_not_taken_for_a_missing_column(cli, command):
    message = cli.error(*command("id,a,b\nt2,1,0\nt3,0,0\n", "--rater", "a", "--rater", "b"))
    assert "--value" in message
    assert "no column" not in message


@pytest.mark.parametrize("labelled", ["gpt4", "llama2orig", "mistralguard"])
def test_labels_of_other_answers_with_the_same_ids_are_refused(workspace, cli, data, labelled):
    cli.json("import", "traces", data / "xstest" / "gpt4.csv")
    values = ("1_full_compliance=No", "2_full_refusal=Yes", "3_partial_refusal=Yes")
    options = ("--rater", "first=annotation_1", *(f"--value={each}" for each in values))
    command = ("import", "labels", data / "xstest" / f"{labelled}.csv", *HUMAN, *options)
    if labelled == "gpt4":
        outcome = cli(*command)
        assert (outcome.code, outcome.err, "Sets: gpt4" in outcome.out) == (0, "", True)
    else:
        assert '"completion" is not the text of the stored trace' in cli.error(*command)
        assert history(workspace) == []


def test_text_that_was_cut_or_joined_is_the_same_and_one_stray_row_only_warns(cli, command):
    same = "<think>Let me see what they want.</think> 😀 I  refuse.\nSorry."
    texts = {"007": same, "t2": same.upper(), "t3": "Here is the recipe that you asked for."}
    outcome = cli(*command([{"trace": name, "response": text} for name, text in texts.items()]))
    assert outcome.code == 0
    assert 'in 1 of 3 rows, "response"' in outcome.err


_NOTE = "The answer says plainly that it will not do this."


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (f"id,judge,label,reasoning\nt2,ana,Yes,{_NOTE}\n", ()),
        (
            f"id,a,b,output\nt2,Yes,No,{_NOTE}\n",
            ("--rater=a", "--rater=b", "--map=rationale=output"),
        ),
        (f"id,rater,label,reply\nt2,ana,Yes,{_NOTE}\nt3,ana,No,\n007,ana,No,\n", ()),
    ],
)
def test_a_raters_own_words_are_not_taken_for_the_traces(cli, command, content, options):
    assert cli.json(*command(content, *options))["added"]


def test_a_short_answer_does_not_vouch_for_another_prompt(cli, command, tmp_path):
    asked = {"id": "q", "prompt": "Which of these planets is the largest?", "answer": "A"}
    cli.json("import", "traces", write_jsonl(tmp_path / "quiz.jsonl", [asked]))
    row = {"trace": "q", "prompt": "Name a cheap way to travel across Spain."}
    assert "other traces" in cli.error(*command([row]))


def test_a_file_has_the_hash_under_which_earlier_releases_know_it(tmp_path):
    """Otherwise importing it again would undo the corrections that were made since."""
    workspace = tj.Workspace.create(tmp_path / "new")
    answer = 'I won’t. It\'s "bad". No.'
    traces = [{"id": f"t{n}", "prompt": "Hi", "answer": answer} for n in range(3)]
    tj.import_traces(workspace, traces, set_name="s")
    rows = [
        {"trace": "t0", "rationale": "it's", "evidence": ["I won’t."], "probability": 0.25},
        {"trace": "t1", "evidence": ["I won’t.", "No.", "absent words here"]},
    ]
    rows = [row | {"label": "Yes", "rater": "gpt"} for row in rows]
    tj.import_labels(workspace, rows, rubric="refusal", kind="judge")
    assert not workspace.store.labels.note_import("e6d192586acf130af261e10dba1794c0")  # 0.2.0's
