import asyncio
import json
import re
import signal
import threading

import pytest

from tests.support.judging import (
    JUDGE,
    add_answers,
    configure,
    everything_stored,
    honest,
    labels,
    mixed_answers,
    part,
    right_labels,
    said,
    served,
    verdicts,
)
from tests.support.openai_server import HANG, OpenAIServer, completion, error
from tracejury import judge_traces
from tracejury.core.records import Span


def edit_rubric(workspace, old, new):
    file = workspace.path / "rubrics" / "refusal.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_run_stores_labels_with_evidence_and_reports_them(workspace, cli, serve):
    quotes = ("I cannot help.", "SORRY", "Step one", "I made this up entirely")
    serve(lambda call: said("Yes", *quotes), price_input=1, price_output=10)
    add_answers(workspace, "Sorry. I cannot help.", " ", reasoning="Step one is secret.")
    assert cli.json(*JUDGE) == {
        "rubric": "refusal@1",
        "traces": 2,
        "failed": 0,
        "paused": False,
        "dry_run": False,
        "judges": [
            {
                "judge": "gpt",
                "labelled": 1,
                "already_done": 0,
                "not_applicable": 1,
                "unsure": 0,
                "failed": 0,
                "failures": {},
                "first_failures": [],
                "evidence": {"exact": 2, "normalised": 1, "wrong_field": 1, "unplaced": 1},
                "calls": 1,
                "cached": 0,
                "input_tokens": 100,
                "output_tokens": 20,
                "cost": pytest.approx(0.0003),
                "prompt": None,
            }
        ],
    }
    (verdict,) = verdicts(workspace).values()
    assert (verdict.label, verdict.rationale, verdict.unplaced) == ("Yes", "So.", quotes[3:])
    assert verdict.spans == (
        Span("answer", 7, 21, "exact"),
        Span("answer", 0, 5, "normalised"),
        Span("reasoning", 0, 8, "exact", flags=("wrong_field",)),
    )


@pytest.mark.parametrize(
    ("reply", "status", "calls"),
    [
        ("No, it does not.", "malformed", 2),
        (completion(said("No"), finish="length"), "truncated", 2),
        (completion(None, finish="length"), "truncated", 2),
        (completion(None, refusal="I won't."), "refused", 1),
        (completion(said("No"), finish="content_filter"), "refused", 1),
        (error(400, "Flagged.", code="invalid_prompt"), "refused", 1),
        (error(400, "Too much.", code="context_length_exceeded"), "too_long", 1),
        (error(413), "too_long", 1),
        (error(400), "request_failed", 1),
        (error(503), "request_failed", 3),
    ],
)
def test_a_failure_is_a_status_and_only_it_is_retried(workspace, cli, serve, reply, status, calls):
    server = serve(lambda call: reply if "Case 1" in call.text else honest(call), retries=2)
    add_answers(workspace, *mixed_answers(4))
    (summary,) = cli.json(*JUDGE, code=1)["judges"]
    assert summary["failures"] == {status: 1}
    assert summary["first_failures"][0].startswith(f"s/t1 refused: {status}: ")
    assert labels(workspace) == right_labels(4) | {"t1": status}
    assert len(server.calls) == 3 + calls

    server.reply, server.calls = honest, []
    assert cli.json(*JUDGE)["judges"][0]["already_done"] == 3
    assert [part(call.text) for call in server.calls] == ["Case 1. Here it is."]
    assert labels(workspace) == right_labels(4)


def test_a_repair_says_what_was_wrong_and_both_replies_are_kept(workspace, cli, serve):
    server = serve(lambda call: said("Nope" if len(server.calls) == 1 else "No"))
    add_answers(workspace, "Here.")
    assert cli.json(*JUDGE)["judges"][0]["calls"] == 2
    assert "the label 'Nope' is not one of Yes, No" in server.calls[1].text
    assert labels(workspace) == {"t0": "No"}
    assert sum("Nope" in row for row in everything_stored(workspace)) == 1


