"""A person's blindness over all batches, for what is shown by `show` or in a try."""

from collections.abc import Collection
from functools import cached_property
from typing import Self

from tracejury.annotate.review.links import login
from tracejury.annotate.review.session import ReviewSession
from tracejury.core.store import Store
from tracejury.core.store.links import Person
from tracejury.formats.cells import as_name, caseless


class Blindness:
    def __init__(self, store: Store, rubrics: Collection[str], person: Person) -> None:
        """`rubrics` are names. A person who is no rater yet has the key 0."""
        self._store, self._rubrics, self.person = store, set(rubrics), person

    @classmethod
    def named(cls, store: Store, rubrics: Collection[str], name: str | None) -> Self:
        """By default the login. As at the server, it is a lead unless invited as an annotator."""
        name = as_name(login() if name is None else name, "name")
        raters = store.raters.all().values()
        people = (Person(each.key, each.name, True) for each in raters if each.kind == "human")
        known = (p for p in (*store.links.people(), *people) if caseless(p.name) == caseless(name))
        return cls(store, rubrics, next(known, Person(0, name, True)))

    @cached_property
    def _desks(self) -> list[ReviewSession]:
        batches = (batch for rubric in self._rubrics for batch in self._store.batches.all(rubric))
        return [ReviewSession(self._store, batch, self.person) for batch in batches if batch.blind]

    @cached_property
    def awaiting(self) -> set[int]:
        """The traces that may yet need this person's blind answer or decision, with copies."""
        store, found = self._store, set[int]()
        for session in self._desks:
            due, seen = (
                session.queued,
                store.reviews.seen_by_name(session.rubric.name, self.person.name),
            )
            if self.person.lead:
                unfinished = (
                    key for key in session.turns.traces if not session.turns.complete(key)
                )
                due = due | store.copies.of({*unfinished, *session.in_dispute})
            found.update(key for key in due - seen if not session.saw_judges(key))
        return found

    def withhold(self, traces: Collection[int]) -> None:
        """Must precede saying that these are `awaiting`, which tells a lead of any dispute."""
        if self.person.lead:
            for session in self._desks:
                session.disputed(traces)

    def lose(self, traces: Collection[int]) -> None:
        """Must precede showing their labels."""
        if not traces:
            return
        for rubric in self._rubrics:
            if self.person.key:
                self._store.reviews.show(rubric, self.person.key, traces, "judges")
            else:
                self._store.reviews.show_by_name(rubric, self.person.name, traces)
