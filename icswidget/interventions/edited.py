"""Examples after an edit. They are made when they are read, so that only a few are in memory at a time."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.identity import digest
from icswidget.data.layouts.base import Field
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.modalities.base import Modality
from icswidget.data.modalities.pictures import PICTURES, PREPROCESSED_PICTURES
from icswidget.data.modalities.tables import as_table
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.reading import as_dataset
from icswidget.support.checks import nearest
from icswidget.support.randomness import borrowed_generators
from icswidget.support.statistics import Array

_ALL_CHECKED, _THEN_EVERY = 64, 16  # which examples are edited a second time, to see that the edit is repeatable


class EditError(ValueError):
    """Its message already names the edit and the example."""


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

    def refusal(self, takes: str) -> TypeError:
        part = next(iter(self.parts.values()))
        kind = self.examples.modality.name
        kind += f" that is read as a {part.name}" if len(self.parts) == 1 and isinstance(part, Field) else ""
        return TypeError(
            f"The edit {self.name!r} is for {takes}, and {self.examples.describe(0)} is a {kind}. Choose another edit, "
            "or write one with ics.Edit(function)."
        )

    def require_known_categories(self, before: pd.DataFrame, after: pd.DataFrame) -> None:
        """An encoder may read a misspelt category as none at all, and the effect would then be of something else."""
        for name in filter(after.columns.__contains__, self.categories):
            known = [*self.categories[name], *before[name].unique()]
            if len(unknown := after[name][after[name].notna() & ~after[name].isin(known)]):
                raise EditError(
                    f"The edit {self.name!r} sets the column {name!r} of row {unknown.index.tolist()[0]!r} to "
                    f"{unknown.tolist()[0]!r}, which is none of its categories. "
                    + nearest(str(unknown.iat[0]), map(str, self.categories[name]))
                )

    def require_one_each(self, given: int, what: str) -> None:
        if given != len(self.examples):
            raise ValueError(
                f"The edit {self.name!r} has {given:,} {what} for {len(self.examples):,} examples. "
                "Give one for each example, in the same order."
            )
        self.examples.require_order(f"the edit {self.name!r}")


@dataclass(frozen=True, eq=False)
class Edited:
    dataset: Dataset
    altered: Array  # whether the edit changed each example; an entry holds once that example has been read
    original: Dataset


def each_item(editing: Editing, edit: Callable[[int, Any], Any], *, as_seen: bool = False) -> Edited:
    """`edit` gets an example's position and a loaded copy of it; with `as_seen`, its copy after `preprocess`."""
    examples, draws = editing.examples, count()
    modality = seen_modality(examples.modality) if as_seen else examples.modality
    preprocessed = modality is not examples.modality
    altered, checked = np.zeros(len(examples), dtype=bool), set[int]()

    def once(index: int, before: Any) -> Any:
        try:
            with borrowed_generators(next(draws)):
                return modality.load(edit(index, before), examples.describe(index))
        except EditError:
            raise
        except Exception as error:
            raise EditError(
                f"The edit {editing.name!r} failed on {examples.describe(index)}: {type(error).__name__}: {error}"
            ) from error

    def fetch(index: int) -> Any:
        before = editing.preprocessor.sample(examples, index) if preprocessed else examples.load(index)
        after = once(index, before)
        key = digest(after)
        altered[index] = key != digest(before)
        if index not in checked and (index < _ALL_CHECKED or index % _THEN_EVERY == 0):
            # With few examples, a coin toss could easily fall the same way twice for all of them.
            if any(digest(once(index, before)) != key for _ in range(max(1, 8 // len(examples)))):
                raise EditError(
                    f"The edit {editing.name!r} is not repeatable: it gave different results for "
                    f"{examples.describe(index)}. Make it seed its random numbers afresh for each item."
                )
            checked.add(index)
        return after

    dataset = Dataset.of(editing.title, modality, Store(Lazy(len(examples), fetch), computed=True), examples.names)
    return Edited(replace(dataset, holds_numpy=examples.holds_numpy, devices=examples.devices), altered, examples)


def seen_modality(modality: Modality) -> Modality:
    """That of items which have been through `preprocess`."""
    return modality if modality.model_ready else PREPROCESSED_PICTURES if modality is PICTURES else ARRAYS


def each_input(
    editing: Editing, kinds: Any, takes: str, edit: Callable[[int, Any], Any], *, as_seen: bool = False
) -> Edited:
    """`edit` gets an example's position and each of its inputs that is an instance of `kinds`, which `takes` names."""
    if not any(isinstance(part, kinds) for part in editing.parts.values()):
        raise editing.refusal(takes)
    modality = seen_modality(editing.examples.modality) if as_seen else editing.examples.modality

    def one(index: int, item: Any) -> Any:
        parts = modality.parts(item, editing.preprocessor).items()
        return modality.with_parts(item, {key: edit(index, part) for key, part in parts if isinstance(part, kinds)})

    return each_item(editing, one, as_seen=as_seen)


def whole_table(editing: Editing, after: pd.DataFrame) -> Edited:
    """For an edit that is made to all the rows at once."""
    before = as_table(editing.examples)
    after = after.set_axis(before.index)
    editing.require_known_categories(before, after)
    altered = np.zeros(len(before), dtype=bool)
    for name, old in before.items():
        if not old.equals(new := after[name]):
            altered |= [digest(a) != digest(b) for a, b in zip(old.tolist(), new.tolist(), strict=True)]
    return Edited(as_dataset(after, editing.title), altered, editing.examples)
