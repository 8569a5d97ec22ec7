"""A probe as a judge: it scores each sentence, and cites the highest."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from scipy.special import expit, logit

from tracejury.core.errors import InputError
from tracejury.core.reading import needs_steps
from tracejury.core.records import Trace, Verdict
from tracejury.core.rubric import Question
from tracejury.core.sentences import sentences
from tracejury.judge.entailment_judge import verdict_from
from tracejury.judge.interface import Case, Judge
from tracejury.models.caller import Caller
from tracejury.models.interface import Model, Placement, Reply, Request
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.turns import is_one_reply, turns_of
from tracejury.models.request_batches import Batcher
from tracejury.probing.pooling import Range
from tracejury.probing.probe import Probe
from tracejury.probing.token_scores import margins_of_each
from tracejury.stats.estimate import Floats

_TEXT = ("prompt", "system", "messages", "tools", "reasoning", "answer", "model", "revision")
_TOKENS = ("prompt_token_ids", "token_ids")


class ProbeModel(Model):
    """Scores each sentence that the question reads, so that the probe's threshold is at a half."""

    def __init__(self, probe: Probe, checkpoint: Checkpoint) -> None:
        self.name, self.config = f"probe:{probe.manifest.name}", checkpoint.config
        self.probe, self._checkpoint = probe, checkpoint
        self._batcher = Batcher(self._answer)

    @property
    def fingerprint(self) -> dict[str, object]:
        manifest = self.probe.manifest
        own: dict[str, object] = {"probe": manifest.weights_hash, "layer": manifest.layer}
        if manifest.threshold != 0.5:
            own["threshold"] = manifest.threshold
        return self._checkpoint.weights | own

    @property
    def placement(self) -> Placement:
        return "process"

    def key_of(self, request: Request) -> Mapping[str, object]:
        """In the form that replies have been cached under since release 0.1.0."""
        trace, question = request.reading()
        read = {name: getattr(trace, name) for name in _TEXT + (() if request.excerpt else _TOKENS)}
        if needs_steps(trace, question.reads) or not is_one_reply(trace):
            read |= {
                "steps": [step.as_dict() for step in trace.steps],
                "first": question.first_tokens,
            }
        content = json.dumps(read)
        return {"messages": [{"role": "user", "content": content}], "statement": question.reads}

    async def ask(self, request: Request) -> Reply:
        return await self._batcher.ask(request)

    def _answer(self, requests: Sequence[Request]) -> Iterator[list[tuple[int, Reply]]]:
        for index, request in enumerate(requests):
            trace, question = request.reading()
            if request.excerpt:  # the tokens are of the whole
                trace = replace(trace, prompt_token_ids=[], token_ids=[])
            yield [(index, self._read(trace, question))]

    def _read(self, trace: Trace, question: Question) -> Reply:
        texts = {piece.number: piece.text for piece in question.text_of(trace).pieces}
        ranges: dict[int, tuple[int, list[Range | None]]] = {}
        sequences = []
        for place, turn in enumerate(turns_of(self._checkpoint, trace, texts)):
            own = {n: [turn.tokens_of(n, *x) for x in sentences(texts[n])] for n in turn.places}
            ranges |= {number: (place, each) for number, each in own.items()}
            ends = (found[1] for each in own.values() for found in each if found)
            sequences.append(turn.ids[: max(ends, default=turn.prompt)])
        if (longest := max(map(len, sequences), default=0)) > self._checkpoint.context:
            return Reply(failure="too_long", text=f"{longest} tokens do not fit in the context")
        layer = self.probe.manifest.layer
        margins = margins_of_each(self._checkpoint, sequences, self.probe.at(), layer)
        scores = [
            self._score(margins[place], tokens)
            for place, each in map(ranges.__getitem__, texts)
            for tokens in each
        ]
        return Reply(probabilities=scores, input_tokens=sum(map(len, sequences)))

    def _score(self, margins: Floats, tokens: Range | None) -> float:
        """A sentence without tokens is a call's punctuation, which the template does not write."""
        if tokens is None:
            return 0.0
        start, end = tokens
        last_only = self.probe.manifest.position == "span_last"
        margin = margins[end - 1 if last_only else min(start, end - 1) : end].mean()
        return float(expit(margin - logit(self.probe.manifest.threshold)))

    async def close(self) -> None:
        self._checkpoint.unload()


class ProbeJudge(Judge):
    def __init__(self, probe: Probe, checkpoint: Checkpoint) -> None:
        name, position = probe.manifest.name, probe.manifest.position
        if not probe.manifest.rubric:
            raise InputError(f"{name} is a probe of a contrast, and answers no rubric's question")
        if not position.startswith("span"):
            raise InputError(f"only a probe on spans can judge; {name} reads {position}")
        self.model = ProbeModel(probe, checkpoint)
        self._question = probe.manifest.question

    @property
    def method(self) -> str:
        return "probe:best-sentence"

    def skips(self, name: str, question: Question) -> str | None:
        if not question.positive:
            return f"a probe cannot give a {question.kind}"
        return None if name == self._question else f"it was trained on {self._question}"

    async def answer(self, case: Case, caller: Caller) -> Verdict:
        question = case.question
        reply = await caller.ask(Request(trace=case.trace, question=question, excerpt=case.excerpt))
        if reply.failure:
            return Verdict(status=reply.failure, rationale=reply.text)
        read = question.text_of(case.trace)
        return verdict_from(question, read, read.sentences(), reply.probabilities)
