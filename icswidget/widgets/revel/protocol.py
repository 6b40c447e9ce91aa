"""What the REVEL widget and its view say to each other."""

from typing import Any, Literal, NotRequired, TypedDict

from icswidget.data.display import Shown
from icswidget.widgets.protocol import ChangeRequest, Item, Option, QueryRequest, ReadRequest, Request, State


class MetricInfo(TypedDict):
    label: str
    help: str
    hasNull: bool


class MethodScores(TypedDict):
    """Each list has an entry for each metric."""

    label: str
    mean: list[float | None]
    low: list[float | None]  # the ends of the mean's 95% interval
    high: list[float | None]
    chance: list[float | None]
    missing: list[str | None]
    masks: float
    seconds: float
    warned: bool
    standing: Literal["preferred", "tied", "loses"] | None


class FeatureOutline(TypedDict):
    path: str
    centre: tuple[float, float]


class ShownFeatures(TypedDict):
    """Those of one input."""

    name: str | None  # if there are several
    first: int  # the number of its first feature among all
    count: int
    picture: NotRequired[Shown]
    signal: NotRequired[Shown]
    fill: NotRequired[Shown]
    regions: NotRequired[list[FeatureOutline]]  # of a volume, those of one layer of blocks
    layers: NotRequired[list[int]]  # for each slice
    windows: NotRequired[list[int]]
    words: NotRequired[list[str]]
    columns: NotRequired[list[tuple[str, str, str]]]  # name, value and fill


class Prescribed(TypedDict):
    removed: list[int]
    sentence: str


class MapAgreement(TypedDict):
    methods: tuple[str, str]
    opposed: list[int]  # the features on which the two contradict each other
    similarity: float | None


class ClassMaps(TypedDict):
    """For one class. The maps are by method and feature, and share one scale from -1 to 1."""

    heat: list[list[float]]  # by how much removing the feature lowers the class's log-odds
    scale: float  # the log-odds that a heat of 1 stands for
    importance: list[list[float]]  # the REVEL paper's
    sides: tuple[str, str]  # what a positive and a negative value speak for
    sentence: str  # on what drove the answer
    raising: list[int]  # the features that the sentence names
    lowering: list[int]
    pairs: list[MapAgreement]
    agreement: str  # of all pairs, in one line
    contradiction: str  # on the pair that agrees least


class MethodAdvice(TypedDict):
    """Which method to believe, for one example or over all. Its words are empty until the run is over."""

    metrics: list[MetricInfo]
    methods: list[MethodScores]
    verdict: str
    inBrief: str
    reasons: str
    differences: list[str]


class Explained(TypedDict):
    """All that is shown of one example at first."""

    index: int
    name: str
    inputs: list[ShownFeatures]
    names: list[str]  # of the features
    atFill: list[int]  # the features that equal their fill
    likely: list[int]  # classes, of which the first is that of the maps
    prediction: str
    maps: ClassMaps
    remedy: Prescribed  # the one prescription to follow
    prescriptions: list[Prescribed]  # by method
    advice: MethodAdvice


class FeatureRow(TypedDict):
    name: str
    size: float
    mean: float | None  # with its sign, for a feature that has no value to show the direction by
    dots: list[tuple[int, float, float, float | None, str]]  # example, attribution, offset, shade and value
    ends: tuple[str, str] | None  # the categories with the lowest and the highest mean attribution


class PlaceMap(TypedDict):
    """A signal's windows, a picture's cells or a volume's blocks, over all examples."""

    name: str | None  # of the input, if there are several
    shape: list[int]
    names: list[str]
    sizes: list[list[float]]  # by method and place
    means: list[list[float]]  # with their signs


class Overview(TypedDict):
    """The largest features over all examples, for one class."""

    rows: list[list[FeatureRow]]  # by method
    places: list[PlaceMap]
    captions: list[str]
    agreement: list[str]


class SweepPoint(TypedDict):
    """One setting. Each list has an entry for each method."""

    name: str
    label: str
    evaluations: float
    robustness: list[float | None]
    low: list[float | None]
    high: list[float | None]
    seconds: list[float]


class Sweep(TypedDict):
    shown: str
    settings: list[Option]
    advice: str
    byBudget: bool  # whether the points differ in their budget; otherwise they differ in their features
    points: list[SweepPoint]


class MethodChoice(TypedDict):
    label: str
    on: bool
    sigma: float | None


class Settings(TypedDict):
    features: str
    evaluations: float | int | None  # as it was typed
    methods: list[MethodChoice]


class Earlier(TypedDict):
    """Results at other settings, or of an earlier model, that can be shown again."""

    name: str
    label: str
    settings: Settings | None  # null if the model or the data has changed since


class RevelState(State):
    kind: Literal["revel"]
    partial: bool
    done: list[int]
    planned: int  # how many will be done when a partial run is over
    likely: list[int]  # classes to show over all examples, the default first; none if each example has its own
    sweep: Sweep | None
    settings: Settings
    howToRead: list[tuple[str, str]]
    described: str  # the settings, in words
    remarks: list[str]  # on the fill and the methods
    splits: list[Option]
    finer: str | None  # the one of `splits` to offer, where a large model got few features
    budget: int
    repeats: tuple[int, int]  # finished, and in all
    advice: MethodAdvice  # over all examples
    explained: Explained | None  # the example that came with the result
    earlier: list[Earlier]
    items: list[Item]


class Guess(TypedDict):
    """A class's probability, by the model and by each method."""

    target: int
    model: float  # over a background, its mean probability
    fitted: float | None  # by the logits that the methods are fitted to, where those give another
    methods: list[float]
    before: list[float]  # with nothing switched off: by the model, and then by each method


class RevelPage(ReadRequest[list[Item]], frozen=True):
    of: list[int]
    wire_name = "page"


class Scene(ReadRequest[Explained], frozen=True):
    of: int


class Heat(ReadRequest[ClassMaps], frozen=True):
    of: str  # "example:class"


class Overall(ReadRequest[Overview], frozen=True):
    of: int | None  # a class, or with null each example's own


class WhatIf(QueryRequest[list[Guess]], frozen=True):
    example: int
    off: list[int]
    target: int


class Estimate(QueryRequest[str | None], frozen=True):
    settings: Settings
    example: int | None


class Run(ChangeRequest, frozen=True):
    """One example or all, at these settings or with null at the present ones."""

    settings: Settings | None
    example: int | None


class Show(ChangeRequest, frozen=True):
    name: str  # of an entry in `earlier`, or of a sweep's setting


REQUESTS: list[type[Request[Any]]] = [RevelPage, Scene, Heat, Overall, WhatIf, Estimate, Run, Show]
