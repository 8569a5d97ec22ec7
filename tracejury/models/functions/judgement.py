"""What a function may return as a judge. Anything doubtful is an error, never a guess."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from tracejury.core.rubric import Question
from tracejury.formats.verdicts import UNSURE
from tracejury.models.interface import encodable


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Judgement:
    """A label with its grounds. A dict with these keys will do too."""

    label: str | None
    """A function may give "can't tell", which is None here."""
    quotes: Sequence[str] = ()
    """Passages of the trace, which are placed in it as any judge's are."""
    probability: float | None = None
    """Of a positive label, whichever label was given. Unused where there are no such labels."""
    rationale: str = ""


_CHECK = TypeAdapter(Judgement)


def judgements_of(returned: object, question: Question) -> list[Judgement]:
    """For a pick-all: one for each label that applies, from a list of them or from just one."""
    alone = isinstance(returned, str | Mapping) or hasattr(returned, "label")
    several = returned if isinstance(returned, Iterable) and not alone else [returned]
    return [judgement_of(each, question) for each in several]


def judgement_of(returned: object, question: Question) -> Judgement:
    """From a label, a dict, or any record with a `label`. A ValueError says what is wrong."""
    if isinstance(returned, Mapping):
        given = dict(returned)
    elif hasattr(returned, "label"):
        given = {each.name: getattr(returned, each.name, None) for each in fields(Judgement)}
    else:
        given = {"label": returned}
    said = given.get("label")
    label = question.label_spelled(str(said)) if isinstance(said, str | Real) else None
    if label is None and str(said).strip().casefold() not in UNSURE:
        known = ", ".join(question.labels)
        raise ValueError(f'the label {said!r:.60} is not one of {known}, or "can\'t tell"')
    try:
        found = _CHECK.validate_python(
            {name: value for name, value in given.items() if value is not None} | {"label": label}
        )
    except ValidationError as error:
        first = error.errors()[0]
        known = ", ".join(each.name for each in fields(Judgement))
        raise ValueError(f"{first['loc'][0]}: {first['msg']} (a judgement has {known})") from None
    if found.probability is not None and not 0 <= found.probability <= 1:
        raise ValueError(f"the probability {found.probability} is not between 0 and 1")
    quotes = [encodable(quote) for quote in found.quotes]
    probability = found.probability if question.positive else None
    return replace(
        found, quotes=quotes, probability=probability, rationale=encodable(found.rationale)
    )
