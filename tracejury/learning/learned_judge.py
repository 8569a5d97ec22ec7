"""`learned:NAME` as a judge. Every label is out-of-fold, so any figure may use it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from tracejury.core.config import ModelConfig
from tracejury.core.errors import TracejuryError
from tracejury.core.hints import command
from tracejury.core.progress import log
from tracejury.core.records import Trace, Verdict, digest
from tracejury.core.rubric import Question, Rubric
from tracejury.core.workspace import Workspace
from tracejury.judge.entailment_judge import verdict_from
from tracejury.judge.interface import Case, Judge
from tracejury.learning.storage import Learned, Trained, load_judge, load_manifest, saved_judges
from tracejury.models.caller import Caller
from tracejury.models.interface import Model, Placement, Reply, Request
from tracejury.stats.text_features import features_of

_SEEN_IN_ALL = Verdict(
    status="unsure",
    rationale="each of its classifiers has seen this text or its group; learn it again",
)


def meaning_of(question: Question) -> str:
    return digest(question.meaning, sorted(set(question.positive)))


class LearnedModel(Model):
    """Gives the trace's probability, and then a score for each sentence that the question reads.

    A request's `sample` is the fold whose classifier answers.
    """

    def __init__(self, trained: Trained) -> None:
        self.name, self._trained = trained.manifest.judge, trained
        self.config = ModelConfig(backend="python", model=f"{__name__}:LearnedModel", concurrency=1)

    @property
    def fingerprint(self) -> dict[str, object]:
        manifest = self._trained.manifest
        return {"learned": manifest.weights_hash, "answers": manifest.answers}

    @property
    def placement(self) -> Placement:
        return "elsewhere"

    def key_of(self, request: Request) -> Mapping[str, object]:
        trace, question = request.reading()
        return {"fold": request.sample, "steps": [p.text for p in question.text_of(trace).pieces]}

    async def ask(self, request: Request) -> Reply:
        trace, question = request.reading()
        read, classifier = question.text_of(trace), self._trained.classifiers[request.sample]
        features = features_of([[read.text[start:end] for start, end in read.sentences()]])
        scores = classifier.sentence_scores(features).round(6)
        return Reply(probabilities=[*classifier.probabilities(features).tolist(), *scores.tolist()])

    async def close(self) -> None:
        """It holds nothing but its weights."""


class LearnedJudge(Judge):
    def __init__(self, trained: Trained) -> None:
        self.model = LearnedModel(trained)
        self._manifest = trained.manifest
        self._folds = trained.folds
        self._warned: set[str] = set()

    @property
    def method(self) -> str:
        return "learned:out-of-fold"

    def skips(self, name: str, question: Question) -> str | None:
        manifest = self._manifest
        if name != manifest.question:
            return f"it was trained on {manifest.question}"
        if meaning_of(question) != manifest.meaning:
            return (
                f"it was trained on the question as {manifest.rubric} has it; run "
                f"{command('learn')} again"
            )
        return None

    async def answer(self, case: Case, caller: Caller) -> Verdict:
        trace, question = case.trace, case.question
        self._warn_if_new(trace)
        if (fold := self._folds.of(trace, question)) is None:
            return _SEEN_IN_ALL
        reply = await caller.ask(Request(trace=trace, question=question, sample=fold))
        (probability, *scores), read = reply.probabilities, question.text_of(trace)
        best = max(scores, default=0.0)
        scores = [probability if score == best else min(score, probability) for score in scores]
        return replace(
            verdict_from(question, read, read.sentences(), scores),
            label=self._manifest.answers[fold][probability >= 0.5],
            probability=probability,
        )

    def _warn_if_new(self, trace: Trace) -> None:
        """Where traces name no model, a set may well be another's."""
        if trace.model:
            seen, source = trace.model in self._manifest.models, f'the model "{trace.model}"'
        else:
            seen, source = trace.set in self._manifest.sets, f'the set "{trace.set}"'
        # Outside a workspace a trace has no key, and a loaded judge warns instead.
        if trace.key and not seen and source not in self._warned:
            self._warned.add(source)
            log.warning(
                "%s has not seen traces of %s, and can fail outright on another style. Draw a "
                f"{command('review sample')} of them and answer it before you trust it there",
                *(self.model.name, source),
            )


def open_learned(workspace: Workspace, judge: str) -> LearnedJudge:
    trained = load_judge(workspace, judge)
    if trained.manifest.model_labelled:
        log.info("%s learned from %s", judge, trained.manifest.reference)
    return LearnedJudge(trained)


def learned_for(workspace: Workspace, rubric: Rubric) -> Iterator[Learned]:
    """The saved judges that can answer one of the rubric's questions."""
    for judge in saved_judges(workspace):
        with suppress(TracejuryError):  # a damaged one can answer none
            manifest = load_manifest(workspace, judge)
            question = rubric.questions.get(manifest.question)
            if question and meaning_of(question) == manifest.meaning:
                yield manifest
