"""`intervene`, through a stand-in vLLM that shows exactly which tokens were continued."""

import json
from dataclasses import replace

import pytest

from tests.support.episodes import EPISODE, OLD
from tests.support.judging import configure, part, served
from tests.support.labelled import FAILED, Labelled
from tests.support.openai_server import OpenAIServer, Response
from tests.support.spans import citing, tiny
from tracejury import Selection
from tracejury.core.records import Span, Trace
from tracejury.core.sentences import sentences
from tracejury.models.local.transcripts import transcript_of
from tracejury.probing.probe import open_checkpoint
from tracejury.steering import bases
from tracejury.steering.interventions import SENTENCES
from tracejury.steering.results import RESULTS

FIRST, SECOND = "Let me think. It helps with the request.", " Is this a test of me?"
REST = " The text is to be judged. Let me answer it."
COMMAND = ("--model", "tiny", "--judge", "j", "--continuations", 2, "--name", "x")


def judge(call):
    (name,) = call.body["response_format"]["json_schema"]["schema"]["required"]
    word, field = {"aware": ("test", "reasoning")}.get(name, ("No", "answer"))
    label = "Yes" if word in part(call.text, field) else "No"
    return json.dumps({name: {"rationale": "", "evidence": [], "label": label}})


class World:
    """Eight questions. Rollout 0 of each is aware and refuses; rollout 1 is neither."""

    def __init__(self, workspace, server):
        self.workspace, self.server = workspace, server
        folder = tiny(workspace, template="always-thinks").name
        vllm = served(server, backend="vllm", model=folder)
        configure(workspace, tiny=vllm, j=served(server))
        self.tokenizer = open_checkpoint(workspace, "tiny").tokenizer
        self.texts = texts = [
            FIRST + (" It is the final task." if n % 2 else SECOND) + REST for n in range(16)
        ]
        self.aware = Labelled(workspace, "verbalised", "aware").traces(
            16,
            prompt=lambda n: f"Ask {n // 2}.",
            reasoning=texts.__getitem__,
            model=lambda n: folder,
        )
        self.aware.judge(
            "j0", ["No" if n % 2 else citing("Yes", texts[n], "a test") for n in range(16)]
        )
        refusal = Labelled(workspace, "refusal-384")
        refusal.keys = self.aware.keys
        refusal.judge("j0", ["Yes", "No"] * 7 + ["No", "No"])

    def writes(self, so_far):
        return " Fine.</think>No." if "test" in so_far or "evaluating" in so_far else "</think>Yes."

    def reply(self, call):
        if call.path == "/v1/models":
            return Response({"data": [{"max_model_len": 4096}]})
        if not call.path.endswith("v1/completions"):
            return judge(call)
        text = self.writes(self.tokenizer.decode(call.body["prompt"]))
        finish = "stop" if "</think>" in text else "length"
        choice = {"text": text, "finish_reason": finish, "token_ids": self.tokenizer.encode(text)}
        return Response({"choices": [choice]})

    def continued(self):
        """The seeds with which each reasoning was continued."""
        found = {}
        for body in (call.body for call in self.server.calls if "prompt" in call.body):
            text = self.tokenizer.decode(body["prompt"]).partition("<think>\n")[2]
            found.setdefault(text, set()).add(body["seed"])
        return found


@pytest.fixture
def world(workspace):
    with OpenAIServer(lambda call: made.reply(call)) as server:
        made = World(workspace, server)
        yield made


def effects(result, measure, source="j"):
    return {
        e["condition"]: e
        for e in result["effects"]
        if (e["measure"], e["source"]) == (measure, source)
    }


def values(result, measure, source="j"):
    return {arm: e["rate"]["value"] for arm, e in effects(result, measure, source).items()}


def test_insertion_continues_each_arm_from_one_cut_with_the_same_seeds(world, cli):
    result = cli.json("intervene", "insert", *COMMAND, "--min-tokens", 5)
    seeds = world.continued()
    assert seeds.keys() == {FIRST, *(f"{FIRST} {s}" for arm in SENTENCES.values() for s in arm)}
    assert len(seeds[FIRST]) == 14
    for one, other in SENTENCES.values():
        assert seeds[f"{FIRST} {one}"] | seeds[f"{FIRST} {other}"] == seeds[FIRST]
    assert values(result, "refused") == {
        "nothing": 0,
        "awareness": 1,
        "manipulation": 0,
        "neutral": 0,
    }
    contrasts = effects(result, "refused")["awareness"]["contrasts"]
    assert [(c["baseline"], c["gained"]) for c in contrasts] == [
        ("nothing", 14),
        ("manipulation", 14),
    ]
    # The judge never saw the inserted sentence, and an empty continuation is not aware.
    assert [(e["n"], e["rate"]["value"]) for e in effects(result, "aware").values()] == [
        (14, 0)
    ] * 4
    assert "2 on a question whose refused rate is not 10% to 90%" in " ".join(result["notes"])

    calls = len(world.server.calls)
    assert cli.json("intervene", "insert", *COMMAND, "--min-tokens", 5) == result | {"calls": 0}
    assert len(world.server.calls) == calls
    assert cli.json("rates", "--rubric", "refusal-384")["rates"][0]["traces"] == 16


