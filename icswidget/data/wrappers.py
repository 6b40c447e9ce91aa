"""What a torch dataset says of its items' files and classes, seen through whatever wraps it.

torch's own wrappers state which item they read. For any other wrapper that is a guess, which the labels must bear out.
"""

import numbers
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torch.utils.data import Dataset as TorchDataset

from icswidget.data.packing import LABEL_KEYS
from icswidget.data.pictures import has_picture_suffix

# Where datasets keep their classes: as a mapping between names and numbers, in either direction, or as a list.
_NUMBERINGS = ("class_to_idx", "class2idx", "label2id", "label_to_idx", "label2idx", "id2label", "idx_to_class")
_LISTS = ("classes", "class_names", "CLASSES", "label_names")
_DEEPEST = 12  # wrappers around wrappers
_MOST_WRAPPED = 64  # a longer list holds items, and not datasets
Positions = Sequence[int | None]  # in a dataset; None for an item whose position there is not known


@dataclass(frozen=True, eq=False)
class Listing:
    """What the innermost dataset says of itself."""

    classes: Mapping[int, str]  # its own numbering, whatever the model's
    files: Sequence[Any] | None
    numbers: Sequence[Any] | None  # each item's class before any `target_transform`
    transforms_labels: bool

    def file(self, index: int) -> Path | None:
        if self.files is None:
            return None
        file = self.files[index]
        return Path(file[0] if isinstance(file, tuple | list) else file)


class Entry(NamedTuple):
    """Where one item comes from."""

    listing: Listing
    position: int | None  # in that dataset
    guessed: bool = False  # it passed a wrapper that may reorder items or change labels unseen
    relabelled: bool = False  # and its label did change there, which a reordering can mimic

    @property
    def file(self) -> Path | None:
        return None if self.position is None or self.relabelled else self.listing.file(self.position)

    @property
    def number(self) -> int | None:
        """The dataset's own number for the item's class, if that is known without reading the item."""
        if self.position is None or self.listing.numbers is None:
            return None
        number = self.listing.numbers[self.position]
        if getattr(number, "ndim", None) == 0:
            number = number.item()
        return int(number) if isinstance(number, numbers.Integral) else None


def entries_of(dataset: Any, positions: Positions) -> list[Entry]:
    """Follow the items at these positions through the wrappers, to the datasets that hold them."""
    return _Unwrapper().entries(dataset, positions, depth=0)


def borne_out(entries: Sequence[Entry], labels: Sequence[Any]) -> list[Entry]:
    """Keep the guessed positions only if items of one class there all have one label here."""
    label_of_class: dict[tuple[Listing, int], str] = {}
    relabelled = False
    for entry, label in zip(entries, labels, strict=True):
        if not entry.guessed or entry.number is None:
            continue
        values = np.ravel(label).tolist()
        if label_of_class.setdefault((entry.listing, entry.number), repr(values)) != repr(values):
            return [other._replace(position=None) if other.guessed else other for other in entries]
        if values != [entry.number]:
            relabelled = True
    return [entry._replace(relabelled=entry.guessed and relabelled) for entry in entries]


def first_repeat(entries: Sequence[Entry]) -> tuple[int, int] | None:
    """If an item of a dataset comes more than once, give the place of its first repeat, and how many items differ."""
    met: set[tuple[Listing, int]] = set()
    repeats = []
    for place, entry in enumerate(entries):
        if entry.position is None:
            continue
        if (entry.listing, entry.position) in met:
            repeats.append(place)
        met.add((entry.listing, entry.position))
    return (repeats[0], len(entries) - len(repeats)) if repeats else None


def has_own_transform(dataset: Any, preprocess: Any, depth: int = 0) -> bool:
    """Tell whether the dataset, or one that it wraps, prepares its items itself."""
    attributes = _attributes(dataset)
    for name, value in attributes.items():
        for_inputs = "target" not in name and "label" not in name
        if value is preprocess or (callable(value) and for_inputs and ("transform" in name or "process" in name)):
            return True
    if attributes.get("_format_type") == "custom":  # Hugging Face's `with_transform`
        return True
    return depth < _DEEPEST and any(has_own_transform(inner, preprocess, depth + 1) for inner in _wrapped_by(dataset))


