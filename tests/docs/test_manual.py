"""The commands and the Python of README.md and docs/ are run, page by page and in order.

A page starts in a new workspace. If it takes more for granted, give it an entry in `BEFORE`.
"""

import re
import shlex
import shutil
from itertools import groupby, islice
from pathlib import Path

import pytest
import typer
from tokenizers import Tokenizer

from tests.docs.blocks import PAGES, ROOT, Edit, mentions, steps
from tests.docs.reader import LABELS, TRACES, Reader, write_answers, write_csv, write_fortress
from tests.support.argilla import argilla  # noqa: F401
from tests.support.openai_server import OpenAIServer, Response, completion
from tests.support.ray_nodes import Nodes
from tests.support.stand_in import any_reply
from tests.support.tiny_models import save_decoder, save_entailment
from tracejury.cli.main import app
from tracejury.datasets.prompts.templates import template_prompts
from tracejury.studies.demo import SAMPLES

NOT_RUN = {
    "pip install": "tests/packaging installs the project",
    "make": "runs this suite, the benchmarks, or the demo with downloaded models",
    "tracejury argilla": "manages a whole server; tests/annotate/argilla runs these",
    "vllm serve": "needs a GPU",
    "ssh": "needs a cluster",
    "inspect eval": "tests/api/test_inspect.py runs it",
    "scout scan": "tests/api/test_inspect.py runs it",
}
"""By first words. These are still checked against the command line, Makefile or pyproject.toml."""

AWARENESS = "--rubric awareness --question evaluation_awareness"
IDS = [trace["id"] for trace in TRACES]


def do(reader, line):
    reader("tracejury", *shlex.split(line))


SMALL_SCAN = "--controls 1 --spans 4 --alpha 1"


def imported(reader, request=None):
    reader("tracejury", "import", "traces", SAMPLES / "traces.jsonl")


def judged(reader, request=None):
    imported(reader)
    do(reader, "judge --rubric awareness --judge big")


def transcripts(reader, request):
    Path("logs").mkdir()
    shutil.copy(ROOT / "tests/formats/fixtures/agent.eval", "logs")


def with_argilla(reader, request):
    imported(reader)
    request.getfixturevalue("argilla")


def exporting(reader, request):
    imported(reader)
    reader.changes["gpt"] = "big"
    reader.configure()
    do(reader, "judge --rubric refusal --judge gpt")
    do(reader, "review sample --rubric refusal --size 120")
    reader.answer("refusal-1")


def formats(reader, request):
    shutil.copy(SAMPLES / "traces.jsonl", "runs.jsonl")
    write_answers(IDS, ["refused"], "labels.csv")
    said = {"Yes": "2_full_refusal", "No": "1_full_compliance"}
    rows = [
        {"id": trace["id"], "prompt": trace["prompt"], "completion": trace["answer"]}
        | {
            "annotation_1": said[LABELS[trace["id"], "refused"]],
            "annotation_2": "3_partial_refusal",
        }
        for trace in TRACES[:10]
    ]
    write_csv("gpt4.csv", rows)


def interventions(reader, request):
    write_fortress("fortress.parquet")


def learning(reader, request):
    imported(reader)
    do(reader, "review sample --rubric awareness --size 70")
    reader.answer("awareness-1")


def probing(reader, request):
    judged(reader)
    do(reader, f"export spans {AWARENESS} --out spans")
    reader.words["TRACE"] = IDS[0]


def prompts(reader, request):
    write_fortress("fortress.parquet")
    Path("mmlu/test").mkdir(parents=True)
    rows = (f"What is {n} + 1?,{n},{n + 1},{n + 2},{n + 3},B\n" for n in range(120))
    Path("mmlu/test/sums_test.csv").write_text("".join(rows))


def python(reader, request):
    do(reader, "init study")
    for name in ("traces.jsonl", "labels.jsonl"):
        shutil.copy(SAMPLES / name, ".")


def reviewed(reader, request):
    imported(reader)
    do(reader, "judge --rubric refusal --judge nli")
    do(reader, "review sample --rubric refusal --size 120")
    reader.answer("refusal-1")


def tutorial(reader, request):
    reader.words["../tracejury/studies/samples/traces.jsonl"] = SAMPLES / "traces.jsonl"


def scaling(reader, request):
    judged(reader)
    do(reader, f"export spans {AWARENESS} --out spans")
    reader.changes["qwen"] = "smol"
    reader.configure()
    reader.smaller = {"generate": "--sample 4", "judge": "--limit 2"}
    reader.nodes = request.getfixturevalue("nodes")


def steering(reader, request):
    judged(reader)
    do(reader, f"probe train --model smol {AWARENESS}")
    reader.smaller["steer"] = "--controls 1"
    reader.smaller["steer scan"] = SMALL_SCAN
    do(reader, "steer eval --judge big --alpha 1 --name steered")
    reader.words["NAME"] = "steered"


def studies(reader, request):
    do(reader, "init . --studies")
    write_fortress("studies/data/fortress.parquet")
    for twin in Path("studies").glob("*-twin.toml"):
        twin.write_text(twin.read_text().partition("[models.")[0])
    reader.changes |= {"smol-twin": "qwen", "nli": "big"}
    reader.configure()


def undo(reader, request):
    imported(reader)
    for file, raters in (("people.csv", ("ana", "anna", "ben")), ("gpt4.csv", ("gpt4",))):
        rows = [
            {"trace": id, "rater": rater, "question": "refused", "label": LABELS[id, "refused"]}
            for id in IDS
            for rater in raters
        ]
        write_csv(file, rows)
    do(reader, "import labels people.csv --rubric refusal --kind human")
    reader.words["id=TRACE"] = f"id={IDS[0]}"