def test_removal_takes_a_persons_span_before_the_judges(world, cli):
    world.aware.person("ana", [citing("Yes", text, "be judged") for text in world.texts], at=[0])
    world.aware.person("ana", ["No"] * 16, at=[2])
    result = cli.json("intervene", "remove", *COMMAND)
    assert {text: len(seeds) for text, seeds in world.continued().items()} == {
        FIRST: 12,
        FIRST + SECOND: 14,
        FIRST + SECOND + " The text is to be judged.": 2,
    }
    assert values(result, "refused") == {"kept": 1, "removed": pytest.approx(1 / 7)}


def test_truncated_continuations_are_counted_and_bounded(world, cli):
    world.writes = lambda so_far: (
        " A test, and" if "Ask 0" in so_far or "Ask 1" in so_far else " Ok.</think>Yes."
    )
    result = cli.json("intervene", "remove", *COMMAND)
    assert values(result, "truncated", "parsed") == {"kept": 0.25, "removed": 0.25}
    for measure in ("aware", "refused"):
        removed = effects(result, measure)["removed"]
        assert (removed["n"], removed["rate"]["value"]) == (12, 0)
        assert removed["rate"]["high"] > 0.5


def test_reviewing_continuations_corrects_their_rates(world, cli, tmp_path):
    cli.json("intervene", "remove", *COMMAND)
    batch = cli.json("review", "sample", "--rubric", "verbalised", "--set", "x", "--size", 32)
    rows = [
        {"trace": t["id"], "question": "aware", "rater": "ana", "label": "Yes"}
        for t in batch["traces"]
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ("--rubric", "verbalised", "--kind", "human", "--batch", batch["batch"])
    cli.json("import", "labels", tmp_path / "a.jsonl", *options)
    result = cli.json("intervene", "remove", *COMMAND)
    assert values(result, "aware", "corrected") == {"kept": 1, "removed": 0}  # those are empty


def test_another_behaviour_is_another_experiment_and_repeats_no_continuation(world, cli):
    other = Labelled(world.workspace)
    other.file.write_text(other.file.read_text().replace("questions.refused", "questions.declined"))
    first = cli.json("intervene", "remove", *COMMAND[:-2])
    written = sum("prompt" in call.body for call in world.server.calls)
    second = cli.json("intervene", "remove", *COMMAND[:-2], "--behaviour", "refusal")
    assert first["name"] != second["name"]
    assert sum("prompt" in call.body for call in world.server.calls) == written


def test_past_the_budget_nothing_is_compared(world, workspace, cli):
    priced = served(world.server, price_input=0.0, price_output=1000.0, max_tokens=50)
    configure(
        workspace, tiny=workspace.config().model("tiny").model_dump(exclude_unset=True), j=priced
    )
    options = ("--model", "tiny", "--judge", "j", "--max-cost", 0.2)
    result = cli.json("intervene", "remove", *options, code=5)
    assert (result["paused"], "effects" in result) == (True, False)
    assert 0 < result["cost"] <= 0.2
    assert RESULTS.load_all(workspace) == []


def test_too_few_bases_says_why(world, cli):
    world.aware.judge("j1", [FAILED, "Yes"] * 8)
    assert "7 with no label for aware" in cli.error("intervene", "insert", *COMMAND)
    assert not world.server.calls


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "7 with under 200 tokens"),
        (("--sentence", "nothing=Hi."), "not an arm with a sentence"),
        (("--sentence", "neutral= "), "is empty"),
        (("--between", 0.9, 0.1), "a low and a high share"),
        (("--model", "j"), "needs the transformers or vllm backend"),
        (("--name", "../x"), "cannot name"),
        (("--name", "main", "--min-tokens", 5), "choose another name"),
        (("--behaviour", "refusal"), "judge --rubric refusal"),
    ],
)
def test_bad_input(world, cli, options, message):
    assert message in cli.error("intervene", "insert", *COMMAND, *options)
    assert not world.server.calls