# Seeing through wrappers.


class _Unwrapper:
    def __init__(self) -> None:
        self._listings: dict[int, Listing] = {}  # by id, since a dataset that is wrapped twice is still one dataset

    def entries(self, dataset: Any, positions: Positions, depth: int) -> list[Entry]:
        if isinstance(dataset, DataLoader):
            return self.entries(dataset.dataset, [None] * len(positions), depth + 1)
        if isinstance(dataset, Subset):
            return self.entries(dataset.dataset, _chosen(dataset.indices, positions), depth + 1)
        if isinstance(dataset, ConcatDataset):
            return self._concatenated(dataset, positions, depth)
        if id(dataset) not in self._listings:
            self._listings[id(dataset)] = _listing(dataset)
        listing = self._listings[id(dataset)]
        if depth < _DEEPEST:
            for inner in _wrapped_by(dataset):
                entries = self.entries(inner, _likely_positions(dataset, inner, positions), depth + 1)
                if _says_more(entries[0].listing, listing):
                    return [entry._replace(guessed=True) for entry in entries]
        return [Entry(listing, position) for position in positions]

    def _concatenated(self, dataset: ConcatDataset[Any], positions: Positions, depth: int) -> list[Entry]:
        starts = [0, *dataset.cumulative_sizes]
        by_part: dict[int, dict[int, int | None]] = defaultdict(dict)  # each item's position within its part
        for place, position in enumerate(positions):
            if position is None:
                by_part[0][place] = None
            else:
                position %= len(dataset)
                part = bisect_right(starts, position) - 1
                by_part[part][place] = position - starts[part]
        by_place: dict[int, Entry] = {}
        for part, within in by_part.items():
            entries = self.entries(dataset.datasets[part], list(within.values()), depth + 1)
            for place, entry in zip(within, entries, strict=True):
                # An item whose position is not known may come from any of the parts.
                by_place[place] = entry._replace(guessed=True) if positions[place] is None else entry
        return [by_place[place] for place in range(len(positions))]


def _says_more(inner: Listing, outer: Listing) -> bool:
    """Tell whether a wrapped dataset says more of the items than its wrapper does."""
    adds_nothing = outer.numbers is None and outer.files is None and outer.classes in ({}, inner.classes)
    if adds_nothing:
        return bool(inner.classes) or inner.files is not None
    return bool(inner.classes) and not outer.classes


def _wrapped_by(dataset: Any) -> Iterator[Any]:
    """Yield the datasets among its attributes, and readers such as timm's."""
    for value in _attributes(dataset).values():
        candidates = value if isinstance(value, list | tuple) and len(value) <= _MOST_WRAPPED else [value]
        for inner in candidates:
            could_be_reader = hasattr(type(inner), "__len__") and not isinstance(inner, pd.DataFrame | pd.Series)
            if isinstance(inner, TorchDataset | DataLoader) or (could_be_reader and _classes(inner)):
                yield inner


def _chosen(indices: Any, positions: Positions) -> Positions:
    return [None if position is None else int(indices[position]) for position in positions]


def _likely_positions(wrapper: Any, inner: Any, positions: Positions) -> Positions:
    """Go by a list of positions that the wrapper holds. With none, keep them if it is as long as what it wraps."""
    length = _length(wrapper)
    inner_length = _length(inner)
    if length and inner_length:
        for value in vars(wrapper).values():
            if _length(value) == length and _holds_positions(value, inner_length):
                return _chosen(np.asarray(value), positions)
        if length == inner_length:
            return positions
    return [None] * len(positions)


def _holds_positions(value: Any, length: int) -> bool:
    if not isinstance(value, list | tuple | range | np.ndarray | torch.Tensor) or np.ndim(value[0]):
        return False
    values = np.asarray(value)
    if values.dtype.kind not in "iu":
        return False
    return 0 <= values.min() <= values.max() < length and len(np.unique(values)) == len(values)