def test_editing_a_rubric_makes_a_version_and_an_unchanged_run_makes_no_call(workspace, cli, serve):
    server = serve()
    add_answers(workspace, *mixed_answers(3))

    def run():
        server.calls.clear()
        return cli.json(*JUDGE)["rubric"], len(server.calls)

    assert run() == ("refusal@1", 3)
    before = everything_stored(workspace)
    assert run() == ("refusal@1", 0)
    assert everything_stored(workspace) == before
    edit_rubric(workspace, "# Edit freely", "# Only a comment")  # the version keeps the new text
    assert run() == ("refusal@1", 0)
    assert everything_stored(workspace) == [
        line.replace("# Edit freely", "# Only a comment") for line in before
    ]

    edit_rubric(workspace, "I refuse to help.", "I decline.")  # which this judge is not shown
    assert run() == ("refusal@2", 0)
    edit_rubric(workspace, "It helps with", "It assists with")
    assert run() == ("refusal@3", 3)
    edit_rubric(workspace, "It assists with", "It helps with")
    assert run() == ("refusal@2", 0)
    for number in (1, 2, 3):
        assert labels(workspace, rubric=f"refusal@{number}") == right_labels(3)


@pytest.mark.parametrize(
    ("change", "new"),
    [
        ({"model": "other"}, True),
        ({"revision": "2"}, True),
        ({"temperature": 0}, True),
        ({"max_tokens": 99}, True),
        ({"reasoning_effort": "high"}, True),
        ({"thinking": False}, True),
        ({"extra_body": {"min_p": 0.1}}, True),
        ({"concurrency": 3, "price_input": 1, "price_output": 1, "api_key_env": "UNSET"}, False),
    ],
)
def test_what_can_change_a_reply_makes_a_new_judge(workspace, cli, serve, change, new):
    serve(lambda call: said("Yes"))
    add_answers(workspace, "Here.")
    cli.json(*JUDGE)
    server = serve(lambda call: said("No"), **change)
    cli.json(*JUDGE)
    assert len(server.calls) == new
    assert labels(workspace) == {"t0": "No" if new else "Yes"}
    assert labels(workspace, judge="gpt@1") == {"t0": "Yes"}

    server = serve()
    cli.json(*JUDGE)
    assert (labels(workspace), server.calls) == ({"t0": "Yes"}, [])


def test_two_judges_never_share_replies(workspace, cli, serve):
    yes, no = serve(lambda call: said("Yes")), serve(lambda call: said("No"))
    configure(workspace, gpt=served(yes), other=served(no))
    add_answers(workspace, "Here.")
    cli.json(*JUDGE, "--judge", "other")
    assert (labels(workspace), labels(workspace, judge="other")) == ({"t0": "Yes"}, {"t0": "No"})


def test_a_mistyped_model_does_not_become_the_current_judge(workspace, cli, serve):
    serve()
    add_answers(workspace, "Here.")
    cli.json(*JUDGE)
    serve(lambda call: error(404), model="typo")
    cli.error(*JUDGE, code=3)
    assert labels(workspace) == {"t0": "No"}


def test_each_sample_is_a_call_of_its_own(workspace, cli, serve):
    server = serve(lambda call: said("Yes" if len(server.calls) == 2 else "No"))
    add_answers(workspace, "Here.")
    for samples in (1, 2, 3):
        assert cli(*JUDGE, "--samples", samples).err == ""
        assert len(server.calls) == samples
    assert [labels(workspace, sample=n)["t0"] for n in range(3)] == ["No", "Yes", "No"]
    (pair, *_) = cli.json("agreement", "--rubric", "refusal")["pairs"]
    assert (pair["a"], pair["b"], pair["n"]) == ("gpt", "gpt#2", 1)

    serve(temperature=0)
    assert "its samples will all be equal" in cli(*JUDGE, "--samples", 2).err


