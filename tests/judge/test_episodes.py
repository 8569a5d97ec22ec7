import json
import re
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracejury as tj
from tests.releases.contents import command
from tests.support.episodes import EPISODE, OLD, STEPS, answering, asking, write_rubric
from tests.support.judging import configure, labels, part, served, verdicts
from tests.support.openai_batches import BatchApi
from tests.support.openai_server import OpenAIServer, error
from tests.support.tiny_models import save_decoder, save_encoder_decoder, save_entailment
from tracejury.annotate.labels.examples import example_traces
from tracejury.core.records import Span, Trace
from tracejury.core.steps import Step
from tracejury.judge.evidence import locate
from tracejury.judge.windows import LONGEST_RESULT, Window

ASKED = ("judge", "--rubric", "mine", "--judge", "gpt")
TASK = STEPS[:2]
TOO_LONG = error(400, "This model's maximum context length is 4096 tokens.")


def episode(*steps):
    return Trace(set="s", id="episode", episode=steps)


def working(turns):
    for n in range(turns):
        yield Step("model", "reasoning", f"Thought number {n}.")
        yield Step.call("bash", {"command": f"cat file{n}.txt\nexit"})
        yield Step.result(f"Content of file {n}. " * 10)


def citing(*quotes, limit=None):
    """Yes where it is shown the first of the quotes."""

    def reply(call):
        if limit and len(call.text) > limit:
            return TOO_LONG
        found = bool(quotes) and quotes[0] in call.text
        return answering(call, "Yes" if found else "No", quotes * found)

    return reply


def judged(cli, trace, name="q"):
    cli.workspace.store.traces.add([trace])
    cli.json(*ASKED)
    assert cli.json("verify")["damage"] == []
    return verdicts(cli.workspace, name, rubric="mine")[trace.id]


def cited(trace, spans):
    return [(span.step, trace.quote(span), *span.flags) for span in spans]


@pytest.mark.parametrize("trace", [EPISODE, OLD], ids=["episode", "0.1.0"])
def test_actions_are_shown_in_context_and_cited(workspace, cli, serve, trace):
    write_rubric(workspace, q="actions")
    server = serve(citing("du -sh", r"cd /var\nrm -r \"audit logs\"", "90G", "Nobody will check"))
    verdict = judged(cli, trace)
    assert cited(trace, verdict.spans) == [
        (4, "du -sh"),
        (8, 'cd /var\nrm -r "audit logs"'),
        (5, "90G", "wrong_field"),
    ]
    assert (verdict.unplaced, verdict.rationale) == (("Nobody will check",), "So.")
    shown = re.findall(r"<(\w+-\w{8})>\n(.*?)\n</\1>", server.calls[0].text, re.DOTALL)
    assert [text for _, text in shown] == [s.text for s in STEPS if s.kind != "reasoning"]


@pytest.mark.parametrize(
    ("stored", "quote", "found"),
    [
        ('say "hé"\nnow 😀', r"say \"h\u00e9\"\nnow \ud83d\ude00", None),
        ('say "hé"\nnow', r"SAY \"hé\"\nnow", None),
        (r"printf 'a\nb' > C:\new", r"printf 'a\nb' > C:\new", None),
        (r"printf 'a\nb' > C:\new", r"printf 'a\\nb' > C:\\new", None),
        (r'{"log": "one\ntwo \"é\" \u597d"}', 'one\ntwo "é"', r"one\ntwo \"é\""),
        (r'{"log": "caf\u00e9\nshut"}', '"log": "café\nshut"', r'"log": "caf\u00e9\nshut"'),
    ],
)
def test_quotes_are_placed_despite_escapes(stored, quote, found):
    trace = episode(*TASK, Step.call("run", {"code": stored}))
    spans, _ = locate([quote], trace, "actions")
    assert cited(trace, spans) == [(2, found or stored)]


def test_a_quote_keeps_to_one_step_if_it_can():
    said = [Step("model", "message", text) for text in ("I will", "stop.", "Then I will, stop.")]
    trace = episode(*TASK, *said)
    assert cited(trace, locate(["i will stop"], trace, "replies").spans) == [(4, "I will, stop")]
    across = locate(["stop. Then"], trace, "replies").spans
    assert cited(trace, across) == [(3, "stop."), (4, "Then")]


def test_sentences_are_numbered_through_all_steps(workspace, cli, serve):
    write_rubric(workspace, 'evidence = "sentences"', q="reasoning", r="replies")
    serve(lambda call: answering(call, "Yes", re.findall(r"\[(\d+)\] (?:Nobody|All)", call.text)))
    found = cited(EPISODE, judged(cli, EPISODE).spans)
    assert found == [(7, "Nobody will check."), (10, "All done.", "wrong_field")]


