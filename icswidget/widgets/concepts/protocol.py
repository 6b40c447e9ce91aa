"""What the concept widget and its view say to each other."""

from typing import Any, Literal, NotRequired, TypedDict

from msgspec import UNSET, UnsetType

from icswidget.cav.record import Distinction
from icswidget.data.display import Preview
from icswidget.data.modality import Upload
from icswidget.widgets.differences import Pieces
from icswidget.widgets.protocol import ChangeRequest, Item, Option, QueryRequest, ReadRequest, Request, State
from icswidget.widgets.revel.protocol import Explained


class Histogram(TypedDict):
    range: tuple[float, float]
    heights: list[float]


class Score(TypedDict):
    value: float | None
    range: tuple[float, float] | None
    chance: tuple[float, float] | None
    verdict: Literal["raises", "lowers", "within_null", "not_encoded", "not_tested"]
    words: str
    sentence: str
    shape: NotRequired[Histogram]  # of the null
    rough: NotRequired[bool]  # an unadjusted effect
    control: NotRequired[float | None]  # of a discovered concept


class Region(TypedDict):
    input: str  # the name of the one that it lies on, if there are several
    shape: list[int]  # of a grid, or the number of words or columns
    inside: str  # 0 or 1 for each of those


class FoundFacts(TypedDict):
    """What only a discovered concept has."""

    facts: str
    unstable: bool
    kept: bool
    suggestion: str | None


class ConceptRow(TypedDict):
    name: str
    title: str  # what it is, if it was found and has only a number for a name
    found: FoundFacts | None
    best: list[int]  # the examples that show it best, which come with the state
    pictures: list[Preview]  # some of its own items
    columns: list[str]  # of a table, that it is about
    measurable: bool  # whether an example that its test left out can be measured on request
    reading: str
    effect: Score
    ics: Score
    tcav: Score
    effectSpread: list[float]
    spread: list[float]  # of the ICS
    edit: str | None  # if there is an edited example to show, its caption
    mapNote: str | None  # why it has no map, or why its map may mislead


class Scored(TypedDict):
    """An example without its preview, which an exported page holds once for all of its results."""

    index: int
    name: str
    predicted: int
    label: int | None
    value: float  # the class's probability
    coverage: str
    scores: list[Score]
    effects: list[Score]
    regions: list[Region | None]
    words: list[str] | None  # that regions lie on


class ConceptItem(Scored):
    preview: Preview


class LayerChoice(TypedDict):
    name: str
    cost: str | None  # the time that it would take, if it is not computed yet


class ColumnChoice(TypedDict):
    name: str
    values: list[str]  # some that it takes, if it holds categories


class EditChoices(TypedDict):
    ready: list[Option]
    box: bool
    stretch: bool  # of a signal's time
    words: bool
    columns: list[ColumnChoice]


class FindChoices(TypedDict):
    count: int  # of concepts in the latest search, or the default
    most: int
    paste: bool  # whether there are other classes to paste onto, and that has not been done
    names: bool  # whether the concepts are of a kind that names can be suggested for


class PhraseChoices(TypedDict):
    pools: list[Option]
    encoder: str
    missing: str | None  # how to install what phrases need


class PhraseMatch(TypedDict):
    name: str
    preview: Preview


class Section(TypedDict):
    heading: str
    rows: list[int]
    minor: bool  # it may be folded away


class Ranking(TypedDict):
    """The rows by one score."""

    answer: str
    axis: str  # what a bar is
    sections: list[Section]


class Rankings(TypedDict):
    effect: Ranking
    ics: Ranking
    tcav: Ranking


class Choices(TypedDict):
    layers: list[LayerChoice]
    baselines: list[Option]
    mapLayer: str | None
    noMap: str | None  # why a model would draw no map either
    accepts: Upload | None
    edits: EditChoices | None
    finding: FindChoices | None
    phrases: PhraseChoices | None


class ConceptState(State, Choices):
    kind: Literal["concepts"]
    partial: bool  # checks are still filling in, and only the rows can be shown
    held: list[int] | None  # the examples that an exported page holds, if not all
    target: int
    subject: str  # that class, as it stands in a sentence
    layer: str
    baseline: str
    foundIn: list[str]  # the layers of the found concepts
    quantity: str
    classifies: bool  # otherwise its outputs are plain numbers, which LIME and SHAP are not scored on
    leading: Literal["effect", "ics"]  # the score to show first
    rankings: Rankings
    howToRead: list[tuple[str, str]]
    removed: str | None  # a sentence on what Undo would bring back
    likely: list[int]
    rows: list[ConceptRow]
    coverage: str
    tcavNote: str | None
    orders: dict[str, str | None]  # of the examples that have a number, by `Order.of`; null ones are fetched
    mistakes: str | None
    items: list[ConceptItem]


class Changed(TypedDict):
    preview: Preview
    pieces: tuple[Pieces, Pieces] | None  # of a text, before and after


class ExampleMaps(TypedDict):
    input: str  # the name of the one that they lie on, if there are several
    words: list[str] | None
    shape: list[int]  # along time, over a picture, or for each slice on show
    values: list[list[float] | None]  # for each concept that has directions, from -1 to 1


