"""Finds where people disagree, or cannot tell, and no lead has decided."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tracejury.annotate.labels.rule import CurrentLabels
from tracejury.core.rubric import Question, Rubric, RubricVersion
from tracejury.core.store import Store
from tracejury.core.store.reviews import Said

_Answers = Mapping[str, str | None]
_NOT_ASKED = ""  # no label is empty


@dataclass(frozen=True)
class DisputeState:
    questions: list[str]
    settled: dict[str, str | None]
    """The other questions' labels, agreed or decided before."""
    people: set[int]
    blind: bool
    """The blind answers differ. If not, it takes the assisted ones to see the dispute."""
    answered: set[str]
    """The questions on which some person has said anything."""
    last: dict[str, str | None]
    """What people's last answers settle, which is what gold takes."""
    newest_answer: int
    needs_lead: bool
    """False with no open question, or only scores so close that their median will do."""


def disputes(
    store: Store, version: RubricVersion, traces: Sequence[int]
) -> dict[int, DisputeState]:
    """Those that need a lead, in the order of `traces`."""
    return {key: each for key, each in _states(store, version, traces).items() if each.needs_lead}


def state(store: Store, version: RubricVersion, trace: int) -> DisputeState:
    """Also of a trace with no open question. What is settled goes by the blind answers first."""
    return _states(store, version, [trace])[trace]


def _states(store: Store, version: RubricVersion, traces: Sequence[int]) -> dict[int, DisputeState]:
    current = CurrentLabels(store, version)
    said: dict[int, list[Said]] = defaultdict(list)
    for each in store.reviews.said(traces):
        if current.holds(each.question, each.rubric):
            said[each.trace].append(each)
    return {trace: _dispute(version.rubric, said[trace]) for trace in traces}


def _dispute(rubric: Rubric, said: list[Said]) -> DisputeState:
    decisions = _standing(each for each in said if each.ruling)
    answers = [each for each in said if not each.ruling]
    corrected = _corrected(decisions, answers)
    states, serious = [], []
    # The blind answers measure the judges, and the last ones make the gold: both need settling.
    for blind in (True, False):
        people = _by_person(each for each in answers if each.stage == "blind" or not blind)
        rulings = {n: each.label for n, each in decisions.items() if blind or n not in corrected}
        questions, agreed, needs_lead = [], dict(rulings), False
        for name, question in rubric.questions.items():
            if name in rulings or _ruled_out(question, agreed):
                continue
            given = {
                _NOT_ASKED if _ruled_out(question, own) else own[name]
                for own in people.values()
                if name in own or _ruled_out(question, own)
            }
            if len(given) > 1 or None in given or name in corrected:
                questions.append(name)
                needs_lead |= name in corrected or not _close(question, given)
            elif given - {_NOT_ASKED}:
                agreed[name] = given.pop()
        states.append((questions, agreed, set(people), blind))
        serious += states[-1:] * needs_lead
    first = next((state for state in (*serious, *states) if state[0]), states[0])
    newest = max((each.key for each in answers), default=0)
    return DisputeState(*first, {each.question for each in said}, agreed, newest, bool(serious))


def _close(question: Question, given: set[str | None]) -> bool:
    if not (question.scale and given <= question.labels.keys()):
        return False
    points = [int(label) for label in given if label]
    return max(points) - min(points) <= question.tolerance


def _standing(said: Iterable[Said]) -> dict[str, Said]:
    """The last on each question, unless that was withdrawn."""
    last = {each.question: each for each in said}
    return {name: each for name, each in last.items() if not each.withdrawn}


def _corrected(decisions: Mapping[str, Said], answers: Iterable[Said]) -> set[str]:
    """The decided questions to which a later check of spans gave another label."""
    checks = {(each.rater, each.question): each for each in answers if each.check}
    return {
        name
        for (_, name), check in checks.items()
        if (ruling := decisions.get(name))
        and check.key > ruling.key
        and check.label != ruling.label
    }


def _by_person(answers: Iterable[Said]) -> dict[int, _Answers]:
    people: dict[int, dict[str, str | None]] = defaultdict(dict)
    for each in answers:
        people[each.rater][each.question] = each.label
    return dict(people)


def _ruled_out(question: Question, answers: _Answers) -> bool:
    conditions = question.conditions.items()
    return any(name in answers and answers[name] not in wanted for name, wanted in conditions)
