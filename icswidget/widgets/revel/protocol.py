"""What the REVEL widget and its view say to each other."""

from typing import Any, Literal, NotRequired, TypedDict

from icswidget.inputs.previews import Shown
from icswidget.widgets.protocol import Change, Item, Option, Question, Read, Request, State


class MetricInfo(TypedDict):
    label: str
    help: str
    hasNull: bool


class MethodScores(TypedDict):
    """Each list has an entry for each metric."""

    label: str
    mean: list[float | None]
    low: list[float | None]
    high: list[float | None]
    chance: list[float | None]
    missing: list[str | None]
    masks: float
    seconds: float
    warned: bool


class Region(TypedDict):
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
    regions: NotRequired[list[Region]]  # of a volume, those of one layer of blocks
    layers: NotRequired[list[int]]  # for each slice
    windows: NotRequired[list[int]]
    words: NotRequired[list[str]]
    columns: NotRequired[list[tuple[str, str, str]]]  # name, value and fill


class Prescribed(TypedDict):
    removed: list[int]
    sentence: str


class Explained(TypedDict):
    index: int
    name: str
    inputs: list[ShownFeatures]
    likely: list[int]  # classes, the model's own first
    prediction: str
    heat: list[list[float]]  # by method and feature, from -1 to 1, for the model's own class
    prescriptions: list[Prescribed]


class RadarScene(TypedDict):
    methods: list[MethodScores]
    advice: str
    differences: list[str]
    example: Explained | None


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
    settings: Settings
    described: str  # the settings, in words
    splits: list[Option]
    finer: str | None  # the one of `splits` to offer, where a large model got a coarse grid
    budget: int
    repeats: tuple[int, int]  # finished, and in all
    metrics: list[MetricInfo]
    scenes: dict[str, RadarScene]  # "all", and by example those that came with the result
    earlier: list[Earlier]
    items: list[Item]


class Guess(TypedDict):
    """A class's probability, by the model and by each method."""

    target: int
    model: float
    methods: list[float]


class Page(Read[list[Item]], frozen=True):
    of: list[int]


class Scene(Read[RadarScene], frozen=True):
    of: int


class Heat(Read[list[list[float]]], frozen=True):
    of: str  # "example:class"


class WhatIf(Question[list[Guess]], frozen=True):
    example: int
    off: list[int]
    target: int


class Estimate(Question[str | None], frozen=True):
    settings: Settings
    example: int | None


class Run(Change, frozen=True):
    """One example or all, at these settings or with null at the present ones."""

    settings: Settings | None
    example: int | None


class Show(Change, frozen=True):
    name: str  # of an entry in `earlier`


REQUESTS: list[type[Request[Any]]] = [Page, Scene, Heat, WhatIf, Estimate, Run, Show]