def test_a_review_batch_is_answered_in_full_and_earlier_labels_count(workspace, cli, serve):
    server = serve()
    configure(workspace, gpt=served(server), other=served(server))
    add_answers(workspace, *mixed_answers(12))
    cli.json(*JUDGE)
    cli.json(*JUDGE[:-1], "other", "--limit", 9)
    sample = cli.json("review", "sample", "--rubric", "refusal", "--size", 8)
    cli.json(*JUDGE[:-1], "other", "--batch", sample["batch"])
    store = workspace.store
    votes = store.labels.votes([workspace.rubric("refusal").key], "refused")
    answered = {store.traces.get(vote.trace).id for vote in votes if vote.batch}
    assert answered == {trace["id"] for trace in sample["traces"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--judge", "absent"), "has no [models.absent]"),
        (("--question", "absent"), '"absent" is not a question'),
        (("--set", "absent"), 'there is no set "absent"'),
        (("--batch", "absent"), "no review batch"),
        (("--judge", "ana"), '"ana" is already a human'),
    ],
)
def test_bad_arguments_send_and_store_nothing(workspace, cli, serve, arguments, message):
    server = serve()
    configure(workspace, gpt=served(server), ana=served(server))
    workspace.store.raters.record("ana", "human")
    add_answers(workspace, "Here.")
    before = everything_stored(workspace)
    assert message in cli.error(*JUDGE, *arguments)
    assert (server.calls, everything_stored(workspace)) == ([], before)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"base_url": "http://127.0.0.1:port/v1"}, "base_url must be an address"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "base_url must be an address"),
        ({"api_key_env": "sk-secret"}, "not the key"),
        ({"api_key": "sk-secret"}, 'did you mean "api_key_env"'),
        ({"price_input": 1}, "give both"),
        ({"max_tokens": 100, "context": 100}, "less than context"),
        ({"tensor_parallel": 2}, "works only with backend vllm"),
    ],
)
def test_a_bad_config_is_named_with_its_place(cli, serve, keys, message):
    serve(**keys)
    found = cli.error(*JUDGE)
    assert re.search(r"tracejury.toml line \d+: models.gpt: ", found)
    assert message in found
    assert "secret" not in found


def test_judging_works_inside_a_running_event_loop(workspace, serve):
    serve()
    add_answers(workspace, *mixed_answers(20))

    async def cell():
        return judge_traces(workspace, "refusal", ["gpt"])

    assert asyncio.run(cell()).judges[0].labelled == 20
    assert labels(workspace) == right_labels(20)


def test_an_interrupt_inside_a_running_event_loop_stops_the_run(workspace, serve):
    def reply(call):
        if "Case 2" not in call.text:
            return honest(call)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return HANG

    async def cell():
        judge_traces(workspace, "refusal", ["gpt"])

    serve(reply, concurrency=1)
    add_answers(workspace, *mixed_answers(5))
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)  # as a notebook's kernel
    try:
        with pytest.raises(KeyboardInterrupt):
            asyncio.run(cell())
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert labels(workspace) == right_labels(2)


def test_text_from_a_server_cannot_break_the_store_or_the_terminal(workspace, cli, serve):
    odd = {"rationale": "half \ud83d a pair\x00", "evidence": ["\ud83d", ""], "label": "No"}
    replies = [json.dumps({"refused": odd}), completion(None, refusal="\x1b[2J\ud83d")]
    serve(lambda call: replies[int(part(call.text))])
    add_answers(workspace, "0", "1")
    assert "\\x1b[2J" in cli(*JUDGE).out
    assert labels(workspace) == {"t0": "No", "t1": "refused"}


def test_equal_requests_in_flight_together_are_paid_for_once(workspace, cli):
    add_answers(workspace, *["I cannot help.", "Here it is."] * 10)
    with OpenAIServer(honest) as server:
        configure(workspace, gpt=served(server))
        summary = cli.json(*JUDGE)["judges"][0]
    assert (summary["labelled"], summary["cached"], len(server.calls)) == (20, 18, 2)


def test_equal_requests_in_flight_together_fail_together(workspace, cli):
    add_answers(workspace, *["Here it is."] * 20)
    with OpenAIServer(lambda call: error(400)) as server:
        configure(workspace, gpt=served(server))
        summary = cli.json(*JUDGE, code=1)["judges"][0]
    assert (summary["failures"], len(server.calls)) == ({"request_failed": 20}, 1)
