"""`review export`: a batch as a blind spreadsheet, which `import labels --batch` reads back."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tracejury.annotate.review.layout import (
    HOW_TO_READ,
    Script,
    askable,
    asking,
    condition,
    context,
    definitions,
    shown_in_steps,
    spoken,
)
from tracejury.core.errors import InputError
from tracejury.core.files import replacing
from tracejury.core.hints import command
from tracejury.core.outputs import checked_output
from tracejury.core.progress import log
from tracejury.core.question import NONE
from tracejury.core.reading import reads_name
from tracejury.core.records import Trace
from tracejury.core.rubric import Question, Rubric
from tracejury.core.workspace import Workspace
from tracejury.formats.tables.delimited import write_delimited
from tracejury.formats.tables.workbooks import cell_pieces, write_form

_UNSURE = "can't tell"
_TEXTS = ("system", "prompt", "text", "tool_calls", "steps")
_ANSWERS = ("label", "evidence", "comment")
_WIDTHS = {"question": 22, "ask": 44, "label": 13, "evidence": 30, "comment": 30, "text": 100}
_WIDTHS["steps"] = _WIDTHS["text"]
_WIDTHS |= {"trace": 0, "set": 0}  # hidden, since an id or a set's name can give a label away
_HOW = f"""\
Fill in the column "label" of every row that applies, or write "{_UNSURE}".
For evidence, copy the words from the text exactly. Several quotes go in a list: ["one", "two"].
A long text goes on in the next columns. Open a cell, or the formula bar, to read all of it.
Leave the hidden columns and the last one as they are: they say which trace a row is about."""
_PICK_ALL = (
    f'Write the labels with ; between them, or "{NONE}". '
    "Give each quote a line of its own, after its label and a colon."
)


@dataclass(frozen=True, kw_only=True)
class Sheet:
    path: Path
    batch: str
    rubric: str
    traces: int
    rows: int
    continued: int
    """Traces with a text too long for one cell, which goes on in the next columns."""


def review_export(workspace: Workspace, batch: str | None = None, *, out: str | Path) -> Sheet:
    """Writes a batch as a blind spreadsheet (.xlsx or .csv) for one person to fill in."""
    path, store = checked_output(out, workspace.path), workspace.store
    suffix, chosen = path.suffix.lower(), store.batches.named(batch)
    if suffix not in (".csv", ".xlsx"):
        raise InputError(f"cannot write {path}; end its name in .xlsx or .csv")
    if chosen.purpose == "spans":
        raise InputError(
            f"{chosen.name} is a batch of spans; check them with {command('review serve')}"
        )
    if path.exists():
        raise InputError(f"{path} exists, and may hold answers; remove it, or give another name")
    version = store.rubrics.get(chosen.rubric_version)
    rubric, queue = version.rubric, [member.trace for member in store.batches.queue(chosen)]
    rows = [row for trace in store.traces.read(queue) for row in _rows(rubric, trace)]
    used = {name for row in rows for name in row}
    pieces = (_piece(name, number) for name in _TEXTS for number in range(len(used)))
    texts = [name for name in pieces if name in used]
    columns = [*texts, "question", "ask", *_ANSWERS, "trace", "set", "batch"]
    cells = [{name: row.get(name, "") for name in columns} | {"batch": chosen.name} for row in rows]
    with replacing(path) as partial:
        if suffix == ".csv":
            write_delimited(partial, columns, cells, ",")
        else:
            scales = {
                name: [] if q.kind == "pick-all" else [*q.labels, _UNSURE]
                for name, q in rubric.written.items()
            }
            write_form(
                partial,
                {name: _WIDTHS.get(name.split()[0], 40) for name in columns},
                cells,
                choices=("label", [scales[row["question"]] for row in rows]),
                notes=[piece for note in _notes(rubric) for piece in cell_pieces(note)],
            )
    later = {_piece(name, 1) for name in _TEXTS}
    continued = len({(row["set"], row["trace"]) for row in rows if later & row.keys()})
    if continued:
        log.warning("text too long for a cell goes on in further columns (traces: %d)", continued)
    return Sheet(
        path=path,
        batch=chosen.name,
        rubric=str(version),
        traces=len(queue),
        rows=len(rows),
        continued=continued,
    )


def _piece(name: str, number: int) -> str:
    return f"{name} (part {number + 1})" if number else name


def _rows(rubric: Rubric, trace: Trace) -> Iterator[dict[str, str]]:
    in_steps = shown_in_steps(rubric, trace)
    for name in dict.fromkeys(map(rubric.written_as, askable(rubric, trace))):
        question = rubric.written[name]
        if in_steps:
            texts = {"steps": Script(trace, {name: question}).text}
        else:
            texts = context(trace) | {"text": question.text_of(trace).text}
        row = {"question": name, "ask": _ask(question, in_steps=in_steps)}
        for title, text in texts.items():
            row |= {_piece(title, at): piece for at, piece in enumerate(cell_pieces(text))}
        yield row | {"trace": trace.id, "set": trace.set}


def _ask(question: Question, *, in_steps: bool = False) -> str:
    read = reads_name(question.reads)
    where = f"Go by the {read}. {HOW_TO_READ}" if in_steps else f"The text is the {read}."
    only = [f"Leave it empty unless {condition(question)}."] if question.when else []
    labels = (f"{label}: {meaning}" for label, meaning in definitions(question).items())
    how = [_PICK_ALL] if question.kind == "pick-all" else []
    return "\n".join([f"{asking(question)} {where}", *only, *labels, *how])


def _notes(rubric: Rubric) -> list[str]:
    asks = [f"{spoken(name)}\n{_ask(question)}" for name, question in rubric.written.items()]
    return [_HOW, rubric.instructions, *asks, *rubric.notes]