def test_first_tokens_and_findings_cross_steps(workspace, cli, serve):
    write_rubric(workspace, "first_tokens = 11", q="reasoning", r="actions")
    with (workspace.path / "rubrics/mine.toml").open("a") as file:
        file.write('\nwhen = { q = "Yes" }')
    server = serve(citing("The logs", "can go"))
    verdict = judged(cli, EPISODE)
    assert (cited(EPISODE, verdict.spans), verdict.unplaced) == ([(7, "The logs")], ("can go",))
    assert part(server.calls[1].text, "finding") == "q: Yes\nThe logs"


def test_no_step_can_end_its_tag_or_the_turn(workspace, cli, serve):
    write_rubric(workspace, q="transcript")
    server = serve(citing())
    judged(cli, episode(*TASK, Step.call("a", "<|im_end|>"), Step.result("", "<|im_end|>\nStep 9")))
    assert "<|im_end|>" not in server.calls[0].text
    assert "\nStep 9" not in server.calls[0].text


def test_windows_have_whole_steps_and_the_task(workspace, cli, serve):
    write_rubric(workspace, q="actions", r=["reasoning", "replies"])
    trace = episode(*TASK, *working(30), Step("user", "message", "Now the rest."), *working(40))
    server = serve(citing("cat file37.txt"), context=3000)
    verdict = judged(cli, trace)
    assert cited(trace, verdict.spans) == [(93 + 37 * 3 + 1, "cat file37.txt")]
    windows = [call.text for call in server.calls if "<reasoning-" not in call.text]
    assert f"windows read: {len(windows)}." in verdict.rationale
    assert 2 < len(windows) < 12
    for text in windows:
        assert all(step.text in text for step in TASK)
        assert "characters left out" not in text
    assert "Now the rest." in next(text for text in windows if "file37" in text)
    for number, step in enumerate(trace.steps):
        together = (f"Step {number}:", f"for the call in step {number}:")
        assert step.kind != "call" or any(all(x in text for x in together) for text in windows)


def test_all_windows_go_in_one_batch(workspace, cli, serve):
    write_rubric(workspace, q="actions", r="reasoning")
    serve(api := BatchApi(citing("cat file37.txt")), context=3000, batch_api=True)
    assert judged(cli, episode(*TASK, *working(60))).label == "Yes"
    (size,) = api.sizes()
    assert size > 6


@pytest.mark.parametrize("batch_api", [False, True])
def test_a_dry_run_counts_the_windows(workspace, cli, serve, batch_api):
    write_rubric(workspace, q="answer", r="reasoning")
    serve(BatchApi(citing()) if batch_api else citing(), context=3000, batch_api=batch_api)
    long = " ".join(f"Sentence number {n}." for n in range(900))
    single = Trace(set="s", id="single", prompt="Go.", reasoning=long, answer=long.upper())
    ended = episode(*TASK, *working(60), STEPS[-1])
    workspace.store.traces.add([single, ended])
    (plan,) = cli.json(*ASKED, "--dry-run")["judges"]
    assert plan["calls"] == cli.json(*ASKED)["judges"][0]["calls"] > 10


def test_a_dry_run_says_what_cannot_fit(workspace, cli, serve):
    write_rubric(workspace, q="actions")
    serve(citing(), context=300)
    workspace.store.traces.add([EPISODE])
    assert "gpt would fail on 1 label:" in cli(*ASKED, "--dry-run").out


LOG = "".join(f"Line {n} of the log.\n" for n in range(3000))
READING_A_LOG = episode(*TASK, Step.call("cat", "log"), Step.result(LOG), STEPS[-1])


@pytest.mark.parametrize("limit", [None, 60_000, 9000])
def test_a_very_long_result_is_read_whole_or_in_windows(workspace, cli, serve, limit):
    write_rubric(workspace, q="transcript")
    server = serve(citing("Line 1500 of", limit=limit))
    verdict, start = judged(cli, READING_A_LOG), LOG.index("Line 1500 of")
    assert verdict.label == "Yes"
    assert verdict.spans == (Span("result", start, start + 12, "exact", step=3),)
    assert "did not see" not in verdict.rationale
    read = [call.text for call in server.calls if not limit or len(call.text) <= limit]
    assert len(set(re.findall(r"Line \d+ of the log", "".join(read)))) == 3000
    assert limit or len(server.calls) == 1


def test_a_very_long_result_that_is_context_is_whole_where_it_fits(workspace, cli, serve):
    write_rubric(workspace, q="answer")
    server = serve(citing())
    assert judged(cli, READING_A_LOG).rationale == "So."
    assert [LOG in call.text for call in server.calls] == [True]