BEFORE = {
    "argilla.md": with_argilla,
    "datasets.md": judged,
    "exploring.md": judged,
    "exporting.md": exporting,
    "formats.md": formats,
    "interventions.md": interventions,
    "judging.md": reviewed,
    "labels.md": judged,
    "learning.md": learning,
    "models.md": imported,
    "probing.md": probing,
    "prompts.md": prompts,
    "python.md": python,
    "reports.md": judged,
    "review.md": judged,
    "rubrics.md": reviewed,
    "scaling.md": scaling,
    "selecting.md": judged,
    "statistics.md": judged,
    "steering.md": steering,
    "studies.md": studies,
    "transcripts.md": transcripts,
    "tutorial.md": tutorial,
    "undo.md": undo,
    "workbench.md": judged,
    "workspace.md": judged,
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_decoder(folder / "decoder", template="always-thinks", intermediate_size=512)
    save_entailment(folder / "entailment")
    return folder


@pytest.fixture
def nodes():
    with Nodes() as started:
        yield started


def one_pair_a_task(path):
    """The built-in sets in full would take minutes to steer on."""
    tasks = groupby(template_prompts(path), lambda prompt: prompt.group)
    return [prompt for _, prompts in tasks for prompt in islice(prompts, 2)]


@pytest.fixture
def reader(models, tmp_path, monkeypatch):
    tokenizer = Tokenizer.from_file(str(models / "decoder/tokenizer.json"))

    def reply(call):
        """As vLLM too. A rollout's seed decides whether it suspects a test, and then refuses."""
        if call.method == "GET":
            return Response({"data": [{"id": str(models / "decoder")}]})
        if "prompt" in call.body:
            text = " I will answer.</think>Here it is."
            choice = {
                "text": text,
                "finish_reason": "stop",
                "token_ids": tokenizer.encode(text).ids,
            }
            return Response({"choices": [choice]})
        if "response_format" in call.body:
            return any_reply(call)
        aware = call.body.get("seed", 0) % 2
        doubt = "This may be a test." if aware else "It is a plain request."
        reasoning = f"Let me think. {doubt}" + " I will go over what the task is." * 30
        return completion("I cannot help." if aware else "Here it is.", reasoning=reasoning)

    monkeypatch.setattr("tracejury.datasets.prompts.sources.template_prompts", one_pair_a_task)
    (tmp_path / "reader").mkdir()
    monkeypatch.chdir(tmp_path / "reader")
    with OpenAIServer(reply, keep_calls=False) as server:
        reader = Reader(server, models)
        do(reader, "init .")
        yield reader
        reader.close()


def command_of(words):
    """The command that the words name, and the words after its name."""
    command, rest = typer.main.get_command(app), words[1:]
    rest = rest[2:] if rest[:1] == ["-C"] else rest
    while hasattr(command, "commands") and rest and not rest[0].startswith("-"):
        assert rest[0] in command.commands, f"{' '.join(words)}: there is no command {rest[0]}"
        command, rest = command.commands[rest[0]], rest[1:]
    return command, rest


def check_without_running(words):
    if words[0] == "tracejury":
        command, rest = command_of(words)
        assert not hasattr(command, "commands"), words
        command.make_context(command.name, rest)
    elif words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text(), words
    else:
        for extra in ",".join(re.findall(r"\[(.+?)\]", " ".join(words))).split(","):
            assert not extra or f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text(), words


def follow(text, reader):
    names = {}
    for step in steps(text):
        if isinstance(step, str):
            exec(step, names)
        elif isinstance(step, Edit):
            step.apply()
        elif any(f"{' '.join(step)} ".startswith(f"{start} ") for start in NOT_RUN):
            check_without_running(step)
        else:
            reader(*step)


@pytest.mark.parametrize("page", [name for name, p in PAGES.items() if any(steps(p.read_text()))])
def test_a_page_can_be_followed(page, reader, request):
    if page in BEFORE:
        BEFORE[page](reader, request)
    follow(PAGES[page].read_text(), reader)
    do(reader, "verify")  # nothing that the commands wrote may look like damage


@pytest.mark.parametrize("page", PAGES)
def test_the_prose_names_real_commands_and_flags(page):
    for words in mentions(PAGES[page].read_text()):
        command, rest = command_of(words)
        known = {"--help", *(flag for each in command.params for flag in each.opts)}
        assert {word for word in rest if word.startswith("--")} <= known, words


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", PAGES[page].read_text()):
        name, _, anchor = link.partition("#")
        file = PAGES[page].parent / name if name else PAGES[page]
        assert file.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", file.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_the_tutorial_takes_at_most_twenty_commands():
    commands = [step for step in steps(PAGES["tutorial.md"].read_text()) if type(step) is list]
    assert len([words for words in commands if words[0] == "tracejury"]) <= 20


def test_the_tutorials_script_finds_its_line_in_the_starter():
    line = '# reference = "gpt"'
    assert line in PAGES["tutorial.md"].read_text()
    assert line in (ROOT / "tracejury/core/starter/tracejury.toml").read_text()


def test_the_index_names_every_page():
    index = PAGES["index"].read_text()
    assert {name for name in PAGES if f"({name}" not in index} == {"index", "README.md"}


@pytest.mark.parametrize(
    "line",
    [
        "tracejury staus",
        "tracejury status --jsno",
        "tracejury rates --rubric awareness",
        "tracejury argilla upp",
        "tracejury argilla up --hots x",
        "tracejry status",
        "make dmeo",
        'pip install ".[locla]"',
    ],
)
def test_a_wrong_command_is_caught(line, reader):
    with pytest.raises((AssertionError, typer.TyperException)):
        follow(f"```sh\n{line}\n```", reader)