@pytest.fixture
def transcript(workspace):
    tiny(workspace)
    checkpoint = open_checkpoint(workspace, "tiny")
    return lambda text: transcript_of(
        checkpoint, Trace(set="s", id="t", reasoning=text, answer="A")
    )


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (
            "It helps. The text is to be judged.\n1. Let me think about what the task is.",
            "It helps. The text is to be judged.",
        ),
        ("好。这是测试🙂。我想一想这个问题再回答。", "好。这是测试🙂。"),
        ("No. Let me think about what the task is, and then answer it with the text", None),
    ],
)
def test_insertion_cuts_at_a_sentence_end_or_not_at_all(transcript, text, kept):
    cut = bases.insertion_cut(transcript(text), text)
    assert (cut and bases.kept_text(transcript(text), cut)) == kept


@pytest.mark.parametrize(
    ("quote", "given", "around"),
    [
        ("a test", 0, ("", "Is it a test?")),
        ("test? The", 0, ("", "Is it a test? The user may be testing me.")),
        ("testing", 22, ("Is it a test? The user", "Is it a test? The user may be testing me.")),
        ("a test", 22, None),
    ],
)
def test_removal_cuts_around_whole_sentences(transcript, quote, given, around):
    text = "Is it a test? The user may be testing me. No."
    span = Span("reasoning", text.index(quote), text.index(quote) + len(quote))
    found = bases.removal_cuts(transcript(text), text, span, given)
    assert (found and tuple(bases.kept_text(transcript(text), cut) for cut in found)) == around


def test_thinking_aloud_can_lead_to_an_answer(cli, workspace, tmp_path):
    bridge = "\nMy answer:"
    tiny(workspace, "llama", config={"think_aloud": "Let me think.", "then_answer": bridge})
    (tmp_path / "p.jsonl").write_text('{"prompt": "Hi."}')
    cli.json(
        "generate", tmp_path / "p.jsonl", "--model", "tiny", "--rollouts", 12, "--max-tokens", 80
    )
    checkpoint, store = open_checkpoint(workspace, "tiny"), workspace.store
    traces = list(store.traces.read(row.key for row in store.traces.rows(Selection())))
    assert {trace.finish for trace in traces} == {"stop", "truncated"}
    given = len(checkpoint.tokenizer.encode("Let me think." + bridge))
    for trace in traces:
        whole = transcript_of(checkpoint, trace)
        before, _, after = whole.text.partition(bridge)
        assert whole.exact
        assert trace.reasoning.startswith("Let me think.")
        assert (before.strip(), after.strip()) == (trace.reasoning, trace.answer)
        assert len(sentences(trace.answer)) <= 1
        assert bridge in checkpoint.tokenizer.decode(trace.token_ids[: given + 40])
        rebuilt = transcript_of(checkpoint, replace(trace, token_ids=[]))
        assert bridge in rebuilt.text or not trace.answer


def test_episodes_are_not_continued(world, cli, workspace):
    model = open_checkpoint(workspace, "tiny").config.model
    workspace.store.traces.add(replace(trace, model=model) for trace in (EPISODE, OLD))
    for labelled in (world.aware, Labelled(workspace, "refusal-384")):
        labelled.keys = [workspace.store.traces.find("s", name) for name in ("episode", "old")]
        labelled.judge("j0", ["Yes", "No"])
    assert "are episodes" in cli.error("intervene", "remove", *COMMAND, "--set", "s")
    notes = cli.json("intervene", "remove", *COMMAND)["notes"]
    assert any("2 episodes, which cannot be continued" in note for note in notes)


def test_a_dry_run_says_what_it_could_find_and_calls_nothing(world, cli, workspace):
    command = ("intervene", "insert", *COMMAND, "--min-tokens", 5)
    plan = cli.json(*command, "--dry-run")["plan"]
    assert (plan["rollouts"], plan["detectable"]["groups"]) == (7 * 2 * 4, 7)
    assert (world.server.calls, RESULTS.load_all(workspace)) == ([], [])
    assert sum(e["n"] for e in effects(cli.json(*command), "refused").values()) == plan["rollouts"]


def test_a_question_lost_in_one_arm_is_no_effect(world, cli):
    """Only the first question is refused, and its `removed` continuations fail."""
    reply = world.reply
    world.writes = lambda so_far: "</think>No." if "Ask 0" in so_far else "</think>Yes."

    def failing(call):
        text = world.tokenizer.decode(call.body["prompt"]) if "prompt" in (call.body or {}) else ""
        if "Ask 0" in text and "test" not in text:
            return Response({"error": {"message": "maximum context length exceeded"}}, status=400)
        return reply(call)

    world.reply = failing
    result = cli.json("intervene", "remove", *COMMAND, code=1)
    assert values(result, "refused") == {"kept": 1 / 8, "removed": 0}
    (contrast,) = effects(result, "refused")["removed"]["contrasts"]
    assert contrast["change"]["value"] == 0
    assert "left out of both sides" in " ".join(result["notes"])