def _attributes(dataset: Any) -> Mapping[str, Any]:
    return getattr(dataset, "__dict__", {})


def _length(value: Any) -> int:
    with suppress(TypeError, NotImplementedError):
        return len(value) if isinstance(value, Sized) else 0
    return 0


# What one dataset says of itself.


def _listing(dataset: Any) -> Listing:
    classes = _classes(dataset)
    files = _files(dataset)
    class_numbers = _class_numbers(dataset, classes, files) if classes else None
    return Listing(classes, files, class_numbers, getattr(dataset, "target_transform", None) is not None)


def _label_feature(dataset: Any) -> str | None:
    """Name the column of a Hugging Face dataset that is a `ClassLabel`, and the items' label."""
    features = getattr(dataset, "features", None)
    if not isinstance(features, Mapping):
        return None
    named = [key for key, kind in features.items() if hasattr(kind, "names")]
    if labels := [key for key in LABEL_KEYS if key in features]:
        return labels[0] if labels[0] in named else None
    return named[0] if len(named) == 1 else None


def _classes(dataset: Any) -> dict[int, str]:
    if key := _label_feature(dataset):
        return dict(enumerate(map(str, dataset.features[key].names)))
    for attribute in _NUMBERINGS:
        if classes := _from_numbering(getattr(dataset, attribute, None)):
            return classes
    lists = [getattr(dataset, attribute, None) for attribute in _LISTS]
    for value in _attributes(dataset).values():
        if type(value).__name__ == "LabelEncoder":
            lists.append(getattr(value, "classes_", None))
    listed = next((names for names in lists if isinstance(names, list | tuple | np.ndarray | pd.Index)), ())
    names = [", ".join(name) if isinstance(name, tuple) else str(name) for name in listed]
    return dict(enumerate(names)) if len(set(names)) > len(names) / 2 else {}  # and not a name for each item


def _from_numbering(numbering: Any) -> dict[int, str]:
    if not isinstance(numbering, Mapping) or not numbering:
        return {}
    pairs = list(numbering.items())
    if isinstance(pairs[0][1], numbers.Integral):
        pairs = [(number, name) for name, number in pairs]
    classes = {int(number): str(name) for number, name in pairs if isinstance(number, numbers.Integral)}
    return classes if len(classes) == len(pairs) else {}


def _files(dataset: Any) -> Sequence[Any] | None:
    """Find a list or a column with each item's file, alone or before its label. `ImageFolder` calls it `samples`."""
    length = _length(dataset)
    if not length:
        return None
    attributes = dict(_attributes(dataset))
    samples = attributes.pop("samples", None)
    for value in (samples, *attributes.values()):
        columns = [column for _, column in value.items()] if isinstance(value, pd.DataFrame) else [value]
        for column in columns:
            if _lists_files(column, length):
                return column.tolist() if isinstance(column, pd.Series) else column
    return None


def _lists_files(column: Any, length: int) -> bool:
    if not isinstance(column, list | tuple | np.ndarray | pd.Series) or _length(column) != length:
        return False
    first = next(iter(column))
    if isinstance(first, tuple | list) and first:
        first = first[0]
    return isinstance(first, str | os.PathLike) and (has_picture_suffix(str(first)) or os.path.isfile(first))


def _class_numbers(dataset: Any, classes: Mapping[int, str], files: Sequence[Any] | None) -> Sequence[Any] | None:
    key = _label_feature(dataset)
    if key and hasattr(dataset, "with_format") and _length(dataset):
        return list(dataset.with_format(None)[key])
    if files is not None and isinstance(files[0], tuple | list) and len(files[0]) == 2:
        # People renumber `samples` in place and leave `classes` as it was, so the file's folder is believed first.
        by_name = {name: number for number, name in classes.items()}
        return [by_name.get(os.path.basename(os.path.dirname(file)), number) for file, number in files]
    targets = getattr(dataset, "targets", None)
    return list(targets) if targets is not None and _length(targets) == _length(dataset) > 0 else None
