"""Replies to a lead who certifies labels: what is likely left, and then a batch or a run."""

from tracejury.api.certification import Certification, certify
from tracejury.api.judges import JudgeLike
from tracejury.core.errors import InputError
from tracejury.core.workspace import Workspace
from tracejury.web.context import RequestContext
from tracejury.web.messages import CertifyChoice, Message
from tracejury.web.overview import offer
from tracejury.web.runs import Job, Runs
from tracejury.web.views import Json


def choices(context: RequestContext, _: Message) -> Json:
    questions = context.version.rubric.questions
    return {
        "questions": [name for name, each in questions.items() if not each.when],
        "models": list(context.workspace.config_outline().models),
    }


def plan(context: RequestContext, goal: CertifyChoice) -> Json:
    def outlook(reference: JudgeLike) -> Json:
        found = _certify(context.workspace, context.rubric, goal, reference, dry_run=True)
        return {"text": found.text, "certified": found.certified, "batch": found.batch}

    if goal.model:
        return context.site.kept(Runs).estimate(context.workspace, goal.model, outlook)
    try:
        return outlook("reference")
    except InputError as error:
        return {"problem": str(error)}


def start(context: RequestContext, goal: CertifyChoice) -> Json:
    rubric = context.rubric
    if goal.model is None:
        batch = _certify(context.workspace, rubric, goal, "reference").batch
        return offer(context, batch) if batch else {}

    def work(workspace: Workspace, job: Job) -> str:
        done = _certify(workspace, rubric, goal, job.judge, max_cost=job.max_cost)
        job.paused = done.paused
        return (
            f"{done.calls:,} model calls. To export its labels, name {goal.model} as the reference."
        )

    title = f"Certifying {goal.question} with {goal.model}"
    return {"run": context.site.kept(Runs).start(context, goal.model, "judge", title, work).view()}


def _certify(
    workspace: Workspace,
    rubric: str,
    goal: CertifyChoice,
    reference: JudgeLike,
    *,
    max_cost: float | None = None,
    dry_run: bool = False,
) -> Certification:
    return certify(
        workspace,
        rubric,
        question=goal.question,
        error=goal.error,
        recall=goal.recall,
        reference=reference,
        max_cost=max_cost,
        dry_run=dry_run,
    )
