"""`learn`."""

from tracejury.core.provenance import basis_of, place_of
from tracejury.core.records import EVERYTHING, LEARNED, Selection
from tracejury.core.store.results import TrainingBasis
from tracejury.core.workspace import Workspace
from tracejury.learning.storage import Learned, folder_of
from tracejury.learning.training import learn_judge


def learn(
    workspace: Workspace,
    rubric: str,
    question: str,
    *,
    name: str | None = None,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> Learned:
    """Trains the judge `learned:NAME` on reviewed labels and spans, and scores it beside others.

    With `reference`, it learns from that rater instead. `name` is by default the question's, and
    an earlier judge of that name gets a new version. Undoing any of the labels withdraws it.
    """
    judge = LEARNED + (question.replace(" ", "-") if name is None else name).removeprefix(LEARNED)
    store, basis = workspace.store, basis_of(workspace, [rubric], selection)
    with store.operations.record("learn", f"{judge} on {basis.rubrics[0]}"):
        learned = learn_judge(
            workspace, rubric, question, judge, reference=reference, selection=selection
        )
        place = place_of(workspace, folder_of(workspace, judge))
        store.results.add_judge(judge, place, basis, _training(workspace, learned))
    return learned


def _training(workspace: Workspace, learned: Learned) -> TrainingBasis:
    store, version = workspace.store, workspace.rubric(learned.rubric)
    return TrainingBasis(
        weights=learned.weights_hash,
        question=learned.question,
        positive=version.rubric.question(learned.question).positive,
        versions=store.rubrics.lineage(version, learned.question).carried,
        reference=store.raters.of_reference(learned.reference),
    )
