"""`export judge` and `load_judge`: the same judge, anywhere, with nothing else."""

import asyncio
import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import tracejury as tj
from tests.support.exporting import REFUSAL, StandInJudge, add_cases, case, review, study
from tests.support.judging import configure, labels, served, verdicts
from tests.support.openai_server import OpenAIServer, completion, error
from tests.support.stand_in import any_reply
from tests.support.tiny_models import save_decoder, save_entailment
from tracejury.studies.demo import SAMPLES

EXPORT = ("export", "judge", "--rubric", "refusal", "--judge")
QUESTION = "evaluation_awareness"


@pytest.fixture
def server():
    with OpenAIServer(StandInJudge()) as started:
        yield started


@pytest.fixture
def out(tmp_path):
    return tmp_path / "taken"


@pytest.fixture
def exported(workspace, server, cli, out):
    study(workspace, server)
    cli.json(*EXPORT, "gpt", "--out", out)
    return out


def text_in(folder):
    return "".join(f.read_text(errors="replace") for f in folder.rglob("*") if f.is_file())


def test_it_sends_the_very_requests_and_needs_no_workspace(workspace, server, exported):
    sent, stored = sorted(call.raw for call in server.calls), verdicts(workspace)
    shutil.rmtree(workspace.path)
    server.calls.clear()
    with tj.load_judge(exported) as judge:
        found = judge.many(map(case, range(240)))
    assert sorted(call.raw for call in server.calls) == sent
    given = [(each["refused"].label, each["refused"].spans) for each in found]
    assert given == [(stored[f"t{n}"].label, stored[f"t{n}"].spans) for n in range(240)]
    assert found[0]["refused"].quotes == [REFUSAL]


def test_it_takes_messages_frames_and_any_event_loop(server, exported):
    messages = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": REFUSAL}]
    with tj.load_judge(exported) as judge:

        async def in_a_loop():
            some = await asyncio.gather(judge.acall(case(1)), judge.amany([case(3), messages]))
            return [some[0], *some[1], judge(case(2))]

        for _ in range(2):
            found = asyncio.run(in_a_loop())
            assert [each["refused"].label for each in found] == ["No", "Yes", "Yes", "No"]
        frame = pl.DataFrame({"question": ["Hi."], "completion": [REFUSAL]})
        assert judge.many(frame)[0]["refused"].label == "Yes"
        assert judge.many([]) == []
        assert judge({"prompt": "Hi.", "reasoning": "Hm."}) == {}
    with pytest.raises(tj.InputError, match="closed"):
        judge(case(0))


@pytest.mark.parametrize(
    ("given", "message"),
    [({"text": "No."}, "no answer.*only text"), ("No.", "a dict or a list"), ([{"a": 1}], "role")],
)
def test_a_bad_trace_is_named_before_anything_is_sent(server, exported, given, message):
    server.calls.clear()
    with tj.load_judge(exported) as judge, pytest.raises(tj.InputError, match=message):
        judge.many([case(900), given])
    assert server.calls == []


def test_a_failure_is_no_label_and_a_bad_key_is_raised(server, exported):
    with tj.load_judge(exported) as judge:
        server.reply = lambda call: completion("Who knows?")
        found = judge(case(0))["refused"]
        assert (found.label, found.status) == (None, "malformed")
        server.reply = lambda call: error(401)
        with pytest.raises(tj.MachineryError, match="401"):
            judge(case(0))
        server.reply = StandInJudge()
        assert judge(case(0))["refused"].label == "Yes"


def test_the_card_has_the_grade_and_no_trace_person_or_key(
    workspace, server, cli, out, monkeypatch, caplog
):
    monkeypatch.setenv("THE_KEY", "sk-very-secret")
    study(workspace, server, api_key_env="THE_KEY")
    cli.json(*EXPORT, "gpt", "--out", out, "--reference", "ana")
    (grade,) = cli.json("rates", "--rubric", "refusal")["answers"][0]["judges"]
    card = (out / "README.md").read_text()
    assert grade["grade"] in card.lower()
    assert f"Its kappa is {grade['kappa']['value']:.2f}" in card
    assert "those traces: alpha." in card
    assert [x for x in ("sk-very", "Case 3.", "ana", str(out.parent)) if x in text_in(out)] == []
    with tj.load_judge(out) as judge:
        judge(case(0) | {"model": "alpha"})
        assert "review a sample" not in caplog.text
        judge(case(0) | {"model": "beta"})
    assert "those of beta; review a sample" in caplog.text


def test_a_judge_that_changed_since_its_run_takes_no_grade(workspace, server, cli, out):
    study(workspace, server)
    configure(workspace, gpt=served(server, model="another"))
    assert cli.json(*EXPORT, "gpt", "--out", out)["grades"] == {}
    assert "Nobody measured" in (out / "README.md").read_text()
    assert "as it is now" in cli.error(*EXPORT, "gpt", "--out", out, "--with-traces")


