"""Replies to a lead who edits a rubric. Only `save` touches its file."""

from tracejury.annotate.review.blindness import Blindness
from tracejury.annotate.review.text_index import name_of
from tracejury.annotate.rubrics import editor
from tracejury.annotate.rubrics.editor import Unsaved, changed_lines, merged
from tracejury.annotate.rubrics.versions import rubric_carry
from tracejury.core.errors import InputError
from tracejury.core.reading import ReadText, has_text
from tracejury.core.rubric import parse_rubric
from tracejury.core.toml import TomlError
from tracejury.web.context import Visit
from tracejury.web.messages import Edited, Named, NewExample, Note, OnTrace, Reset
from tracejury.web.views import Json


def unsaved(visit: Visit) -> Unsaved:
    return Unsaved(visit.workspace, visit.person.key)


def _draft(visit: Visit, name: str) -> Edited:
    """The person's unsaved text; else the file; else, if that is gone, its last version."""
    if (work := unsaved(visit).get(name)).text is not None:
        return Edited(name=name, text=work.text, base=work.base)
    if (text := editor.file_text(visit.workspace, name)) is not None:
        return Edited(name=name, text=text, base=text)
    if versions := visit.store.rubrics.versions(name):
        text = editor.version_text(visit.workspace, versions[-1])
        return Edited(name=name, text=text, base=None)
    raise InputError(f'There is no rubric "{name}".')


def _checked(visit: Visit, draft: Edited) -> Json:
    name, text, base = draft.name, draft.text, draft.base
    found: Json = {
        "unsaved": text != base,
        "outdated": editor.file_text(visit.workspace, name) != base,
        "changed": changed_lines(base, text) if base else [],
    }
    try:
        rubric = parse_rubric(text, name)
    except TomlError as error:
        return found | {"mistake": {"line": error.line, "problem": error.problem}}
    saved = editor.parsed(base, name)
    return found | {
        "mistake": None,
        "notes": rubric.notes,
        "reworded": [
            each
            for each, question in (saved.questions.items() if saved else ())
            if each not in rubric.questions or question.meaning != rubric.questions[each].meaning
        ],
    }


def _kept(visit: Visit, draft: Edited, text: str) -> Json:
    """The draft with this text, for the editor to show."""
    return {"text": text, "base": draft.base} | check(
        visit, draft.model_copy(update={"text": text})
    )


def read(visit: Visit, about: Named) -> Json:
    draft = _draft(visit, about.name)
    return {"text": draft.text, "base": draft.base} | _checked(visit, draft)


def check(visit: Visit, draft: Edited) -> Json:
    """It keeps the text too, mistakes and all."""
    unsaved(visit).keep(draft.name, draft.text, draft.base)
    return _checked(visit, draft)


def save(visit: Visit, draft: Edited) -> Json:
    version = editor.save(visit.workspace, draft.name, draft.text, base=draft.base)
    unsaved(visit).keep(draft.name, None, None)
    return read(visit, draft) | {"version": str(version)}


def merge(visit: Visit, draft: Edited) -> Json:
    """Takes in what was changed in the file since the edit began."""
    now = editor.file_text(visit.workspace, draft.name)
    text = draft.text if now is None else merged(draft.base or "", draft.text, now)
    return _kept(visit, draft.model_copy(update={"base": now}), text)


def reset(visit: Visit, wanted: Reset) -> Json:
    """Drops the unsaved text. The reply is empty if that was all there was of the rubric."""
    name, now = wanted.name, editor.file_text(visit.workspace, wanted.name)
    if wanted.version is not None:
        version = visit.workspace.rubric(f"{name}@{wanted.version}")
        text = editor.version_text(visit.workspace, version)
        return _kept(visit, Edited(name=name, text=text, base=now), text)
    unsaved(visit).keep(name, None, None)
    return read(visit, wanted) if now is not None or visit.store.rubrics.versions(name) else {}


def begin(visit: Visit, new: Named) -> Json:
    text = editor.blank(new.name)
    known = (*visit.workspace.rubric_names(), *visit.store.rubrics.names(), *unsaved(visit).names())
    for name in known:
        if name.casefold() == new.name.casefold():
            raise InputError(f"There is a rubric called {name} already.")
    unsaved(visit).keep(new.name, text, None)
    return {}


def add_note(visit: Visit, sent: Note) -> Json:
    draft = _draft(visit, sent.name)
    return _kept(visit, draft, editor.with_note(draft.text, sent.name, sent.note))


def example_form(visit: Visit, about: OnTrace) -> Json:
    """For each question of the draft that applies, the trace's texts that an example would have."""
    rubric = parse_rubric(_draft(visit, about.name).text, about.name)
    trace = visit.store.traces.get(about.trace)
    questions = [
        {
            "name": name,
            "ask": question.ask,
            "labels": list(question.labels),
            "several": question.kind == "pick-all",
            "texts": {"prompt": trace.prompt}
            | {each: ReadText(trace, each).text for each in ([r] if isinstance(r, str) else r)},
        }
        for name, question in rubric.written.items()
        if has_text(trace, r := question.reads)
    ]
    if not questions:
        raise InputError(f"This trace has no text that {about.name} reads.")
    return {"questions": questions}


def add_example(visit: Visit, sent: NewExample) -> Json:
    draft, trace = _draft(visit, sent.name), visit.store.traces.get(sent.trace)
    texts = {str(name): text for name, text in sent.texts.items()}
    text = editor.with_example(
        draft.text, sent.name, trace, texts=texts, labels=sent.labels, why=sent.why
    )
    return _kept(visit, draft, text)


def carry(visit: Visit, about: Named) -> Json:
    carried = rubric_carry(visit.workspace, editor.check_name(about.name)).carried
    return {"carried": sum(carried.values())}


def flags(visit: Visit, about: Named) -> Json:
    """Not those of test groups, nor others' on traces that await this person's answer."""
    store, person = visit.store, visit.person
    every, awaiting = store.flags.all(about.name), Blindness(store, [about.name], person).awaiting
    test, raters = store.traces.in_split([f.trace for f in every], "test"), store.raters.all()
    shown = [
        flag
        for flag in reversed(every)
        if flag.trace not in test and (flag.rater == person.key or flag.trace not in awaiting)
    ]
    return {
        "left_out": len(every) - len(shown),
        "flags": [
            {
                "trace": flag.trace,
                "name": None if flag.trace in awaiting else name_of(trace),
                "rater": str(raters[flag.rater]),
                "question": flag.question,
                "text": flag.comment,
            }
            for flag, trace in zip(shown, store.traces.read(f.trace for f in shown), strict=True)
        ],
    }
