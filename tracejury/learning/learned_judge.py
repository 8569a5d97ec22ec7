"""`learned:NAME` as a judge. Every label is out-of-fold, so any figure may use it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tracejury.core.config import ModelConfig
from tracejury.core.errors import TracejuryError
from tracejury.core.hints import command
from tracejury.core.progress import log
from tracejury.core.reading import ReadText
from tracejury.core.records import Trace, Verdict, digest
from tracejury.core.rubric import Question, Rubric
from tracejury.core.workspace import Workspace
from tracejury.judge.entailment_judge import verdict_from
from tracejury.judge.interface import Case, Judge
from tracejury.learning.storage import Learned, Trained, load_judge, load_manifest, saved_judges
from tracejury.models.caller import Caller
from tracejury.models.interface import Model, Placement, Reply, Request
from tracejury.models.request_batches import Batcher
from tracejury.search.word_cache import Reading, SplitText, split_texts
from tracejury.stats.text_features import features_of_hashed

_TRACES_AT_ONCE = 128
_SEEN_IN_ALL = Verdict(
    status="unsure",
    rationale="each of its classifiers has seen this text or its group; learn it again",
)


def meaning_of(question: Question) -> str:
    return digest(question.meaning, sorted(set(question.positive)))


@dataclass(frozen=True, kw_only=True)
class _TextRequest(Request):
    """`sample` is the fold whose classifier answers."""

    text: Reading


def _text_of(request: Request) -> Reading:
    assert isinstance(request, _TextRequest)
    return request.text


class LearnedModel(Model):
    """Gives the trace's probability, and then a score for each sentence that the question reads."""

    def __init__(self, trained: Trained, workspace: Workspace | None) -> None:
        config = ModelConfig(
            backend="python", model=f"{__name__}:LearnedModel", concurrency=_TRACES_AT_ONCE
        )
        super().__init__(trained.manifest.judge, config)
        self._trained = trained
        self._workspace = workspace
        self._batcher = Batcher(self._answer)
        self._just_read: dict[ReadText, SplitText] = {}

    @property
    def fingerprint(self) -> dict[str, object]:
        manifest = self._trained.manifest
        return {"learned": manifest.weights_hash, "answers": manifest.answers}

    @property
    def placement(self) -> Placement:
        return "elsewhere"

    def key_of(self, request: Request) -> Mapping[str, object]:
        return {"fold": request.sample, "steps": [p.text for p in _text_of(request).read.pieces]}

    async def ask(self, request: Request) -> Reply:
        return await self._batcher.ask(request)

    def sentences(self, read: ReadText) -> list[tuple[int, int]]:
        """Those that a reply scores. A text that has just been answered is not split again."""
        return self._just_read.get(read, read).sentences()

    def _answer(self, requests: Sequence[Request]) -> Iterator[list[tuple[int, Reply]]]:
        done = 0
        for texts in split_texts(self._workspace, map(_text_of, requests)):
            self._just_read = {text.read: text for text in texts}
            folds = [request.sample for request in requests[done : done + len(texts)]]
            yield list(enumerate(self._replies(texts, folds), done))
            done += len(texts)

    def _replies(self, texts: Sequence[SplitText], folds: Sequence[int]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        for fold in set(folds):
            places = [place for place, own in enumerate(folds) if own == fold]
            features = features_of_hashed([texts[place].hashed for place in places])
            found = self._trained.classifiers[fold].each_text(features)
            for place, (probability, scores) in zip(places, found, strict=True):
                replies[place] = Reply(probabilities=[probability, *scores.round(6).tolist()])
        return [replies[place] for place in range(len(texts))]

    async def close(self) -> None:
        self._batcher = Batcher(self._answer)  # it is tied to a loop
        self._just_read = {}


class LearnedJudge(Judge):
    def __init__(self, trained: Trained, workspace: Workspace | None = None) -> None:
        """With a workspace, it shares the hashed words that other commands keep there."""
        self._learned = LearnedModel(trained, workspace)
        self.model: Model = self._learned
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
        read = question.text_of(trace)
        if (fold := self._folds.of(trace, read)) is None:
            return _SEEN_IN_ALL
        text = Reading(trace.key, read)
        reply = await caller.ask(
            _TextRequest(trace=trace, question=question, sample=fold, text=text)
        )
        probability, *scores = reply.probabilities
        best = max(scores, default=0.0)
        scores = [probability if score == best else min(score, probability) for score in scores]
        return replace(
            verdict_from(question, read, self._learned.sentences(read), scores),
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
    return LearnedJudge(trained, workspace)


def learned_for(workspace: Workspace, rubric: Rubric) -> Iterator[Learned]:
    """The saved judges that can answer one of the rubric's questions."""
    for judge in saved_judges(workspace):
        with suppress(TracejuryError):  # a damaged one can answer none
            manifest = load_manifest(workspace, judge)
            question = rubric.questions.get(manifest.question)
            if question and meaning_of(question) == manifest.meaning:
                yield manifest
