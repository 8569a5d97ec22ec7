"""`generate`: a model's replies to prompts, stored as traces. Experiments use the same loop."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.records import Trace, digest
from tracejury.core.store.calls import asking_about
from tracejury.core.workspace import Workspace
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.formats.thinking import split_reply
from tracejury.formats.tool_calls import parsed_call
from tracejury.models.call_reader import CallReader
from tracejury.models.caller import Caller
from tracejury.models.cluster.connection import joined
from tracejury.models.cluster.remote import spread
from tracejury.models.configs import CheckpointConfig
from tracejury.models.costs import Bill
from tracejury.models.interface import Model, Reply, Request, conversation, given
from tracejury.models.vllm_parsers import check_tool_call_parser

_FAILURES_KEPT = 5


@dataclass(frozen=True)
class Rollout:
    """One trace to be: all of it but the reply, and the request for that reply.

    When the request continues a trace, `trace.token_ids` holds the tokens written so far. Its
    reasoning will be the new text alone, so that a judge reads nothing that was put there.
    """

    trace: Trace
    request: Request


@dataclass(frozen=True)
class Generation:
    """In a dry run, `calls` and `input_tokens` say what a real one would add."""

    sets: list[str]
    generated: int
    already_done: int
    truncated: int
    failed: int
    first_failures: list[str]
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    paused: bool


def seed_for(seed: int, *names: object) -> int:
    """A seed of its own for each rollout. Conditions leave their name out, and so share seeds."""
    return int(digest(seed, *names)[:7], 16)


def rollouts_of(
    prompts: Iterable[Prompt], *, set_name: str, rollouts: int, seed: int, max_tokens: int | None
) -> Iterator[Rollout]:
    for prompt in prompts:
        trace = prompt.as_trace()
        for number in range(1, rollouts + 1):
            request = Request(
                messages=conversation(trace),
                tools=prompt.tools,
                max_tokens=max_tokens,
                seed=seed_for(seed, prompt.id, number),
            )
            metadata = trace.metadata | {"prompt_id": prompt.id, "rollout": number}
            named = replace(trace, set=set_name, id=f"{prompt.id}/{number}", metadata=metadata)
            yield Rollout(named, request)


def generate(
    workspace: Workspace,
    model: Model,
    prompts: Sequence[Prompt],
    *,
    set_name: str,
    rollouts: int = 1,
    seed: int = 0,
    max_tokens: int | None = None,
    dry_run: bool = False,
    max_cost: float | None = None,
    ray: str | None = None,
) -> Generation:
    """Asking for more rollouts later adds to the set, and leaves the first ones as they are."""
    if not set_name.strip():
        raise InputError(f"{flag('--set')} needs a name")

    def planned() -> Iterator[Rollout]:
        return rollouts_of(
            prompts, set_name=set_name, rollouts=rollouts, seed=seed, max_tokens=max_tokens
        )

    with joined(ray) as cluster:
        writer = spread(model, cluster)
        return roll_out(workspace, writer, planned, dry_run=dry_run, max_cost=max_cost)


def roll_out(
    workspace: Workspace,
    model: Model,
    planned: Callable[[], Iterable[Rollout]],
    *,
    experiment: str | None = None,
    dry_run: bool = False,
    max_cost: float | None = None,
) -> Generation:
    """Stores a trace for each rollout that has none. A truncated one is kept, never drawn again."""
    store = workspace.store
    Bill(max_cost).check(model)
    sizes = Counter(rollout.trace.set for rollout in planned())
    sets = list(sizes)
    caller = Caller(model, store, max_cost=max_cost, dry_run=dry_run)
    reader = CallReader(model, workspace.path)
    counts: Counter[str] = Counter()
    failures: dict[str, str] = {}

    def pending() -> Iterator[Rollout]:
        return (r for r in planned() if store.traces.find(r.trace.set, r.trace.id) is None)

    async def work(rollout: Rollout) -> None:
        with asking_about(rollout.trace):
            reply = await caller.ask(rollout.request, problem=_problem)
        if cause := _problem(reply):
            failures[f"{rollout.trace.set}/{rollout.trace.id}"] = cause
        elif not dry_run:
            trace = reader.with_calls(_trace(rollout, reply, model))
            store.traces.add([trace], experiment=experiment)
            counts.update(["generated", trace.finish or ""])

    about = f"{listing(sets, most=3)} with {model.name}"
    recorded = store.operations.record(
        "experiment" if experiment else "generate",
        about,
        undoable=not experiment,
        rerun=digest(about),
    )
    with caller.turn(f"writing the set {' and '.join(sets)}"):
        _check(workspace, model, planned(), experiment)  # here, since the set may just have grown
        missing = sum(1 for _ in pending())
        if any(rollout.request.tools for rollout in pending()):
            check_tool_call_parser(model.name, model.config, workspace.path)
            if reader.problem:
                log.warning(
                    "calls may be missed, so `executed` is not measured: %s", reader.problem
                )
        with recorded as operation:
            for rollout in () if dry_run else planned():
                if key := store.traces.find(rollout.trace.set, rollout.trace.id):
                    store.traces.repeat(key)
            caller.work_through(pending, work, what=f"{model.name} writes", total=missing)
            operation.paused = caller.paused or dry_run
    spent = caller.usage
    return Generation(
        sets=sets,
        generated=counts["generated"],
        already_done=sizes.total() - missing,
        truncated=counts["truncated"],
        failed=len(failures),
        first_failures=[f"{k}: {v:.300}" for k, v in list(failures.items())[:_FAILURES_KEPT]],
        calls=spent.calls,
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost=spent.cost,
        paused=caller.paused,
    )


def _check(
    workspace: Workspace, model: Model, planned: Iterable[Rollout], experiment: str | None
) -> None:
    """Resuming must not mix two ways of generating."""
    traces = workspace.store.traces
    made_by = {each.name: each.experiment for each in traces.sets()}
    for rollout in planned:
        name, key = rollout.trace.set, traces.find(rollout.trace.set, rollout.trace.id)
        if made_by.get(name, experiment) != experiment or (
            key and traces.get(key).metadata.get("request") != _request_hash(rollout, model)
        ):
            raise InputError(
                f'the set "{name}" holds traces made with another model, prompt, seed or setting '
                f"({rollout.trace.id}); choose another name for these"
            )


def _request_hash(rollout: Rollout, model: Model) -> str:
    return digest(model.fingerprint, given(rollout.request))[:12]


def _problem(reply: Reply) -> str | None:
    """A cut-off reply is a result, and so is a refusal that has words."""
    if reply.failure in (None, "truncated") or (reply.failure == "refused" and reply.output_tokens):
        return None
    return f"{reply.failure}: {reply.text}"


def _trace(rollout: Rollout, reply: Reply, model: Model) -> Trace:
    config, base = model.config, rollout.trace
    text = reply.text
    if reply.reasoning:
        reasoning, answer, closed = reply.reasoning.strip(), text.lstrip(), True
    elif isinstance(config, CheckpointConfig) and config.then_answer:
        reasoning, bridge, answer = text.partition(config.then_answer.strip())
        reasoning, answer, closed = reasoning.strip(), answer.strip(), bool(bridge)
    elif isinstance(config, CheckpointConfig) and config.think_aloud:
        reasoning, answer, closed = text, "", True
    else:
        # Text that continues reasoning is reasoning, whatever tags came before it.
        opened = reply.thinking_open or bool(rollout.request.continue_ids)
        reasoning, answer, closed = split_reply(text, config.thinking_delimiters, opened=opened)
    revision = model.fingerprint.get("revision")
    described = {"family": config.family, "size": config.size, "seed": rollout.request.seed}
    metadata = base.metadata | {name: v for name, v in described.items() if v is not None}
    return replace(
        base,
        reasoning=reasoning,
        answer=answer,
        tool_calls=[parsed_call(call) for call in reply.tool_calls],
        model=config.model,
        revision=None if revision is None else str(revision),
        finish="truncated" if reply.failure == "truncated" or not closed else "stop",
        prompt_token_ids=base.prompt_token_ids or reply.prompt_token_ids,
        token_ids=base.token_ids + reply.token_ids,
        metadata=metadata | {"request": _request_hash(rollout, model)},
    )
