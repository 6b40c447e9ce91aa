"""What the concept widget and its view say to each other."""

from typing import Any, Literal, NotRequired, TypedDict

from msgspec import UNSET, UnsetType

from icswidget.inputs.modalities.base import Upload
from icswidget.inputs.previews import Preview
from icswidget.widgets.protocol import Change, Item, Option, Question, Read, Request, State


class Histogram(TypedDict):
    range: tuple[float, float]
    heights: list[float]


class Score(TypedDict):
    value: float
    range: tuple[float, float]
    chance: tuple[float, float]
    verdict: Literal["raises", "lowers", "within_null", "not_encoded"]
    words: str
    sentence: str
    shape: NotRequired[Histogram]  # of the null


class Row(TypedDict):
    name: str
    ics: Score
    tcav: Score
    spread: list[float]


class Scored(TypedDict):
    """An example without its preview, which an exported page holds once for all of its results."""

    index: int
    name: str
    predicted: int
    label: int | None
    value: float  # the class's probability
    coverage: str
    scores: list[Score]


class ConceptItem(Scored):
    preview: Preview


class LayerChoice(TypedDict):
    name: str
    cost: str | None  # the time that it would take, if it is not computed yet


class Choices(TypedDict):
    layers: list[LayerChoice]
    baselines: list[Option]
    mapLayer: str | None
    noMap: str | None  # why a model would draw no map either
    accepts: Upload | None


class ConceptState(State, Choices):
    kind: Literal["concepts"]
    target: int
    layer: str
    baseline: str
    quantity: str
    likely: list[int]
    rows: list[Row]
    coverage: str
    tcavNote: str | None
    orders: list[str | None]  # by probability, by how unusual, then by each concept; null ones are fetched
    mistakes: str | None
    items: list[ConceptItem]


class ExampleMaps(TypedDict):
    words: list[str] | None
    shape: list[int]
    values: list[list[float]]  # for each concept, from -1 to 1


class Cosine(TypedDict):
    name: str
    value: float
    alike: bool


class ConceptDetail(TypedDict):
    items: list[Preview]
    negatives: list[Preview]
    encoded: Score | None
    stability: str
    most: list[Item]
    least: list[Item]
    cosines: list[Cosine]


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


class Page(Read[list[ConceptItem]], frozen=True):
    of: list[int]


class Order(Read[str], frozen=True):
    of: int


class Detail(Read[ConceptDetail], frozen=True):
    of: int


class Maps(Question[ExampleMaps], frozen=True):
    of: int


class Grid(Question[list[GridColumn]], frozen=True):
    quiet = False


class Explain(Change, frozen=True):
    """A setting that is left out stays. Python may give whatever `explain` takes."""

    target: int | UnsetType = UNSET
    layer: str | UnsetType = UNSET
    baseline: str | UnsetType = UNSET

    @property
    def settings(self) -> dict[str, Any]:
        given = {"target": self.target, "layer": self.layer, "baseline": self.baseline}
        return {name: value for name, value in given.items() if value is not UNSET}

    def replaces(self, older: Request[Any]) -> bool:
        return isinstance(older, Explain) and older.settings.keys() <= self.settings.keys()


class Layer(Change, frozen=True):
    """Fit one more layer, and stay at the present one."""

    name: str


class Add(Change, frozen=True):
    name: str
    examples: tuple[int, ...] = ()
    boxes: tuple[Box, ...] = ()
    files: tuple[File, ...] = ()
    texts: tuple[str, ...] = ()


class Rename(Change, frozen=True):
    name: str
    to: str


class Remove(Change, frozen=True):
    name: str


class Examples(Change, frozen=True):
    files: tuple[File, ...] = ()
    texts: tuple[str, ...] = ()


REQUESTS: list[type[Request[Any]]] = [Page, Order, Detail, Maps, Grid, Explain, Layer, Add, Rename, Remove, Examples]
