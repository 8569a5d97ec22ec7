"""`judge`: checks what was asked, runs each judge in turn, and says what it did and cost."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from itertools import islice

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError, listing
from tracejury.core.progress import log
from tracejury.core.reading import reads_name
from tracejury.core.records import EVERYTHING, Selection, digest, uniform
from tracejury.core.rubric import Rubric
from tracejury.core.store.traces import TraceRow
from tracejury.core.workspace import Workspace
from tracejury.judge.choice_judge import ChoiceJudge
from tracejury.judge.entailment_judge import EntailmentJudge
from tracejury.judge.function_judge import FunctionJudge
from tracejury.judge.interface import Judge
from tracejury.judge.json_judge import JsonJudge
from tracejury.judge.run import Outcome, Run
from tracejury.models.backends import open_model
from tracejury.models.caller import Caller
from tracejury.models.cluster.connection import joined
from tracejury.models.cluster.remote import spread
from tracejury.models.costs import Bill, cost_of
from tracejury.models.functions.model import FunctionModel
from tracejury.models.interface import Request
from tracejury.models.local.language_model import LocalModel

_GUESSED_TOKENS_PER_QUESTION = 120


@dataclass(frozen=True)
class JudgeSummary:
    """In a dry run, `calls`, the tokens and `cost` are estimates of what a real one would add."""

    judge: str
    labelled: int
    already_done: int
    not_applicable: int
    unsure: int
    """Answers of "can't tell"."""
    failed: int
    failures: dict[str, int]
    first_failures: list[str]
    evidence: dict[str, int]
    calls: int
    cached: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    prompt: list[dict[str, str]] | None
    """In a dry run, the first request that would be sent."""


@dataclass(frozen=True)
class JudgeReport:
    rubric: str
    traces: int
    failed: int
    paused: bool
    """The run stopped before it could pass `max_cost`."""
    dry_run: bool
    judges: list[JudgeSummary]


def open_judge(workspace: Workspace, name: str, config: ModelConfig | None = None) -> Judge:
    model = open_model(workspace, name, config)
    if isinstance(model, FunctionModel):
        return FunctionJudge(model)
    if model.backend.judges_by == "entailment":
        return EntailmentJudge(model)
    if model.backend.judges_by == "choices":
        brief = isinstance(model, LocalModel) and model.checkpoint.layout.is_encoder_decoder
        return ChoiceJudge(model, brief=brief)
    return JsonJudge(model)


def judge_traces(
    workspace: Workspace,
    rubric: str,
    judges: Sequence[Judge],
    *,
    selection: Selection = EVERYTHING,
    questions: Sequence[str] = (),
    limit: int | None = None,
    shuffle: bool = False,
    batch: str | None = None,
    samples: int = 1,
    dry_run: bool = False,
    max_cost: float | None = None,
    ray: str | None = None,
) -> JudgeReport:
    """Labels the selected traces. What is done is skipped, and what failed is tried again."""
    if not judges or samples < 1 or (limit is not None and limit < 1):
        raise InputError("name at least one judge; and samples and limit must be at least 1")
    store = workspace.store
    version = workspace.rubric(rubric, record=False)
    panel = list(judges)
    bill = Bill(max_cost)
    reviewed = None if batch is None else store.batches.named(batch)
    if reviewed and reviewed.rubric != version.rubric.name:
        raise InputError(f"{reviewed.name} is a batch of the rubric {reviewed.rubric}")
    queue = {member.trace for member in store.batches.queue(reviewed)} if reviewed else None

    def keys() -> Iterator[int]:
        rows = (row for row in store.traces.rows(selection) if queue is None or row.key in queue)
        return islice((row.key for row in (_shuffled(rows, limit) if shuffle else rows)), limit)

    total = sum(1 for _ in keys())
    asked = [questions_for(judge, version.rubric, questions) for judge in panel]
    for judge in panel:
        bill.check(judge.model)
        store.raters.check(judge.model.name, "judge")
        if samples > 1 and judge.model.config.is_deterministic:
            log.warning("%s is deterministic, so its samples will all be equal", judge.model.name)
    fingerprints = [judge.fingerprint for judge in panel]

    summaries = []
    about = f"{listing([judge.model.name for judge in panel])} on {version.rubric.name}"
    selected = (selection.sets, selection.where)
    rerun = digest(about, version.rubric.content, fingerprints, asked, selected, batch)
    with joined(ray) as cluster, store.operations.record("judge", about, rerun=rerun) as operation:
        models = [spread(judge.model, cluster) for judge in panel]
        for judge, model, names in zip(panel, models, asked, strict=True):
            caller = Caller(model, store, max_cost=bill.left, dry_run=dry_run)
            run = Run(
                judge=judge,
                caller=caller,
                version=version,
                names=names,
                samples=samples,
                batch=reviewed,
            )
            done = summary_of(run.over(keys, total), caller, len(names))
            summaries.append(done)
            bill.add(done.calls, done.cost, failed=done.failed, paused=caller.paused)
            version = run.version
        operation.paused = bill.paused or dry_run
    return JudgeReport(str(version), total, bill.failed, bill.paused, dry_run, summaries)


def _shuffled(rows: Iterable[TraceRow], limit: int | None) -> list[TraceRow]:
    """In a permanent order, so that a rerun takes the same traces, and a higher limit adds some."""

    def luck(row: TraceRow) -> float:
        return uniform("judge", row.set, row.id)

    return nsmallest(limit, rows, key=luck) if limit else sorted(rows, key=luck)


def questions_for(
    judge: Judge, rubric: Rubric, wanted: Sequence[str], *, quiet: bool = False
) -> list[str]:
    """The wanted questions and those that they depend on, less what the judge cannot answer."""
    wanted = rubric.expanded(wanted)
    needed = set(wanted or rubric.questions)
    for name in (*wanted, *reversed(rubric.questions)):
        if name in needed:
            needed.update(rubric.question(name).when)
    skipped = {
        n: why for n, q in rubric.questions.items() if n in needed and (why := judge.skips(n, q))
    }
    reasons = "; ".join(f"{name}: {why}" for name, why in skipped.items())
    if len(skipped) == len(needed):
        raise InputError(f"{judge.model.name} can answer no question of {rubric.name}. {reasons}")
    if skipped and not quiet:
        log.warning("%s skips %s", judge.model.name, reasons)
    return [name for name in rubric.questions if name in needed and name not in skipped]


def _shown(request: Request) -> list[dict[str, str]]:
    if request.trace and request.question:
        question = request.question
        read = question.text_of(request.trace).text
        parts = {reads_name(question.reads): read, "question": question.ask}
    elif request.statement:
        parts = {"user": request.premise, "statement": request.statement}
    else:
        return [dict(message) for message in request.messages]
    return [{"role": role, "content": content} for role, content in parts.items()]


def summary_of(outcome: Outcome, caller: Caller, questions: int) -> JudgeSummary:
    usage = caller.usage
    request = caller.first_unsent
    output_tokens = usage.output_tokens
    cost = usage.cost
    if request and request.schema:
        past = caller.store.calls.usage().get(caller.model.name)
        measured = past.output_tokens / past.calls if past else 0
        each = measured or _GUESSED_TOKENS_PER_QUESTION * questions
        output_tokens = round(usage.calls * each)
        cost = cost_of(caller.model.config, usage.input_tokens, output_tokens)
    return JudgeSummary(
        judge=caller.model.name,
        labelled=outcome.labelled,
        already_done=outcome.already_done,
        not_applicable=outcome.not_applicable,
        unsure=outcome.unsure,
        failed=outcome.failures.total(),
        failures=dict(outcome.failures),
        first_failures=outcome.first_failures,
        evidence=dict(outcome.evidence),
        calls=usage.calls,
        cached=caller.cached,
        input_tokens=usage.input_tokens,
        output_tokens=output_tokens,
        cost=cost,
        prompt=_shown(request) if request else None,
    )
