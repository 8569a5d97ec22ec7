"""What the browser may send. Offsets are code points, and `trace` is the store's key."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tracejury.core.store.drafts import Form

Key = Annotated[int, Field(ge=0, lt=2**53)]
Comment = Annotated[str, Field(max_length=20_000)]


class Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class About(Message):
    trace: Key


class Look(About):
    insist: bool = False
    drawn: bool | None = None
    test: bool = True
    ask: bool = False
    """Withholds labels that the person has not seen yet."""


class After(Message):
    after: Key = 0
    """A dispute to put off."""


class Before(Message):
    trace: Key = 0
    form: Form


class Skip(Message):
    skip: Key = 0


class ChoiceMessage(Message):
    label: str | None
    """None is "can't tell"."""
    spans: list[tuple[Key, Key]] = Field(default=[], max_length=1000)


class AnswerMessage(About):
    choices: dict[str, ChoiceMessage]
    comment: Comment = ""
    seconds: float = Field(ge=0)
    basis: Key | None = None


class DraftMessage(About):
    form: Form
    basis: Key
    content: dict[str, Any] | None
    """None drops the draft."""


class Unclear(About):
    question: str
    comment: Comment


class Cell(Message):
    """Of a confusion table: the judge `said` one label, and the reference's was `truth`."""

    question: str
    judge: str
    said: str
    truth: str
    reference: str | None = None


class Filtered(Message):
    text: str = Field(default="", max_length=1000)
    rater: Key | None = None
    differs_from: Key | None = None
    question: str | None = None
    label: str | None = None
    disagreement: bool = False
    flagged: bool = False
    set: str | None = None
    cell: Cell | None = None
    drawn: bool | None = None
    test: bool = True


class Search(Filtered):
    after: Key = 0
    ask: bool = False
    """Withholds a list that would tell of labels which the person has not seen yet."""


class Figures(Message):
    reference: str | None = None
    insist: bool = False


class Draw(Message):
    size: Key
    answers: float = Field(default=1, ge=1, le=1000)
    set: str | None = None
    adaptive: bool = False


class Invitation(Message):
    name: str = Field(max_length=1000)
    lead: bool | None = None
    read_all: bool | None = None


class Export(Message):
    what: Literal["gold", "labels"]
    format: Literal["csv", "jsonl"]