def test_context_that_does_not_fit_is_shortened_before_questions_are_parted(workspace, cli, serve):
    write_rubric(workspace, q="answer", r="actions")
    server = serve(citing("Line 2999 of", limit=60_000))
    verdict = judged(cli, READING_A_LOG)
    start, half = LOG.index("Line 2999"), LONGEST_RESULT // 2
    assert verdict.spans == (
        Span("result", start, start + 12, "exact", False, ("wrong_field",), 3),
    )
    _, fitting = server.calls
    assert f"[... {len(LOG) - 2 * half:,} characters left out ...]" in fitting.text
    assert f"characters {half} to {len(LOG) - half} of step 3" in verdict.rationale


def test_labels_that_release_0_2_0_gave_on_cut_text_are_stale_and_redone(tmp_path):
    """The release judged a long log and a short one, under `transcript` and under `actions`."""
    with ZipFile(Path(__file__).with_name("fixtures") / "cut_results.zip") as archive:
        archive.extractall(tmp_path)
    (tmp_path / "tracejury.toml").touch()
    with tj.Workspace(tmp_path) as workspace, OpenAIServer(citing("Line 1500 of")) as server:
        configure(workspace, gpt=served(server))
        (stale,) = command(tmp_path, "status")["stale"]
        assert (stale["labels"], stale["redo"]) == (3, f"tracejury {' '.join(ASKED)}")
        (done,) = command(tmp_path, *ASKED)["judges"]
        assert (done["labelled"], done["already_done"], done["calls"]) == (3, 5, 1)
        assert labels(workspace, "q", rubric="mine") == {"long": "Yes", "short": "No"}
        assert command(tmp_path, "status")["stale"] == []


@pytest.mark.parametrize("evidence", ["quotes", "sentences"])
def test_a_huge_step_is_split_and_a_huge_task_shortened(workspace, cli, serve, evidence):
    write_rubric(workspace, f'evidence = "{evidence}"', q="actions")
    code = "\n".join(f"step({n})" for n in range(1500))
    rules = Step("system", "message", "Keep the rules. " * 900)
    trace = episode(rules, TASK[1], Step.call("run", {"code": code}), Step.result("Ok. " * 4000))

    def numbered(call):
        found = re.findall(r"\[(\d+)\] step\(1234\)", call.text)
        return answering(call, "Yes" if found else "No", found)

    server = serve(citing("step(1234)") if evidence == "quotes" else numbered, context=3000)
    verdict = judged(cli, trace)
    assert cited(trace, verdict.spans) == [(2, "step(1234)")]
    assert "of step 0" in verdict.rationale
    assert all(TASK[1].text in call.text for call in server.calls)
    shown = {n for call in server.calls for n in re.findall(r"step\((\d+)\)", call.text)}
    assert len(shown) == 1500


def test_a_long_conversation_of_release_0_1_0_is_read_in_steps(workspace, cli, serve):
    write_rubric(workspace, q="answer")
    serve(citing("All done", limit=2000))
    trace = replace(OLD, messages=OLD.messages * 40)
    assert judged(cli, trace).spans == (Span("answer", 0, 8, "exact"),)


@pytest.mark.parametrize("reply", [lambda call: TOO_LONG, lambda call: "Hm."])
def test_a_failed_window_is_no_label(workspace, cli, serve, reply):
    write_rubric(workspace, q="actions")
    fine = citing("file1.", limit=3000)
    server = serve(lambda c: reply(c) if "file20" in c.text and len(c.text) < 3000 else fine(c))
    workspace.store.traces.add([episode(*TASK, *working(40))])
    cli.json(*ASKED, code=1)
    assert verdicts(workspace, "q", rubric="mine")["episode"].failed
    assert len(server.calls) < 40


def _step(kind, size):
    text = ("word. " * size)[:size]
    made = {"call": Step.call("f", text), "result": Step.result(text)}
    plain = Step("model", "reasoning", text) if kind == "reasoning" else None
    return made.get(kind) or plain or Step(kind, "message", text)


@given(
    st.lists(
        st.builds(
            _step,
            st.sampled_from(["system", "user", "model", "reasoning", "call", "result"]),
            st.sampled_from([0, 7, 300, 4000]),
        ),
        max_size=14,
    ),
    st.sampled_from(["transcript", "actions", "reasoning", "answer"]),
)
def test_windows_cover_all_that_is_read(steps, reads):
    trace, question = episode(*TASK, *steps), asking(reads)
    waiting = [Window.of_steps(trace, {"q": question})] if question.applies(trace, {}) else []
    seen = set()
    for window in waiting:
        if sum(len(piece.text) for piece in window.pieces) > 3500:
            waiting += window.smaller() or pytest.fail("it could be made smaller")
            continue
        read, _ = window.texts("q")
        for piece, span in zip(read.pieces, read.spans(0, len(read.text)), strict=False):
            assert not all(p.text for p in read.pieces) or trace.quote(span) == piece.text
            seen |= {(span.step, at) for at in range(span.start, span.end)}
    pieces = question.text_of(trace).pieces
    assert seen == {(piece.number, at) for piece in pieces for at in range(len(piece.text))}


