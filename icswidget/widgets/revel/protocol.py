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


class Agreement(TypedDict):
    methods: tuple[str, str]
    opposed: list[int]  # the features on which the two contradict each other
    sentence: str


class ClassMaps(TypedDict):
    """For one class. The maps are by method and feature, and each runs from -1 to 1."""

    heat: list[list[float]]  # by how much removing the feature lowers the class's log-odds
    scales: list[float]  # for each method, the log-odds that a heat of 1 stands for
    importance: list[list[float]]  # the REVEL paper's
    agreement: list[Agreement]


class Explained(ClassMaps):
    """Its maps are for the model's own class."""

    index: int
    name: str
    inputs: list[ShownFeatures]
    names: list[str]  # of the features
    atFill: list[int]  # the features that equal their fill
    likely: list[int]  # classes, the model's own first
    prediction: str
    prescriptions: list[Prescribed]


class RadarScene(TypedDict):
    methods: list[MethodScores]
    verdict: str
    reasons: str
    differences: list[str]
    example: Explained | None


class FeatureRow(TypedDict):
    name: str
    size: float
    mean: float | None  # with its sign, for a feature that has no value to show the direction by
    dots: list[tuple[int, float, float, float | None, str]]  # example, attribution, offset, shade and value
    ends: tuple[str, str] | None  # the categories with the lowest and the highest mean attribution


class Overview(TypedDict):
    """The largest features over all examples, for one class."""

    rows: list[list[FeatureRow]]  # by method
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
    evaluations: int | None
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
    likely: list[int]  # classes to show over all examples, the default first
    sweep: Sweep | None
    settings: Settings
    howToRead: list[tuple[str, str]]
    described: str  # the settings, in words
    remarks: list[str]  # on the fill and the methods
    splits: list[Option]
    finer: str | None  # the one of `splits` to offer, where a large model got few features
    budget: int
    repeats: tuple[int, int]  # finished, and in all
    metrics: list[MetricInfo]
    scenes: dict[str, RadarScene]  # "all", and by example those that came with the result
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


class Scene(ReadRequest[RadarScene], frozen=True):
    of: int


class Heat(ReadRequest[ClassMaps], frozen=True):
    of: str  # "example:class"


class Overall(ReadRequest[Overview], frozen=True):
    of: int  # a class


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
