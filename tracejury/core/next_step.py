"""What to do next, as a record. These are the steps that follow from counts alone, without reading
a label; `annotate/measure/advice.py` has the order of all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tracejury.core.hints import Hint, command
from tracejury.core.records import Batch
from tracejury.core.store import Store

StepKind = Literal[
    "import", "judge", "review", "stale", "sample", "adjudicate", "people", "measure", "export"
]


@dataclass(frozen=True)
class NextStep:
    kind: StepKind
    text: str
    command: str
    """As the shell takes it."""
    batch: str | None = None

    @classmethod
    def of(cls, kind: StepKind, text: str, hint: Hint, batch: Batch | None = None) -> "NextStep":
        return cls(kind, text, hint.shell, batch.name if batch else None)

    @property
    def is_open(self) -> bool:
        """Whether the figures wait for it."""
        return self.kind not in ("people", "export")


def import_step() -> NextStep:
    return NextStep.of("import", "There are no traces yet.", command("import traces", "FILE"))


def judge_step(text: str, rubric: str, judge: str | None, flags: Sequence[str] = ()) -> NextStep:
    hint = command("judge", "--rubric", rubric, "--judge", judge or "MODEL", *flags)
    return NextStep.of("judge", text, hint)


def review_step(store: Store, batches: Sequence[Batch]) -> NextStep | None:
    """For the newest of these batches that lacks an answer."""
    for batch in reversed(batches):
        complete = store.batches.answered(batch) - store.reviews.awaiting_more(batch)
        if complete < batch.size:
            text = (
                f"Finish the review: {complete:,} of the {batch.size:,} traces in {batch.name} "
                "have their answers."
            )
            return NextStep.of("review", text, command("review serve", batch.name), batch)
    return None
