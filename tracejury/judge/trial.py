"""Asks a judge about a few traces under several rubrics. Only the model's replies are kept."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tracejury.core.errors import InputError
from tracejury.core.records import Trace, Verdict
from tracejury.core.rubric import Rubric
from tracejury.core.store.calls import asking_about
from tracejury.judge.interface import Case, Judge
from tracejury.judge.panel import JudgeSummary, questions_for, summary_of
from tracejury.judge.run import Outcome, Run
from tracejury.models.caller import Caller, together

Verdicts = dict[str, Verdict]


def try_rubrics(
    judge: Judge,
    caller: Caller,
    rubrics: Sequence[Rubric],
    keys: Sequence[int],
    *,
    questions: Sequence[str] = (),
    arrived: Callable[[Trace, list[Verdicts]], None] = lambda *_: None,
) -> JudgeSummary:
    """Each trace `arrived` has its verdicts under each rubric. `questions` are of the last.

    The requests are those of a real run, which will find their replies in the cache.
    """
    store, runs = caller.store, []
    for rubric in rubrics:
        names: list[str] = []
        if rubric is rubrics[-1]:
            names = questions_for(judge, rubric, questions)
        elif (
            shared := [name for name in questions if name in rubric.written | rubric.questions]
        ) or not questions:
            with suppress(InputError):  # the edit may be what lets this judge answer at all
                names = questions_for(judge, rubric, shared, quiet=True)
        version = store.rubrics.preview(rubric)
        runs.append(Run(judge=judge, caller=caller, version=version, names=names))

    async def work(trace: Trace) -> None:
        with asking_about(trace):
            arrived(trace, await together(run.verdicts_on(trace) for run in runs))

    def cases() -> Iterator[Case]:
        return (case for run in runs for case in run.possible_cases(keys))

    what = f"trying {judge.model.name} on {rubrics[-1].name}"
    caller.work_through(
        lambda: store.traces.read(keys),
        work,
        what=what,
        total=len(keys),
        first=lambda: judge.check_version(cases, caller),
    )
    return summary_of(Outcome(), caller, len(runs[-1].names))
