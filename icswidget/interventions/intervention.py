"""Interventions, and the examples after one. Those are made as they are read, so few are in memory at a time."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.identity import digest
from icswidget.data.layouts.base import GridLayout
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.modalities.pictures import PICTURES, PREPROCESSED_PICTURES
from icswidget.data.modalities.tables import as_table
from icswidget.data.modality import Modality
from icswidget.data.preprocessor import Preprocessor
from icswidget.models.reading import as_dataset
from icswidget.support.checks import nearest
from icswidget.support.randomness import borrowed_generators
from icswidget.support.statistics import Array

# An example is edited a second time, to see that the edit is repeatable.
_ALL_CHECKED = 64  # the first so many are, which is all of a small dataset
_THEN_EVERY = 16  # and one in so many after them, which adds little to the cost
_FEWEST_REPEATS = 8  # in all; with fewer, a coin toss could easily fall the same way twice for every example


class EditError(ValueError):
    """An error whose message already names the edit and the example."""


@dataclass(frozen=True)
class Editing:
    """What an edit is applied to."""

    name: str
    examples: Dataset
    preprocessor: Preprocessor
    categories: Mapping[Any, Collection[Any]] = field(default_factory=dict)  # that the model's encoder knows, by column

    @property
    def title(self) -> str:
        return f"the examples after the edit {self.name!r}"

    @cached_property
    def parts(self) -> dict[Any, Any]:
        """The inputs of the first example."""
        return self.examples.modality.parts(self.examples.load(0), self.preprocessor)

    def has_input(self, kinds: Any) -> bool:
        return any(isinstance(part, kinds) for part in self.parts.values())

    def refusal(self, takes: str) -> TypeError:
        part = next(iter(self.parts.values()))
        kind = self.examples.modality.name
        if len(self.parts) == 1 and isinstance(part, GridLayout):
            kind += f" that is read as a {part.name}"
        return TypeError(
            f"The edit {self.name!r} is for {takes}, and {self.examples.describe(0)} is a {kind}. Choose another edit, "
            "or write one with ics.Edit(function)."
        )

    def require_known_categories(self, before: pd.DataFrame, after: pd.DataFrame) -> None:
        """An encoder may read a misspelt category as none at all, and the effect would then be of something else."""
        for name in self.categories:
            if name not in after.columns:
                continue
            known = [*self.categories[name], *before[name].unique()]
            unknown = after[name][after[name].notna() & ~after[name].isin(known)]
            if len(unknown):
                raise EditError(
                    f"The edit {self.name!r} sets the column {name!r} of row {unknown.index.tolist()[0]!r} to "
                    f"{unknown.tolist()[0]!r}, which is none of its categories. "
                    + nearest(str(unknown.iat[0]), map(str, self.categories[name]))
                )

    def require_one_each(self, count: int, what: str) -> None:
        if count != len(self.examples):
            raise ValueError(
                f"The edit {self.name!r} has {count:,} {what} for {len(self.examples):,} examples. "
                "Give one for each example, in the same order."
            )
        self.examples.require_order(f"the edit {self.name!r}")


class Way(StrEnum):
    """A change that tells whether an intervention's effect is due to what it takes out."""

    # These take out the same thing by other means, and so should have the same effect.
    CROPPED = auto()
    OTHER_FILL = auto()
    # These are shams: they are as strange as the intervention and take nothing out, and so should have none.
    COLOUR_DOUBLED = auto()
    TEXTURE_ADDED = auto()
    TILES_SLIPPED = auto()

    @property
    def is_sham(self) -> bool:
        return self in (Way.COLOUR_DOUBLED, Way.TEXTURE_ADDED, Way.TILES_SLIPPED)


class SecondWay(NamedTuple):
    way: Way
    edited: "Edited"  # the same examples, changed in that way


class TermVersions(NamedTuple):
    """The same examples, with some terms in one another's places."""

    rotations: Sequence["Edited"]  # each term replaced by the next, then by the one after that, and so on
    by_term: Mapping[str, "Edited"]  # that one term in the places of all

    def part(self, positions: Sequence[int]) -> "TermVersions":
        rotations = [version.part(positions) for version in self.rotations]
        return TermVersions(rotations, {term: version.part(positions) for term, version in self.by_term.items()})


