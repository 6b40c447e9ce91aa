"""The examples' true classes, however the user holds them. Every entry point reads its labels here."""

import math
import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from icswidget.inputs.frames import as_pandas
from icswidget.inputs.matching import INDEX, match_by_name, require_same_order
from icswidget.inputs.sources import Source
from icswidget.inputs.streams import collect
from icswidget.inputs.wrappers import Entry, Listing
from icswidget.models.classes import (
    are_nameless,
    class_at,
    folder_classes,
    numbered_classes,
    unmatched_folders,
)
from icswidget.models.label_check import Inference, doubt_about
from icswidget.support.checks import nearest
from icswidget.support.progress import warn
from icswidget.support.statistics import Array
from icswidget.support.wording import first_few

NO_LABEL = -1
_LOOKED_AT = 256  # of a dataset's items, each of which must be read to see its label
_BY_FOLDER = "Pass class_names= in the order of the model's outputs, or say which class each is, as in labels={}."
_AS_TEXT = "Pass the labels as the classes' names, in text."


class UnmatchedError(ValueError):
    """A dataset's own labels are no classes of the model."""


@dataclass(frozen=True)
class Labels:
    classes: Sequence[int]  # for each example, an index or NO_LABEL
    inference: Inference | None = None  # set if icswidget did the matching, and not the user
    notes: tuple[str, ...] = ()
    known: bool = False  # they have been checked against the model's answers already

    @property
    def array(self) -> Array:
        return np.array(self.classes, dtype=int)

    def take(self, positions: Iterable[int | None]) -> "Labels":
        """None stands for an example that has no label."""
        return replace(self, classes=[NO_LABEL if at is None else self.classes[at] for at in positions])

    def checked(self, predicted: Array, names: Sequence[str]) -> list[str]:
        """The notes on these labels. A matching of ours that the model's answers put in doubt is refused."""
        doubt = None if self.known else doubt_about(self.array, predicted, names, self.inference)
        if doubt and self.inference:
            raise ValueError(doubt)
        return [*self.notes, *([warn(doubt)] if doubt else [])]


UNLABELLED = Labels(())  # as `labels`, for the rest of the package: the examples' own are not wanted


def read_labels(labels: Any, source: Source, names: Sequence[str], needed: bool = False) -> Labels | None:
    """`labels` is the user's argument. If they are not `needed`, a dataset's own that fit no class are left out."""
    if isinstance(labels, Labels):
        return labels if labels.classes else None
    labels = as_pandas(labels)
    if labels is not None and not isinstance(labels, Mapping):
        return _from_argument(labels, source, names)
    if labels and (by_file := _from_files(pd.Series(labels, dtype=object), source, names, folders_first=True)):
        return by_file
    try:
        if source.labels:
            return _from_dataset(labels or {}, source, names)
    except UnmatchedError as error:
        if needed:
            raise
        warn(f"What stands beside the inputs in {source.title} is not used, as it is no class of the model. {error}")
        return None
    if source.folders:
        return _from_folders(labels or {}, source.folders, names, needed)
    if labels is not None:
        raise TypeError("labels is a dict, which is for subfolders or file names. Give a list with a label for each.")
    return None


