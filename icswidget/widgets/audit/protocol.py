"""What the audit widget and its view say to each other. A sheet is one class in one model."""

from typing import Any, Literal, TypedDict

from icswidget.data.display import Preview
from icswidget.report.checklist import CheckState
from icswidget.report.verdicts import Level
from icswidget.widgets.concepts.protocol import Reasons, Region, Score
from icswidget.widgets.protocol import QueryRequest, ReadRequest, Request, State


class Picture(TypedDict):
    """An example that shows a concept."""

    index: int  # among its class's
    name: str
    preview: Preview
    region: Region | None
    words: list[str] | None  # that the region lies on
    after: Preview | None  # an edit


class Sample(TypedDict):
    """What a found concept looks like, where a sentence only has its number."""

    picture: Picture
    description: str | None  # of words, or of a group of rows


class Answered(TypedDict):
    """An input, with what the model says of it."""

    preview: Preview
    pieces: list[tuple[str, bool]] | None  # of a text or a cell, each with whether the swap changes it
    answer: str
    wrong: bool


class SwappedExample(TypedDict):
    sheet: int | None  # of its own class, if that was audited
    index: int  # among that class's examples
    name: str
    before: Answered
    after: Answered


class AccuracyBar(TypedDict):
    label: str
    accuracy: float
    given: float | None  # on the same examples, if a cue was swapped in them
    detail: str


class CheckLine(TypedDict):
    title: str
    state: CheckState
    sentences: list[str]
    pictures: list[tuple[str, Preview]]  # each with its caption


class NextSteps(TypedDict):
    remedy: str  # in the data
    lines: str  # of Python


class FindingCard(TypedDict):
    sheet: int
    concept: str
    title: str
    size: str  # its number, in a few words
    sentence: str
    more: str  # the rest of its reading
    shortcut: bool
    columns: list[str]  # of a table, that the concept is about
    pictures: list[Picture]
    swapped: list[SwappedExample]  # of a cue
    nextSteps: NextSteps | None  # of a flag


class Verdict(TypedDict):
    level: Level
    headline: str
    reason: str


class OverviewCell(TypedDict):
    concept: str
    label: str | None  # what it is, unless its column says so
    picture: Picture | None  # of a found concept that matters
    effect: float | None
    state: Literal["clear", "unclear", "rough", "glance", "wide", "lacking", "missing"]
    absent: float | None  # how far it moves the class by being absent from its examples
    shortcut: bool


class Sheet(TypedDict):
    model: int
    target: int
    examples: int
    accuracy: float
    cells: list[OverviewCell | None]  # by column
    found: list[OverviewCell]  # its own concepts, which share no column with another class's


class Confusion(TypedDict):
    """The matrix of one model. With many classes, it has those with the most mistakes."""

    rows: list[int]
    columns: list[int]
    counts: list[list[int]]  # each row ends with the count for all other classes
    totals: list[int]
    caption: str
    largest: tuple[int, int] | None  # the commonest mistake: the true class, and the predicted one


class MistakeDetail(TypedDict):
    sheet: int | None
    title: str
    sentences: list[str]
    concepts: list[Sample | None]  # for each sentence
    count: int  # of the examples that can be shown
    columns: list[str]  # of a table, that the sentences blame
    pictures: list[Picture]  # one page of them


class TextTable(TypedDict):
    caption: str
    head: list[str]
    rows: list[list[str]]
    concepts: list[Sample | None]  # for each row, or empty


class AuditState(State):
    kind: Literal["audit"]
    partial: bool  # the work is going on
    complete: bool
    title: str
    provenance: str
    models: list[str]
    classWords: list[str]  # each class as it stands in a sentence
    verdicts: list[Verdict]  # by model
    alerts: list[str]  # on the groups, and on what changed between two models
    headlines: list[str]
    accuracies: list[AccuracyBar]  # as given, and with each flagged cue swapped
    checklist: list[CheckLine]
    findings: list[FindingCard]
    findingCount: int
    shortList: int  # how many findings to show at first
    mistakesOnAPage: int
    columns: list[str]
    sheets: list[Sheet]
    confusions: list[Confusion]  # by model
    groups: TextTable  # by concept
    gaps: list[str]  # between the user's groups
    byGroup: list[TextTable]
    changes: list[TextTable]  # from one model to the other
    howToRead: list[tuple[str, str]]
    notTested: list[str]
    method: str


class Open(ReadRequest[Any], frozen=True):
    """A sheet as the state of a concept widget. In an exported page, it is that widget's whole page."""

    of: int


class Within(ReadRequest[Any], frozen=True):
    """What a sheet's concept widget asks."""

    of: int
    op: str
    args: dict[str, Any]


class Mistake(ReadRequest[MistakeDetail], frozen=True):
    """A cell of the confusion matrix, by its model, true class and predicted class, and a page of its examples."""

    of: tuple[int, int, int, int]


class Local(QueryRequest[list[Score]], frozen=True):
    """The effects on an example that some tests left out, by its sheet and its position there."""

    of: tuple[int, int]


class Why(QueryRequest[Reasons], frozen=True):
    """As in the concept widget, for an example by its sheet and its position there."""

    of: tuple[int, int]
    first: bool = False
    quiet = False


REQUESTS: list[type[Request[Any]]] = [Open, Within, Mistake, Local, Why]
