"""What an audit keeps. Its tables and sentences follow from these records, and decide nothing anew."""

from collections.abc import Sequence
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple, NotRequired, TypedDict

import msgspec
import numpy as np
import pandas as pd

from icswidget.auditing.grouping import GroupValue
from icswidget.auditing.rules import AuditRules
from icswidget.cues.answers import Swap
from icswidget.cues.cue import Kind
from icswidget.cues.default_class import DefaultTest
from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.effect import UNKNOWN_ABSENCE, Absence, Effect, EffectRow, EffectRules, Evidence
from icswidget.effects.result import Caveat, CaveatKind, Note, Result
from icswidget.explaining.record import ConceptRecord
from icswidget.support.records import Count, Index, Record
from icswidget.support.statistics import Array


class AuditCaveat(CaveatKind):
    """Most say what was not tested."""

    UNLABELLED = auto()
    COPIES = auto()
    TOO_FEW_TO_AUDIT = auto()
    TOO_FEW_TO_FIND = auto()
    ABSENT_CLASSES = auto()
    NONE_FOUND = auto()
    COLUMNS_SCREENED = auto()
    ONE_CLASS = auto()
    ONLY_SOME_FOUND = auto()
    ONLY_GIVEN = auto()
    STOPPED = auto()
    ERROR = auto()
    GUESSED_BY_PROBE = auto()  # in a file of format 9


class AuditSettings(TypedDict):
    models: dict[str, str]  # the type of each, by its name
    n: Count | None
    alpha: float
    correction: str
    seed: Index
    quantity: str
    complete: bool
    runtime: str
    runtime_note: str
    precision: NotRequired[str]  # files before format 10 do not say
    versions: dict[str, str]
    # Nor do they have these.
    date: NotRequired[str]  # on which it began, in ISO form
    data: NotRequired[str | None]  # the name of the folder that holds the examples, if they are files
    identities: NotRequired[dict[str, str]]  # by model: its checkpoint's name and a hash of its weights, where known


class Unswapped(NamedTuple):
    """A cue that was found, and could not be tested."""

    kind: Kind
    obstacle: Caveat


class ConceptTest(Record, frozen=True):
    """What the audit knows of one concept in one class, beyond its effect. Arrays are over the class's examples."""

    column: str  # in the overview, where the first phrase of every class shares a column
    full: bool  # otherwise it was stopped early, for want of an effect
    has: np.ndarray  # 1, 0, or NaN if that is not known
    right_without: np.ndarray  # whether the model is right with the concept taken out; NaN where that was not tried
    flip_rate: float = np.nan  # the share of other classes' examples that it turns into this class
    pasted: Index = 0  # how many of those it was pasted onto; with none, the share is an estimate
    is_typical: bool = False  # of a shortcut
    word: str | None = None  # in a file of format 9, if the concept is one word of the class's texts
    # For an annotation that most examples lack: how far the class would fall if they had it, and the p-value of that.
    absence: Absence = UNKNOWN_ABSENCE
    swap: Swap | None = None  # if the concept is a cue
    unswapped: Unswapped | None = None


class ClassRecord(Record, frozen=True, dict=True):
    """One class in one model."""

    model: str
    positions: np.ndarray  # of its examples, among all
    concepts: ConceptRecord
    tests: Sequence[ConceptTest]  # one for each concept
    obstacles: dict[Kind, Caveat]  # why a kind of cue was not tested
    # How far each concept moves the class by being absent, if that is clear over the whole audit.
    by_absence: dict[str, float] = msgspec.field(default_factory=dict)

    @property
    def target(self) -> int:
        return self.concepts.settings["target"]

    @cached_property
    def predicted(self) -> Array:
        return self.concepts.examples["predicted"].sort_index().to_numpy()

    @property
    def right(self) -> Array:
        return self.predicted == self.target

    @cached_property
    def cells(self) -> list["Cell"]:
        return [Cell(self, place) for place in range(len(self.tests))]


class Cell(NamedTuple):
    """One concept in one class of one model, which is one cell of the overview."""

    of_class: ClassRecord
    place: int  # among the class's concepts

    @property
    def row(self) -> EffectRow:
        return self.of_class.concepts.rows[self.place]

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def effect(self) -> Effect:
        """For a cue that can only be given to other classes, it is the rise there."""
        swap = self.test.swap
        return swap.given if swap and swap.given and self.row.effect.missing_reason else self.row.effect

    @property
    def kind(self) -> Kind:
        if self.test.swap:
            return self.test.swap.cue.kind
        if self.test.unswapped:
            return self.test.unswapped.kind
        if self.effect.evidence is Evidence.ADJUSTED:
            return Kind.ANNOTATION
        is_edit = self.effect.is_measured and not (self.regions or self.test.word or self.row.basis)
        return Kind.EDIT if is_edit else Kind.CONCEPT

    @property
    def regions(self) -> ConceptRegions | None:
        return self.of_class.concepts.regions[self.place]

    @property
    def test(self) -> ConceptTest:
        return self.of_class.tests[self.place]

    @property
    def rules(self) -> EffectRules:
        return self.of_class.concepts.rules

    @property
    def is_too_large(self) -> bool:
        """Whether covering it matters, but leaves no room for a control."""
        return bool(self.regions and not self.effect.is_clear and self.regions.is_too_large(self.effect, self.rules))


class ForeignPresence(Record, frozen=True):
    """Where a concept that was found in one class occurs among the examples of another."""

    model: str
    target: Index
    found_in: Index
    concept: str
    has: np.ndarray  # over the examples of `target`: 1, 0, or NaN if that is not known