def are_multi_hot(labels: Any, source: Source) -> bool:
    """Whether some example has several labels at once, which shows a multi-label model."""
    labels = as_pandas(labels)
    if labels is None and source.labels and _is_hot(_plain(source.labels[0])):
        rows = [source.labels[index] for index in range(0, len(source), 1 + len(source) // _LOOKED_AT)]
    elif isinstance(labels, pd.DataFrame):
        rows = labels.select_dtypes(["number", "bool"]).to_numpy().tolist()
    else:
        rows = list(labels) if isinstance(labels, list | tuple) or getattr(labels, "ndim", 0) > 0 else []
    values = [_plain(row) for row in rows]
    return all(map(_is_hot, values)) and any(sum(row) > 1 for row in values)


# One label.


def _plain(label: Any) -> Any:
    """As a Python value, and None for one that is missing."""
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, list | tuple):
        return _plain(label[0]) if len(label) == 1 else [_plain(part) for part in label]
    missing = label is None or label is pd.NA or label == "" or (isinstance(label, float) and math.isnan(label))
    return None if missing else label


def _is_hot(label: Any) -> bool:
    return isinstance(label, list) and all(part in (0, 1) for part in label)


def _single(label: Any) -> Any:
    """The position of a one-hot label, and any other as it is."""
    label = _plain(label)
    if _is_hot(label) and sum(label) <= 1:
        return label.index(1) if sum(label) else None
    return label


# Labels that are indices or names.


def _from_values(given: Sequence[Any], names: Sequence[str], by_position: bool = False) -> Labels | None:
    """`by_position` says that numbers are known to be indices. Multi-hot labels give no class to an example."""
    rows = [_plain(label) for label in given]
    if all(map(_is_hot, rows)) and any(sum(row) > 1 for row in rows):
        return None
    if width := next((len(row) for row in rows if _is_hot(row) and len(row) != len(names)), None):
        raise ValueError(f"A one-hot label has {width} entries, and the model has {len(names)} classes. Give one each.")
    values = [_single(row) for row in rows]
    seen = {value for value in values if isinstance(value, numbers.Real)}
    is_indexed = by_position or any(map(_is_hot, rows))
    by_number, inference = ({}, None) if is_indexed else _numbering(seen, names)
    texts = folder_classes([value for value in values if isinstance(value, str)], names, numbered=False)

    def index(place: int, value: Any) -> int:
        if isinstance(value, numbers.Real) and value in by_number:
            return by_number[float(value)]
        if value is None or value == NO_LABEL:
            return NO_LABEL
        found = texts.get(value) if isinstance(value, str) else None
        return class_at(value, names, f"Label {place}") if found is None else found

    notes = (warn("The labels count from 1, so label 1 is read as the first class."),) if inference is _FROM_ONE else ()
    return Labels([index(place, value) for place, value in enumerate(values)], inference, notes)


_FROM_ONE = Inference("The labels were taken to count from 1", "Pass indices from 0, or names.", unsure=True)


def _numbering(seen: set[Any], names: Sequence[str]) -> tuple[dict[float, int], Inference | None]:
    """The class that each number stands for, if these are no indices."""
    named, count = numbered_classes(names), len(names)
    known = seen if NO_LABEL in named else seen - {NO_LABEL}
    if known and known <= named.keys():
        could_be_indices = all(number in range(count) for number in known)
        if not could_be_indices or all(named[number] == number for number in known):
            return named, None
        if named.keys() == set(range(count)):  # such as 0, 1, 10, 11, 2, which is how ImageFolder sorts them
            return {}, Inference("The labels were read as positions, and not as names", _AS_TEXT)
        return named, Inference("The labels were read as names, and not as positions", _AS_TEXT, unsure=True)
    if seen == {-1, 1} and count == 2:
        raise ValueError(
            "The labels are -1 and 1, and -1 could be the first class or no label. Pass class_names=[-1, 1] for the "
            "former, or write None for an example that has no label."
        )
    if count in known and all(number in range(1, count + 1) for number in known):
        return {float(index + 1): index for index in range(count)}, _FROM_ONE
    return {}, None


def _from_argument(labels: Any, source: Source, names: Sequence[str]) -> Labels | None:
    if isinstance(labels, str) and source.table is not None and labels in source.table and labels not in names:
        raise ValueError(f"labels names a column. Pass labels=table[{labels!r}], and the table without that column.")
    if isinstance(labels, str | numbers.Real) or getattr(labels, "ndim", 1) == 0:
        return _from_values([labels] * len(source), names)
    if isinstance(labels, pd.Series | pd.DataFrame) and (by_file := _from_files(labels, source, names)):
        return by_file
    require_same_order(source, labels, "labels")
    source.require_order("the labels")
    given = labels if isinstance(labels, pd.DataFrame) else collect(labels, "labels")
    if len(given) != len(source):
        raise ValueError(f"There are {len(given)} labels for {len(source)} examples. Give one for each.")
    return _from_table(given, names) if isinstance(given, pd.DataFrame) else _from_values(given, names)


def _from_files(
    labels: pd.Series | pd.DataFrame, source: Source, names: Sequence[str], folders_first: bool = False
) -> Labels | None:
    """For labels that stand beside the names of the examples' files."""
    if folders_first and set(map(str, labels.index)) & set(source.folders or ()):
        return None
    # The values of a Series are labels, even if they happen to be the files' names.
    table = labels.to_frame()[[]] if isinstance(labels, pd.Series) else labels
    match = match_by_name(source, table, lambda position: f"row {position}", "labels")
    if match is None:
        return None
    if isinstance(labels, pd.Series):
        found = _from_values(labels.iloc[match.rows].tolist(), names)
    else:
        rest = [position for position in range(labels.shape[1]) if match.key == INDEX or position != match.key]
        found = _from_table(labels.iloc[match.rows, rest], names)
    return found and replace(found, notes=(*found.notes, *map(warn, match.notes)))


def _from_table(table: pd.DataFrame, names: Sequence[str]) -> Labels | None:
    """One column of labels, or a column for each class."""
    if table.shape[1] == 1:
        return _from_values(table.iloc[:, 0].tolist(), names)
    rows = table.to_numpy().tolist()
    if not all(_is_hot(_plain(row)) for row in rows):
        raise ValueError(
            f"labels is a table with the columns {first_few([*map(repr, table.columns)])}. Pass the one that holds "
            "the class, or a column of 0 and 1 for each class."
        )
    if any(sum(row) > 1 for row in rows):
        return None
    columns, places = [str(column) for column in table.columns], [_single(row) for row in rows]
    classes = _column_classes(columns, names)
    if None not in classes:
        return Labels([NO_LABEL if place is None else classes[place] for place in places])
    misplaced = any(index not in (None, place) for place, index in enumerate(classes))
    if misplaced or len(columns) != len(names):
        odd = columns[classes.index(None)]
        raise ValueError(f"The labels' column {odd!r} is no class of the model. {nearest(odd, names)} Rename it.")
    inference = Inference("The labels' columns were matched to the classes in order", "Name them for the classes.")
    return Labels([NO_LABEL if place is None else place for place in places], inference)


def _column_classes(columns: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """`get_dummies` puts one prefix before all the names, as in "label_cat"."""
    readings = [columns]
    for end, letter in enumerate(columns[0], 1):
        if letter in "_=" and all(column.startswith(columns[0][:end]) for column in columns):
            readings.append([column[end:] for column in columns])
    matched = [[folder_classes(reading, names).get(column) for column in reading] for reading in readings]
    return min(matched, key=lambda classes: classes.count(None))


# Subfolders.


def _settled(given: Mapping[Any, Any], known: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The user's own word on some folders, or on some of a dataset's classes."""
    known = list(dict.fromkeys(known))
    if odd := [str(folder) for folder in given if str(folder) not in known]:
        raise ValueError(f"labels names {odd[0]!r}, which is no subfolder with pictures. {nearest(odd[0], known)}")
    return {
        str(folder): NO_LABEL if label is None else class_at(label, names, f"The label of {folder!r}")
        for folder, label in given.items()
    }


def _remedy(folders: Iterable[str]) -> str:
    return _BY_FOLDER.format("{" + ", ".join(f"{folder!r}: ..." for folder in list(folders)[:2]) + "}")


def _from_folders(
    given: Mapping[Any, Any], folders: Sequence[str], names: Sequence[str], needed: bool
) -> Labels | None:
    settled = _settled(given, filter(None, folders), names)
    matched = folder_classes((folder for folder in folders if folder not in settled), names)
    classes = {folder: index for folder, index in matched.items() if index is not None}
    unmatched = unmatched_folders(matched, names)
    if unmatched and needed:
        raise ValueError(f"{unmatched} A folder whose class is None is left out.")
    if not classes and set(settled.values()) <= {NO_LABEL}:
        return None
    notes = (warn(f"{unmatched} Until then, those examples have no label."),) if unmatched else ()
    by_number = are_nameless(names)
    start = f"The subfolders were matched to the classes by {'number' if by_number else 'name'}"
    groups = {index: folder for folder, index in classes.items()}
    inference = Inference(start, _remedy(classes), groups, by_name=not by_number) if classes else None
    classes |= settled
    return Labels([classes.get(folder, NO_LABEL) for folder in folders], inference, notes)


# A dataset's own labels.


def _from_dataset(given: Mapping[Any, Any], source: Source, names: Sequence[str]) -> Labels | None:
    own, entries = source.read_labels(), source.entries or ()
    values = [_single(label) for label in own]
    numbered = all(value is None or (isinstance(value, numbers.Real) and value % 1 == 0) for value in values)
    if not numbered or not any(entry.listing.classes for entry in entries):
        if given:
            return _from_folders(given, ["" if value is None else str(value) for value in values], names, True)
        try:
            return _from_values(own, names)
        except (ValueError, TypeError) as error:
            raise UnmatchedError(str(error)[:300]) from error
    parts: dict[Listing, list[int]] = defaultdict(list)
    for place, entry in enumerate(entries):
        if values[place] not in (None, NO_LABEL):
            parts[entry.listing].append(place)
    settled = _settled(given, (name for listing in parts for name in listing.classes.values()), names)
    classes, groups, inferences = [NO_LABEL] * len(values), dict[str, int](), list[Inference]()
    for listing, places in parts.items():
        part = _Part(listing, [entries[place] for place in places], [int(values[place]) for place in places])
        found, inference = part.classes(settled, names)
        for place, name, index in zip(places, part.names, found, strict=True):
            classes[place] = index
            if (
                inference
                and not part.is_renumbered
                and name
                and name not in settled
                and groups.setdefault(name, index) != index
            ):
                raise UnmatchedError(f"The joined datasets number {name!r} in two ways. {_remedy(groups)}")
        inferences += [inference] if inference else []
    if not inferences:
        return Labels(classes)
    weakest = max(inferences, key=lambda inference: (inference.unsure, not inference.by_name))
    by_index = {} if weakest.unsure and len(parts) > 1 else {index: name for name, index in groups.items()}
    return Labels(classes, replace(weakest, groups=by_index))


@dataclass
class _Part:
    """The items that come from one dataset, with the labels that they arrive with."""

    listing: Listing
    entries: Sequence[Entry]
    labels: Sequence[int]

    @property
    def numbers(self) -> list[int]:
        """The dataset's own."""
        own = (entry.number for entry in self.entries)
        return [label if number is None else number for number, label in zip(own, self.labels, strict=True)]

    @property
    def names(self) -> list[str]:
        return [self.listing.classes.get(number, "") for number in self.numbers]

    @property
    def is_renumbered(self) -> bool:
        return self.numbers != list(self.labels)

    @property
    def may_be_renumbered(self) -> bool:
        """Whether something on the way could have changed the labels unseen."""
        changes = self.listing.transforms_labels
        return any(entry.number is None and (entry.guessed or changes) for entry in self.entries)

    def classes(self, settled: Mapping[str, int], names: Sequence[str]) -> tuple[list[int], Inference | None]:
        own = self.names
        matched = self._by_name([name for name in own if name not in settled], names)
        pairs = {(name, label) for name, label in zip(own, self.labels, strict=True) if name not in settled}
        clashes = sorted((name, label) for name, label in pairs if matched.get(name) not in (None, label))
        renumbered, remedy = self.is_renumbered, _remedy(matched)
        if clashes and (renumbered or self.may_be_renumbered):
            name, label = clashes[0]
            raise UnmatchedError(
                f"The label {label} stands for {name!r} in the dataset, and that is the model's class {matched[name]}. "
                "Whether a wrapper or a target_transform has already numbered the labels for the model cannot be told. "
                "Pass labels= with each example's class."
            )
        inference = None
        if not pairs or renumbered or not self.listing.classes:  # the user has numbered them
            matched = {}
            if renumbered and any(entry.guessed for entry in self.entries):  # or a wrapper has only reordered the items
                start = "The labels of the dataset's wrapper were taken for the model's own indices"
                inference = Inference(start, "Pass labels= with each example's class.", unsure=True)
        elif matched and None not in matched.values() and "" not in own:
            start = "The dataset's classes were matched to the model's by name"
            inference = Inference(start, remedy, by_name=not are_nameless(names))
        else:
            other_count = len(self.listing.classes) != len(names)
            if clashes or (other_count and not are_nameless(names) and not self.may_be_renumbered):
                raise UnmatchedError(unmatched_folders(matched, names, "The dataset's class") or remedy)
            start = f"The dataset's {len(self.listing.classes):,} classes were matched to the model's {len(names):,}"
            matched, inference = {}, Inference(f"{start} in order", remedy, unsure=other_count)
        classes = {**matched, **settled}
        found = [classes.get(name, label) for name, label in zip(own, self.labels, strict=True)]
        if beyond := [index for index in found if index is None or index >= len(names) or index < NO_LABEL]:
            raise UnmatchedError(f"The dataset has the label {beyond[0]}, and the model {len(names)} classes. {remedy}")
        return found, inference  # type: ignore[return-value]

    def _by_name(self, own: Iterable[str], names: Sequence[str]) -> dict[str, int | None]:
        """A model with no names was trained on the dataset's own numbering, if it has as many classes."""
        if are_nameless(names) and len(self.listing.classes) == len(names):
            return dict.fromkeys(filter(None, own))
        return folder_classes(own, names, numbered=not are_nameless(names))