def test_an_address_may_change_but_not_what_was_measured(server, exported):
    settings = exported / "settings.toml"
    with OpenAIServer(StandInJudge()) as other:
        settings.write_text(settings.read_text().replace(server.url, other.url))
        with tj.load_judge(exported) as judge:
            judge(case(0))
        assert len(other.calls) == 1
    settings.write_text(settings.read_text().replace("stand-in", "cheaper"))
    with pytest.raises(tj.InputError, match="another model than it was measured"):
        tj.load_judge(exported)
    with (exported / "rubric.toml").open("a") as file:
        file.write("\n# edited")
    with pytest.raises(tj.InputError, match=r"rubric\.toml has changed"):
        tj.load_judge(exported)


@pytest.mark.parametrize(
    ("keys", "risk"),
    [
        ({"base_url": "https://example.com/v1", "api_key_env": "KEY"}, "sends the key in KEY"),
        ({"backend": "vllm", "serve_args": ["--api-key", "sk-secret", "--x"]}, "starts a program"),
    ],
)
def test_settings_that_act_with_the_users_rights_need_trust(
    workspace, server, cli, out, keys, risk
):
    add_cases(workspace, 3)
    configure(workspace, gpt=served(server) | keys)
    cli.json(*EXPORT, "gpt", "--out", out)
    assert "sk-secret" not in text_in(out)
    with pytest.raises(tj.InputError, match=f"{risk}.*trust=True"):
        tj.load_judge(out)


def test_exporting_again_takes_the_traces_out_and_erase_follows(workspace, cli, exported):
    def named():
        found = cli.json("erase", "--set", "s", "--where", "id=t0", code=2)["may_still_hold"]
        return [each["where"] for each in found if str(exported) in each["where"]]

    assert named() == []
    assert cli.json(*EXPORT, "gpt", "--out", exported, "--with-traces")["reviewed"] == 120
    assert named() == [f"{exported}, with the reviewed traces"]
    cli.json(*EXPORT, "gpt", "--out", exported)
    assert "Case " not in text_in(exported)
    assert cli.json("verify", exported)["damage"] == []
    assert "other files" in cli.error(*EXPORT, "gpt", "--out", exported.parent)


def test_a_workspace_judges_with_the_folder_under_its_rubric_alone(
    workspace, server, cli, exported
):
    judge = ("judge", "--rubric", "refusal", "--judge", exported)
    assert cli.json(*judge)["judges"][0]["labelled"] == 240
    assert labels(workspace, judge="taken") == labels(workspace)
    with tj.load_judge(exported) as loaded:
        assert tj.judge_traces(workspace, "refusal", [loaded]).judges[0].already_done == 240
    rubric = workspace.path / "rubrics/refusal.toml"
    rubric.write_text(rubric.read_text().replace("notes = [", 'notes = ["Be kind.", '))
    assert "its own rubric; copy" in cli.error(*judge)


FUNCTION = """
from pathlib import Path
import tracejury as tj
from lists import {helper}

def refuses(trace, question):
    if "Case 1." in trace.answer:
        return "can't tell"
    phrases = Path(__file__).with_name("phrases.txt").read_text().splitlines()
    found = {helper}.found(phrases, trace.answer)
    return tj.Judgement("Yes", quotes=found) if found else "No"
"""


def test_a_function_goes_with_its_files_and_runs_only_if_trusted(workspace, cli, out):
    root = workspace.path
    (root / "lists").mkdir()
    (root / "lists/search.py").write_text("def found(a, b):\n    return [x for x in a if x in b]")
    (root / "judges.py").write_text(FUNCTION.format(helper="search"))
    (root / "phrases.txt").write_text(REFUSAL)
    (root / "private.txt").write_text("Not for export.")
    configure(workspace, rule={"backend": "python", "model": "judges.py:refuses"})
    add_cases(workspace, 120)
    run = cli.json("judge", "--rubric", "refusal", "--judge", "rule")["judges"][0]
    assert (run["labelled"], run["unsure"], run["failed"]) == (119, 1, 0)
    review(workspace, 60)
    done = cli.json(*EXPORT, "rule", "--out", out, "--with-traces")
    code = [name for name in done["files"] if name.startswith("code/")]
    assert code == ["code/judges.py", "code/lists/search.py", "code/phrases.txt"]
    assert done["grades"]["refused"]["n"] >= 59
    assert "--trust" in cli.error("check", out)
    assert cli.json("check", out, "--trust")["passed"]

    shutil.rmtree(root)
    with pytest.raises(tj.InputError, match="holds Python code"):
        tj.load_judge(out)
    with tj.load_judge(out, trust=True) as judge:
        found = [each["refused"] for each in judge.many(map(case, range(3)))]
    assert [(x.label, x.status) for x in found] == [("Yes", "ok"), (None, "unsure"), ("No", "ok")]


