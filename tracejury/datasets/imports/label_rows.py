"""Ties a file's labels to the store: finds their traces and raters, and places their evidence."""

from collections import Counter
from dataclasses import replace
from functools import cache, lru_cache, partial

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command, flag
from tracejury.core.progress import log
from tracejury.core.records import Batch, Label, Rater, RaterKind, Verdict
from tracejury.core.rubric import RubricVersion
from tracejury.core.store import Store
from tracejury.datasets.imports.label_spans import with_evidence
from tracejury.datasets.imports.label_texts import TextIndex, repeated_texts
from tracejury.formats.cells import as_name
from tracejury.formats.labels import Entry
from tracejury.formats.rows import BadRow, Row, quoted


class Resolver:
    def __init__(
        self, store: Store, version: RubricVersion, *, batch: Batch | None, set_name: str | None
    ) -> None:
        self._store, self._version, self._batch, self._set = store, version, batch, set_name
        sets = [found.name for found in store.traces.sets()]
        if not sets:
            raise InputError(
                f"there are no traces yet; add some with {command('import traces', 'FILE')}"
            )
        if set_name is not None and set_name not in sets:
            raise InputError(f'there is no set "{set_name}"; the sets are: {listing(sets)}')
        self._drawn = {member.trace for member in store.batches.queue(batch)} if batch else set()
        self._versions = {str(v): v for v in store.rubrics.versions(version.rubric.name)}
        self._text = lru_cache(maxsize=16)(store.traces.get)
        self._stored_sets, self._index = sets, cache(partial(TextIndex, store))
        self._raters: dict[tuple[str, RaterKind, str], Rater] = {}
        self._rubrics: Counter[str] = Counter()
        self._batches: Counter[str] = Counter()
        self.sets: dict[str, None] = {}

    def label(self, entry: Entry, row: Row) -> Label:
        trace, batch = self._trace(self._with_id(entry, row) if entry.text else entry), self._batch
        if batch and entry.batch not in ("", batch.name):
            raise BadRow(
                f"its batch is {quoted(entry.batch)}, but {flag('--batch')} is {batch.name}"
            )
        verdict = self._rescored(entry, self._with_evidence(entry, trace))
        assisted = batch and not batch.blind and entry.stage == "blind"
        self._rubrics[entry.rubric] += 1
        self._batches[entry.batch] += 1
        label = Label(
            trace=trace,
            rubric=self._version.key,
            question=entry.question,
            rater=self._rater(entry).key,
            verdict=verdict,
            origin="review" if batch else "import",
            sample=entry.sample,
            stage="assisted" if assisted else entry.stage,
            batch=batch.key if batch else None,
        )
        return replace(label, stage="assisted") if batch and self._is_informed(label) else label

    def _rescored(self, entry: Entry, verdict: Verdict) -> Verdict:
        """A row that names another version has the probability of that one's positive labels."""
        question, then = (
            self._version.rubric.questions[entry.question],
            self._versions.get(entry.rubric),
        )
        earlier = then and then.rubric.questions.get(entry.question)
        if (
            verdict.probability is None
            or not earlier
            or {*earlier.positive} == {*question.positive}
        ):
            return verdict
        return replace(
            verdict, probability=question.probability_of_positive(verdict.probabilities or {})
        )

    def _is_informed(self, label: Label) -> bool:
        """The review page has shown this person others' answers, and this one is new since."""
        rubric = self._version.rubric.name
        seen = self._store.reviews.first_seen(rubric, label.rater, label.trace) is not None
        return seen and label.stage == "blind" and label != self._store.labels.in_slot(label)

    def _with_id(self, entry: Entry, row: Row) -> Entry:
        """For a row without an id: that of the one trace which has its text."""
        if entry.set and entry.set not in self._stored_sets:
            raise BadRow(f"there is no set {quoted(entry.set)}")
        keys = self._index(self._set or entry.set or None).find(entry.text, repeated_texts(row))
        found = list(self._store.traces.read(sorted((keys & self._drawn) or keys)[:4]))
        if len(found) == 1:
            return replace(entry, trace=found[0].id, set=entry.set or found[0].set)
        names = listing([f"{trace.set}/{trace.id}" for trace in found[:3]])
        raise BadRow(
            (f"several traces have its text ({names})" if found else "no trace has its text")
            + (
                f", {quoted(entry.text)}; name the column of trace ids with "
                f"{flag('--map', 'trace=COLUMN')}"
            )
            + f", or one set with {flag('--set')}" * (len({trace.set for trace in found}) > 1)
        )

    def _trace(self, entry: Entry) -> int:
        if entry.set and self._set and entry.set != self._set:
            raise BadRow(
                f"its set is {quoted(entry.set)}, but {flag('--set')} is {self._set}; "
                f"to ignore the column, use {flag('--map', 'set=')}"
            )
        set_name, name = entry.set or self._set, quoted(entry.trace.strip())
        with_id = self._store.traces.with_id
        found = with_id(entry.trace) or with_id(as_name(entry.trace, "trace"))
        if set_name:
            found = {set_name: found[set_name]} if set_name in found else {}
        if not found:
            where = f" in the set {quoted(set_name)}" if set_name else ""
            raise BadRow(f"there is no trace {name}{where}{self._zeros_hint(entry.trace.strip())}")
        if self._batch:
            found = {name: key for name, key in found.items() if key in self._drawn}
            if not found:
                raise BadRow(f"the batch {self._batch.name} did not draw the trace {name}")
        if len(found) > 1:
            sets = listing(list(found))
            raise BadRow(
                f"the id {name} is in several sets ({sets}); choose one with {flag('--set')}"
            )
        ((home, key),) = found.items()
        self.sets[home] = None
        return key

    def _zeros_hint(self, trace_id: str) -> str:
        for zeros in range(1, 8 if trace_id.isdigit() else 0):
            if self._store.traces.with_id(padded := "0" * zeros + trace_id):
                return f'; there is "{padded}", so a spreadsheet may have dropped the zeros'
        return ""

    def _with_evidence(self, entry: Entry, key: int) -> Verdict:
        if not (entry.verdict.spans or entry.quotes or entry.marks):
            return entry.verdict
        return with_evidence(entry, self._text(key), self._version.rubric.questions[entry.question])

    def _rater(self, entry: Entry) -> Rater:
        key = (entry.rater, entry.kind, entry.fingerprint)
        if key not in self._raters:
            name, at, number = entry.rater.rpartition("@")
            versioned = at and name and number.isdecimal() and len(number) < 9
            if not (versioned and entry.kind == "judge"):
                name, number = entry.rater, ""
            fingerprinted = entry.rater_version if entry.fingerprint else None
            try:
                self._raters[key] = self._store.raters.adopt(
                    self._store.raters.spelled(name),
                    entry.kind,
                    fingerprint=entry.fingerprint if entry.kind == "judge" else "",
                    version=int(number) if number else fingerprinted,
                    current=not number,
                )
            except InputError as error:
                raise BadRow(str(error)) from None
        return self._raters[key]

    @property
    def names_a_batch(self) -> bool:
        return bool(self._batch) or any(self._batches)

    def warn(self, kind: RaterKind) -> None:
        """Says where the store differs from what the file or the command said."""
        stored = self._store.raters.all()
        for (name, own_kind, _), rater in self._raters.items():
            if str(stored[rater.key]).casefold() != name.casefold():
                log.warning(
                    "the file's %s is %s here: versions never pool", name, stored[rater.key]
                )
            if own_kind != kind:
                log.info("%s is a %s, as its rows say", name, own_kind)
        if not self._batch and (batches := [name for name in self._batches if name]):
            log.warning(
                f"some rows were answers to a review batch (%s); without {flag('--batch')} they "
                "lack its sampling weights, so figures from them are unweighted",
                listing(batches),
            )
        for rubric, count in self._rubrics.items():
            if rubric not in ("", self._version.rubric.name, str(self._version)):
                log.warning("%d labels name the rubric %s, not %s", count, rubric, self._version)