@dataclass(frozen=True, eq=False)
class Edited:
    """A dataset after an intervention, item for item beside the one before it."""

    dataset: Dataset
    altered: Array  # whether the edit changed each example; an entry holds once that example has been read
    original: Dataset
    second: SecondWay | None = None  # for an intervention that may itself upset the model
    versions: TermVersions | None = None  # for a swap of terms, where `dataset` is only the first rotation

    @classmethod
    def of(cls, dataset: Dataset, altered: Array, original: Dataset) -> "Edited":
        """The changed items reach the model in the same form as the original ones."""
        return cls(replace(dataset, holds_numpy=original.holds_numpy, devices=original.devices), altered, original)

    def part(self, positions: Sequence[int]) -> "Edited":
        altered: Any = Lazy(len(positions), lambda row: self.altered[positions[row]])
        second = SecondWay(self.second.way, self.second.edited.part(positions)) if self.second else None
        versions = self.versions.part(positions) if self.versions else None
        return Edited(self.dataset.part(positions), altered, self.original.part(positions), second, versions)

    def checked_by(self, way: Way, edited: "Edited") -> "Edited":
        return replace(self, second=SecondWay(way, edited))


class Intervention(ABC):
    """A change that is made to each item of a dataset."""

    @abstractmethod
    def apply(self, dataset: Dataset, preprocessor: Preprocessor) -> Edited:
        """The changed items, in the same order. The dataset itself stays as it is."""


def seen_modality(modality: Modality) -> Modality:
    """The modality of items that have been through `preprocess`."""
    if modality.model_ready:
        return modality
    return PREPROCESSED_PICTURES if modality is PICTURES else ARRAYS


def items_to_edit(dataset: Dataset, preprocessor: Preprocessor, as_seen: bool) -> tuple[Modality, Callable[[int], Any]]:
    """The modality of the items that are edited, and how to read one. With `as_seen`, that is after `preprocess`."""
    if as_seen and not dataset.modality.model_ready:
        return seen_modality(dataset.modality), partial(preprocessor.sample, dataset)
    return dataset.modality, dataset.load


def each_item(editing: Editing, edit: Callable[[int, Any], Any], *, as_seen: bool = False) -> Edited:
    """Edit item by item. `edit` gets an example's position and the example; with `as_seen`, after `preprocess`."""
    examples = editing.examples
    modality, read = items_to_edit(examples, editing.preprocessor, as_seen)
    seeds = itertools.count()
    altered = np.zeros(len(examples), dtype=bool)
    checked: set[int] = set()

    def once(index: int, before: Any) -> Any:
        try:
            with borrowed_generators(next(seeds)):
                return modality.load(edit(index, before), examples.describe(index))
        except EditError:
            raise
        except Exception as error:
            raise EditError(
                f"The edit {editing.name!r} failed on {examples.describe(index)}: {type(error).__name__}: {error}"
            ) from error

    def fetch(index: int) -> Any:
        before = read(index)
        after = once(index, before)
        key = digest(after)
        altered[index] = key != digest(before)
        if index not in checked and (index < _ALL_CHECKED or index % _THEN_EVERY == 0):
            repeats = max(1, _FEWEST_REPEATS // len(examples))
            if any(digest(once(index, before)) != key for _ in range(repeats)):
                raise EditError(
                    f"The edit {editing.name!r} is not repeatable: it gave different results for "
                    f"{examples.describe(index)}. Make it seed its random numbers afresh for each item."
                )
            checked.add(index)
        return after

    dataset = Dataset.of(editing.title, modality, Store(Lazy(len(examples), fetch), computed=True), examples.names)
    return Edited.of(dataset, altered, examples)


def each_input(
    editing: Editing, kinds: Any, takes: str, edit: Callable[[int, Any, Any], Any], *, as_seen: bool = False
) -> Edited:
    """Edit each input that is an instance of `kinds`, which `takes` names.

    `edit` gets an example's position, the input's key and the input.
    """
    if not editing.has_input(kinds):
        raise editing.refusal(takes)
    modality = seen_modality(editing.examples.modality) if as_seen else editing.examples.modality

    def edit_item(index: int, item: Any) -> Any:
        parts = modality.parts(item, editing.preprocessor)
        edited = {key: edit(index, key, part) for key, part in parts.items() if isinstance(part, kinds)}
        return modality.with_parts(item, edited)

    return each_item(editing, edit_item, as_seen=as_seen)


def whole_table(editing: Editing, after: pd.DataFrame, columns: Collection[Any] | None = None) -> Edited:
    """The outcome of an edit that was made to all the rows at once, in any columns or in these alone."""
    before = as_table(editing.examples)
    after = after.set_axis(before.index)
    editing.require_known_categories(before, after)
    altered = np.zeros(len(before), dtype=bool)
    for name in before.columns if columns is None else columns:
        old, new = before[name], after[name]
        if not old.equals(new):
            altered |= [digest(a) != digest(b) for a, b in zip(old.tolist(), new.tolist(), strict=True)]
    return Edited(as_dataset(after, editing.title), altered, editing.examples)