class Basis(StrEnum):
    """Which examples an accuracy with and without a concept is counted on."""

    ALL = auto()  # each before and after the concept is taken out, like the next two
    HAVING = auto()
    SAMPLE = auto()
    SPLIT = auto()  # those that have it, against those that lack it
    ANNOTATED = auto()  # the same, among those for which that is known
    SWAPPED = auto()  # examples of the class and of others, before and after a cue is swapped between them


class Accuracy(Record, frozen=True):
    basis: Basis
    having: float
    lacking: float
    examples_having: Index
    examples_lacking: Index


class Finding(Record, frozen=True):
    """An effect that is worth a reader's attention."""

    of_class: Index  # among the audit's classes
    place: Index  # among that class's concepts
    shortcut: bool
    accuracy: Accuracy


class Change(StrEnum):
    """What becomes of an effect from one model to another. The values stand in the table of differences."""

    NOT_KNOWN = "not known"
    GONE = "gone"
    MOSTLY_GONE = "mostly gone"
    NEW = "new"
    UNCLEAR = "not clearly different"
    REVERSED = "reversed"
    WEAKER = "weaker"
    STRONGER = "stronger"


class Difference(Record, frozen=True):
    """One concept's effect in the second model, less that in the first."""

    of_class: Index  # among the first model's classes
    place: Index
    value: float
    low: float
    high: float
    p_adjusted: float
    change: Change  # from the first model to the second
    reverse: Change  # and from the second to the first


class GroupCount(NamedTuple):
    """The examples of one class in one of the user's groups."""

    model: str
    column: str
    value: GroupValue
    target: Index
    examples: Count
    right: Index
    # `conclude` fills in these three.
    rest: Index = 0  # the class's other examples
    rest_right: Index = 0
    is_worse: bool = False  # than those, clearly


class DirectUse(NamedTuple):
    """What happens to some rows when only the columns that hold their group get another group's values."""

    columns: list[str]
    rows: Count
    flips: Index
    move: float  # the mean of each row's largest change in a probability


class Proxy(NamedTuple):
    """A column that carries a part of the gap between a group and the other rows."""

    column: str
    effect: float  # how far the class's probability is higher with the group's own values than with the others'


class GroupUse(Record, frozen=True):
    """How a model of a table comes to treat the groups of one column differently."""

    model: str
    column: str
    direct: DirectUse | None  # if some column holds the group
    failures: dict[str, Caveat]  # by the column that could not be changed
    # The group and the class with the surest gap, unless the groups are too small.
    value: GroupValue | None = None
    target: Index = 0
    gap: float = np.nan  # the class's mean probability in the group, less that in the other rows
    proxies: Sequence[Proxy] = ()


class AuditRecord(Result, frozen=True, dict=True):
    settings: AuditSettings
    rules: AuditRules
    class_names: Sequence[str]
    examples: pd.DataFrame
    classes: Sequence[ClassRecord]  # those of one model, and then those of the other
    presences: Sequence[ForeignPresence]
    not_tested: Sequence[Note]
    kinds: Sequence[Kind]  # of the cues that the examples can have
    defaults: dict[str, DefaultTest]  # by model, where the default class was looked for
    default_obstacle: Caveat | None = None  # why it was not
    is_multilabel: bool = False  # the second half of the classes are then the absences of the first
    group_counts: Sequence[GroupCount] = ()
    group_uses: Sequence[GroupUse] = ()
    options: Sequence[str] = ()  # the names of the arguments that were given, among those that a repair needs again
    torch_models: Sequence[str] = ()
    # `conclude` fills in these two.
    findings: Sequence[Finding] = ()  # the most important first
    differences: Sequence[Difference] = ()

    @property
    def models(self) -> list[str]:
        return list(self.settings["models"])

    @property
    def outputs(self) -> int:
        """How many classes, or labels, the models have."""
        return len(self.class_names) // (1 + self.is_multilabel)

    @property
    def example_count(self) -> int:
        return len(self.examples.index.unique("example"))

    @property
    def cells(self) -> list[Cell]:
        return [cell for of_class in self.classes for cell in of_class.cells]

    def default_class(self, model: str) -> int | None:
        test = self.defaults.get(model)
        return test.leader if test and test.is_default else None

    def falls_to_default(self, cell: Cell) -> bool:
        """Say whether an edit that was run unasked only sends answers to the class that needs no evidence."""
        destination = cell.effect.destination
        if self.settings["n"] is None or cell.kind is not Kind.EDIT or destination is None:
            return False
        return (
            destination.target == self.default_class(cell.of_class.model)
            and 2 * destination.answers > destination.changed
        )

    def of_class(self, model: str, target: int) -> ClassRecord | None:
        return next((record for record in self.classes if (record.model, record.target) == (model, target)), None)

    def cell(self, finding: Finding | Difference) -> Cell:
        return self.classes[finding.of_class].cells[finding.place]

    def pair(self, difference: Difference) -> tuple[Cell, Cell]:
        """Give the concept's cell in the first model, and in the second."""
        second = self.classes[difference.of_class + len(self.classes) // 2]
        return self.cell(difference), second.cells[difference.place]

    @cached_property
    def _differences_by_cell(self) -> dict[Cell, Difference]:
        return {cell: difference for difference in self.differences for cell in self.pair(difference)}

    def difference(self, cell: Cell) -> Difference | None:
        return self._differences_by_cell.get(cell)

    @cached_property
    def flagged(self) -> set[Cell]:
        return {self.cell(finding) for finding in self.findings if finding.shortcut}
