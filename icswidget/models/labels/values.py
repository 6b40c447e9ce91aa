"""Labels that are indices, names or one-hot rows."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from icswidget.models.classes import (
    class_at,
    folder_classes,
    numbered_classes,
)
from icswidget.models.labels.doubts import Inference, doubt_about
from icswidget.support.checks import nearest
from icswidget.support.progress import warn
from icswidget.support.statistics import Array
from icswidget.support.wording import first_few

NO_LABEL = -1
_AS_TEXT = "Pass the labels as the classes' names, in text."
_FROM_ONE = Inference("The labels were taken to count from 1", "Pass indices from 0, or names.", unsure=True)


@dataclass(frozen=True)
class Labels:
    """The examples' true classes, and how they were arrived at."""

    classes: Sequence[int]  # for each example, an index or NO_LABEL
    inference: Inference | None = None  # set if icswidget did the matching, and not the user
    notes: tuple[str, ...] = ()
    known: bool = False  # they have been checked against the model's answers already

    @property
    def array(self) -> Array:
        return np.array(self.classes, dtype=int)

    def take(self, positions: Iterable[int | None]) -> "Labels":
        """Pick the labels at these positions. None stands for an example that has no label."""
        return replace(self, classes=[NO_LABEL if at is None else self.classes[at] for at in positions])

    def checked(self, predicted: Array, names: Sequence[str]) -> list[str]:
        """Give the notes on these labels. A matching of ours that the model's answers put in doubt is refused."""
        doubt = None if self.known else doubt_about(self.array, predicted, names, self.inference)
        if not doubt:
            return list(self.notes)
        if self.inference:
            raise ValueError(doubt)
        return [*self.notes, warn(doubt)]


def plain_value(label: Any) -> Any:
    """Give a label as a Python value, and None for one that is missing."""
    if hasattr(label, "tolist"):
        label = label.tolist()
    if isinstance(label, list | tuple):
        return plain_value(label[0]) if len(label) == 1 else [plain_value(part) for part in label]
    missing = label is None or label is pd.NA or label == "" or (isinstance(label, float) and math.isnan(label))
    return None if missing else label


def is_hot(label: Any) -> bool:
    return isinstance(label, list) and all(part in (0, 1) for part in label)


def has_several(rows: Sequence[Any]) -> bool:
    """Tell whether these plain values are rows of 0 and 1, of which some mark several classes."""
    return all(map(is_hot, rows)) and any(sum(row) > 1 for row in rows)


def single_value(label: Any) -> Any:
    """Give the position of a one-hot label, and any other as it is."""
    label = plain_value(label)
    if is_hot(label) and sum(label) <= 1:
        return label.index(1) if sum(label) else None
    return label


def from_values(labels: Sequence[Any], names: Sequence[str]) -> Labels | None:
    """Find the class of each index, name or one-hot row. Multi-hot labels give no class to an example."""
    rows = [plain_value(label) for label in labels]
    if has_several(rows):
        return None
    hot_rows = [row for row in rows if is_hot(row)]
    width = next((len(row) for row in hot_rows if len(row) != len(names)), None)
    if width:
        raise ValueError(f"A one-hot label has {width} entries, and the model has {len(names)} classes. Give one each.")
    values = [single_value(row) for row in rows]
    if all(isinstance(value, str) and value.isdecimal() for value in values) and not set(values) <= set(names):
        values = [int(value) for value in values]  # as a text file holds indices

    by_number: dict[float, int] = {}
    inference = None
    if not hot_rows:
        by_number, inference = _numbering({value for value in values if isinstance(value, numbers.Real)}, names)
    by_text = folder_classes([value for value in values if isinstance(value, str)], names, numbered=False)

    def class_of(place: int, value: Any) -> int:
        if isinstance(value, numbers.Real) and value in by_number:
            return by_number[float(value)]
        if value is None or value == NO_LABEL:
            return NO_LABEL
        named = by_text.get(value) if isinstance(value, str) else None
        return class_at(value, names, f"Label {place}") if named is None else named

    notes = (warn("The labels count from 1, so label 1 is read as the first class."),) if inference is _FROM_ONE else ()
    return Labels([class_of(place, value) for place, value in enumerate(values)], inference, notes)


def _numbering(values: set[Any], names: Sequence[str]) -> tuple[dict[float, int], Inference | None]:
    """Give the class that each number stands for, if these are no indices."""
    named = numbered_classes(names)
    count = len(names)
    labels = values if NO_LABEL in named else values - {NO_LABEL}
    if labels and labels <= named.keys():
        could_be_indices = all(number in range(count) for number in labels)
        if not could_be_indices or all(named[number] == number for number in labels):
            return named, None
        if named.keys() == set(range(count)):  # such as 0, 1, 10, 11, 2, which is how ImageFolder sorts them
            return {}, Inference("The labels were read as positions, and not as names", _AS_TEXT)
        return named, Inference("The labels were read as names, and not as positions", _AS_TEXT, unsure=True)
    if values == {-1, 1} and count == 2:
        raise ValueError(
            "The labels are -1 and 1, and -1 could be the first class or no label. Pass class_names=[-1, 1] for the "
            "former, or write None for an example that has no label."
        )
    if count in labels and all(number in range(1, count + 1) for number in labels):
        return {float(index + 1): index for index in range(count)}, _FROM_ONE
    return {}, None


def from_table(table: pd.DataFrame, names: Sequence[str]) -> Labels | None:
    """Read one column of labels, or a column for each class."""
    if table.shape[1] == 1:
        return from_values(table.iloc[:, 0].tolist(), names)
    rows = table.to_numpy().tolist()
    if not all(is_hot(plain_value(row)) for row in rows):
        raise ValueError(
            f"labels is a table with the columns {first_few([*map(repr, table.columns)])}. Pass the one that holds "
            "the class, or a column of 0 and 1 for each class."
        )
    if any(sum(row) > 1 for row in rows):
        return None
    columns = [str(column) for column in table.columns]
    places = [single_value(row) for row in rows]
    classes = column_classes(columns, names)
    if None not in classes:
        return Labels([NO_LABEL if place is None else classes[place] for place in places])
    misplaced = any(index not in (None, place) for place, index in enumerate(classes))
    if misplaced or len(columns) != len(names):
        odd = columns[classes.index(None)]
        raise ValueError(f"The labels' column {odd!r} is no class of the model. {nearest(odd, names)} Rename it.")
    inference = Inference("The labels' columns were matched to the classes in order", "Name them for the classes.")
    return Labels([NO_LABEL if place is None else place for place in places], inference)


def column_classes(columns: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Find each column's class. `get_dummies` puts one prefix before all the names, as in "label_cat"."""
    readings = [columns]
    for end, letter in enumerate(columns[0], 1):
        if letter in "_=" and all(column.startswith(columns[0][:end]) for column in columns):
            readings.append([column[end:] for column in columns])
    matchings = []
    for reading in readings:
        class_of = folder_classes(reading, names)
        matchings.append([class_of.get(column) for column in reading])
    return min(matchings, key=lambda classes: classes.count(None))