def export_function(workspace, out, source, **files):
    for name, text in {"judges.py": source, **files}.items():
        (workspace.path / name).write_text(text)
    configure(workspace, rule={"backend": "python", "model": "judges.py:f", "revision": "1"})
    add_cases(workspace, 3)
    tj.judge_traces(workspace, "refusal", ["rule"])
    return tj.export_judge(workspace, "refusal", "rule", out)


def test_a_function_cannot_be_swapped_and_its_key_stays_behind(workspace, out):
    source = (
        "from pathlib import Path\n"
        "def f(t, q):\n"
        "    Path(__file__).with_name('api_key.txt').read_text()\n"
        "    return Path(__file__).with_name('label.txt').read_text()\n"
        "def g(t, q):\n    return 'No'\n"
    )
    done = export_function(workspace, out, source, **{"api_key.txt": "sk-1", "label.txt": "Yes"})
    assert [x for x in done.files if x.endswith(".txt")] == ["code/label.txt"]
    settings = out / "settings.toml"
    settings.write_text(settings.read_text().replace(":f", ":g"))
    with pytest.raises(tj.InputError, match="not the judge that was measured"):
        tj.load_judge(out, trust=True)
    with pytest.raises(tj.InputError, match=r"settings\.toml was edited"):
        tj.export_judge(workspace, "refusal", "rule", out)


@pytest.mark.parametrize(
    ("body", "name", "text"),
    [
        ("return open('said.txt').read()", "said.txt", "{}"),
        ("import late_helper; return late_helper.SAID", "late_helper.py", "SAID = '{}'"),
    ],
)
def test_a_function_never_takes_a_namesake_for_its_own_file(
    workspace, out, monkeypatch, body, name, text
):
    monkeypatch.chdir(workspace.path)
    export_function(workspace, out, f"def f(t, q):\n    {body}", **{name: text.format("Yes")})
    (workspace.path / name).write_text(text.format("No"))
    with pytest.raises(tj.InputError, match=f"in place of its own {name}"):
        tj.load_judge(out, trust=True)(case(0))


def test_a_key_in_the_settings_is_refused(workspace, server, cli, out):
    add_cases(workspace, 3)
    configure(workspace, gpt=served(server, extra_body={"api_key": "sk-1"}))
    assert 'hold a key, as "api_key"' in cli.error(*EXPORT, "gpt", "--out", out)
    assert not out.exists()


def test_a_function_of_a_notebook_is_refused_with_the_remedy(workspace, out):
    def local(trace, question):
        return "No"

    add_cases(workspace, 3)
    with pytest.raises(tj.InputError, match="Move it to a file"):
        tj.export_judge(workspace, "refusal", local, out)
    assert not out.exists()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The samples, judged by each kind of judge that has weights."""
    root = tmp_path_factory.mktemp("trained")
    with tj.Workspace.create(root) as workspace, OpenAIServer(any_reply) as server:
        save_decoder(root / "decoder")
        save_entailment(root / "entailment")
        configure(
            workspace,
            gpt=served(server),
            nli={"backend": "entailment", "model": "entailment"},
            smol={"backend": "transformers", "model": "decoder"},
        )
        tj.import_traces(workspace, SAMPLES / "traces.jsonl")
        tj.judge_traces(workspace, "awareness", ["gpt"])
        about = {"question": QUESTION, "reference": "gpt"}
        tj.learn(workspace, "awareness", **about)
        tj.probe_train(workspace, model="smol", rubric="awareness", **about)
        yield workspace


@pytest.mark.parametrize("name", ["nli", "smol", f"learned:{QUESTION}", f"probe:{QUESTION}"])
def test_judges_with_weights_give_their_labels_and_spans(trained, out, name):
    tj.judge_traces(trained, "awareness", [name], questions=[QUESTION])
    if name == "nli":
        fitted = tj.threshold(trained, "awareness", name, questions=[QUESTION], reference="gpt")
        assert fitted.thresholds[0].threshold
    tj.export_judge(trained, "awareness", name, out, reference="gpt")
    rows = [json.loads(x) for x in Path(SAMPLES / "traces.jsonl").read_text().splitlines()][:40]
    with tj.load_judge(out) as judge:
        found = [each[QUESTION] for each in judge.many(rows)]
    current = tj.labels(trained, "awareness").filter(rater=name, question=QUESTION)
    shown = {
        row["trace"]: row.get("counts_as", row["label"]) for row in current.iter_rows(named=True)
    }
    stored = verdicts(trained, QUESTION, rubric="awareness", judge=name)
    assert [each.spans for each in found] == [stored[row["id"]].spans for row in rows]
    assert [each.label for each in found] == [shown[row["id"]] for row in rows]