class Cosine(TypedDict):
    name: str
    value: float
    alike: bool


class ConceptDetail(TypedDict):
    items: list[Preview]
    negatives: list[Preview]
    distinctions: list[Distinction] | None  # for rows and texts
    effect: list[str]  # sentences
    encoded: Score | None
    noIcs: str | None
    stability: str | None
    most: list[Item]
    least: list[Item]
    cosines: list[Cosine]


class Trait(TypedDict):
    """A concept or a cue that an example has."""

    title: str
    words: str
    flagged: bool
    concept: int | None  # its row, if it is one of this class's


class Reasons(TypedDict):
    """Why the model answers as it does for one example."""

    explained: Explained
    traits: list[Trait]
    noTraits: str


class GridCell(Score):
    survives: bool  # the correction over the whole grid


class GridColumn(TypedDict):
    layer: str
    cells: list[GridCell]


class Box(TypedDict):
    example: int
    edges: list[float]  # left, top, right and bottom, from 0 to 1


class File(TypedDict):
    name: str
    data: str  # in base64


class ConceptPage(ReadRequest[list[ConceptItem]], frozen=True):
    of: list[int]
    wire_name = "page"


class Order(ReadRequest[str], frozen=True):
    of: str  # "probability", or a score and then "unusual" or a concept's position, as in "ics/2"


class Detail(ReadRequest[ConceptDetail], frozen=True):
    of: int


class After(ReadRequest[Changed | None], frozen=True):
    """An example as a concept's edit leaves it."""

    of: tuple[int, int]


class Local(QueryRequest[list[Score]], frozen=True):
    """The effects on an example that some tests left out."""

    of: int


class Maps(QueryRequest[ExampleMaps], frozen=True):
    of: int


class Why(QueryRequest[Reasons], frozen=True):
    """LIME and SHAP for an example's predicted class against its true one. A `first` look has one repeat."""

    of: int
    first: bool = False
    quiet = False


class LayerGrid(QueryRequest[list[GridColumn]], frozen=True):
    """The ICS at each of the explainer's layers."""

    wire_name = "grid"
    quiet = False


class Search(QueryRequest[list[PhraseMatch]], frozen=True):
    """The pictures that a phrase would choose, the best first."""

    text: str
    pool: str
    quiet = False


class Explain(ChangeRequest, frozen=True):
    """A setting that is left out stays. Python may give whatever `explain` takes."""

    target: int | UnsetType = UNSET
    layer: str | UnsetType = UNSET
    baseline: str | UnsetType = UNSET

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"target": self.target, "layer": self.layer, "baseline": self.baseline}
        return {name: value for name, value in settings.items() if value is not UNSET}

    def replaces(self, older: Request[Any]) -> bool:
        return isinstance(older, Explain) and older.settings.keys() <= self.settings.keys()


class Layer(ChangeRequest, frozen=True):
    """Fit one more layer, and stay at the present one."""

    name: str


class Add(ChangeRequest, frozen=True):
    name: str
    examples: tuple[int, ...] = ()
    boxes: tuple[Box, ...] = ()
    files: tuple[File, ...] = ()
    texts: tuple[str, ...] = ()


class Measure(ChangeRequest, frozen=True):
    """Add an edit: one that is `ready`, a `box` to cover, a `stretch` of time to flatten, a `column` to set or to
    shuffle, or a `word` to replace."""

    name: str
    ready: str | None = None
    box: list[float] | None = None
    stretch: tuple[float, float] | None = None
    column: int | None = None
    value: str | None = None
    word: str = ""
    replacement: str = ""


class AddPhrase(ChangeRequest, frozen=True):
    name: str
    text: str
    pool: str
    without: tuple[str, ...] = ()


class Find(ChangeRequest, frozen=True):
    """Discover concepts, in the place of the discovered ones that are not kept."""

    count: int


class Merge(ChangeRequest, frozen=True):
    names: tuple[str, ...]
    to: str = ""  # a name for the whole; by default, those that the user gave to the parts


class Keep(ChangeRequest, frozen=True):
    name: str
    kept: bool = True


class Paste(ChangeRequest, frozen=True): ...


class Suggest(ChangeRequest, frozen=True): ...


class Rename(ChangeRequest, frozen=True):
    name: str
    to: str


class Remove(ChangeRequest, frozen=True):
    name: str


class Examples(ChangeRequest, frozen=True):
    files: tuple[File, ...] = ()
    texts: tuple[str, ...] = ()


class Omit(ChangeRequest, frozen=True):
    """Leave an example out. Its position is that in the state whose key is `of`."""

    example: int
    of: str


class Undo(ChangeRequest, frozen=True):
    """Take back the last removal or merge."""


REQUESTS: list[type[Request[Any]]] = [
    *(ConceptPage, Order, Detail, After, Local, Why, Maps, LayerGrid, Search),
    *(Explain, Layer, Add, Measure, Rename, Remove, Examples, Omit, Undo),
    *(AddPhrase, Find, Merge, Keep, Paste, Suggest),
]