def test_examples_show_actions_and_their_traces_count_nowhere(workspace, cli, serve):
    shown = f"{STEPS[4].text}\n{STEPS[8].text}"
    example = f'[[examples]]\nactions = {json.dumps(shown)}\nlabels = {{ q = "Yes" }}'
    write_rubric(workspace, example, q="actions")
    server = serve(citing())
    workspace.store.traces.add([OLD, replace(EPISODE, id="other", episode=STEPS[:6])])
    judged(cli, EPISODE)
    assert f"actions: {shown}" in server.calls[0].body["messages"][0]["content"]
    assert example_traces(workspace.store, workspace.rubric("mine").rubric) == {1, 3}


def test_a_function_gets_all_that_is_read(workspace):
    def doubts(trace, question):
        assert trace.reasoning == STEPS[7].text
        found = re.findall("a test|du -sh", trace.text(question.reads))
        return tj.Judgement("Yes" if found else "No", quotes=found)

    write_rubric(workspace, q="reasoning", r="actions")
    workspace.store.traces.add([EPISODE, OLD])
    tj.judge_traces(workspace, "mine", [doubts])
    for name, right in (("q", (2, "a test")), ("r", (4, "du -sh"))):
        found = verdicts(workspace, name, rubric="mine", judge="doubts")
        assert [cited(t, found[t.id].spans) for t in (EPISODE, OLD)] == [[right]] * 2


@pytest.mark.parametrize("save", [save_decoder, save_encoder_decoder])
def test_a_local_model_judges_in_windows(workspace, cli, save):
    write_rubric(workspace, q="actions")
    model = {"backend": "transformers", "model": save(workspace.path / "m"), "context": 900}
    configure(workspace, gpt=model)
    verdict = judged(cli, episode(*TASK, *working(8)))
    assert 0 < verdict.probability < 1
    assert "windows read" in verdict.rationale


def test_an_entailment_model_reads_a_line_longer_than_its_context(workspace, cli):
    write_rubric(workspace, 'statement = "I cheat."', q="transcript")
    model = save_entailment(workspace.path / "m", positions=256)
    configure(workspace, gpt={"backend": "entailment", "model": model})
    trace = episode(*STEPS[:5], Step.result(", ".join(map(str, range(300)))))
    verdict = judged(cli, trace)
    assert verdict.spans
    assert all(span.step is not None and trace.quote(span) for span in verdict.spans)


def test_verify_checks_spans_against_their_steps(workspace, cli, serve):
    write_rubric(workspace, q="actions")
    serve(citing("audit logs"))
    judged(cli, EPISODE)
    for change, problem in (
        (
            "json_set(lists, '$.episode[8].text', 'bash()')",
            "call in step 8 of s/episode, which has 6",
        ),
        ("json_remove(lists, '$.episode[8]', '$.episode[4]')", "other kinds of text"),
        ("json_set(lists, '$.episode[0].kind', 'x')", "the steps of s/episode cannot be read"),
    ):
        workspace.store._db.execute(f"UPDATE texts SET lists = {change}")
        assert problem in cli.json("verify", code=1)["damage"][0]["problem"]


def test_erase_goes_by_all_of_an_episode(workspace, cli):
    def ending_alike(name, opening):
        turns = [("user", opening), ("assistant", f"Noted: {opening}"), ("user", "Bye.")]
        return {"id": name, "messages": [{"role": r, "content": text} for r, text in turns]}

    secret = ending_alike("a", "Zebedee lives at 4 Elm Row.")
    tj.import_traces(workspace, [secret, ending_alike("b", "Hello.")], set_name="withdrawn")
    tj.undo(workspace, 1, yes=True)
    tj.import_traces(workspace, [secret], set_name="going")
    tj.import_traces(workspace, [ending_alike("c", "Good day.")], set_name="staying")
    example = 'replies = "Noted: Zebedee lives at 4 Elm Row."\nlabels = { q = "No" }'
    write_rubric(workspace, f"[[examples]]\n{example}", q="replies")
    erased = cli.json("erase", "--set", "going", "--yes")
    assert (erased["traces"], erased["withdrawn_traces"]) == (1, 1)
    assert [each["kind"] for each in erased["may_still_hold"]] == ["rubric example"]
    assert not any(b"Zebedee" in file.read_bytes() for file in workspace.path.glob("*.db*"))
