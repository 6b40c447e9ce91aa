"""What a dataset says of its items' files and classes, seen through whatever wraps it.

torch's own wrappers state which item they read. For any other wrapper that is a guess, which the labels must bear out.
"""

import numbers
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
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
        number = number.item() if getattr(number, "ndim", None) == 0 else number
        return int(number) if isinstance(number, numbers.Integral) else None


def entries_of(dataset: Any, positions: Positions) -> list[Entry]:
    listings: dict[int, Listing] = {}  # a dataset that is wrapped twice is still one dataset

    def listing_of(leaf: Any) -> Listing:
        if id(leaf) not in listings:
            listings[id(leaf)] = _listing(leaf)
        return listings[id(leaf)]

    return _entries(dataset, positions, listing_of, 0)


def _entries(dataset: Any, positions: Positions, listing_of: Callable[[Any], Listing], depth: int) -> list[Entry]:
    def inside(inner: Any, at: Positions) -> list[Entry]:
        return _entries(inner, at, listing_of, depth + 1)

    if isinstance(dataset, DataLoader):
        return inside(dataset.dataset, [None] * len(positions))
    if isinstance(dataset, Subset):
        return inside(dataset.dataset, _chosen(dataset.indices, positions))
    if isinstance(dataset, ConcatDataset):
        return _concatenated(dataset, positions, inside)
    own = listing_of(dataset)
    for inner in wrapped_by(dataset) if depth < _DEEPEST else ():
        found = inside(inner, _likely_positions(dataset, inner, positions))
        theirs = found[0].listing
        adds_nothing = own.numbers is None and own.files is None and own.classes in ({}, theirs.classes)
        if (theirs.classes and (adds_nothing or not own.classes)) or (theirs.files is not None and adds_nothing):
            return [entry._replace(guessed=True) for entry in found]
    return [Entry(own, position) for position in positions]


def _chosen(indices: Any, positions: Positions) -> Positions:
    return [None if position is None else int(indices[position]) for position in positions]


def _concatenated(
    dataset: ConcatDataset[Any], positions: Positions, inside: Callable[[Any, Positions], list[Entry]]
) -> list[Entry]:
    starts = [0, *dataset.cumulative_sizes]
    by_part: dict[int, dict[int, int | None]] = defaultdict(dict)
    for place, position in enumerate(positions):
        if position is None:
            by_part[0][place] = None
        else:
            position %= len(dataset)
            part = bisect_right(starts, position) - 1
            by_part[part][place] = position - starts[part]
    found: dict[int, Entry] = {}
    for part, wanted in by_part.items():
        found.update(zip(wanted, inside(dataset.datasets[part], list(wanted.values())), strict=True))
    # An item whose position is not known may come from any of the parts.
    return [found[place]._replace(guessed=True) if at is None else found[place] for place, at in enumerate(positions)]


def wrapped_by(dataset: Any) -> Iterator[Any]:
    """The datasets among its attributes, and readers such as timm's."""
    for value in getattr(dataset, "__dict__", {}).values():
        for inner in value if isinstance(value, list | tuple) and len(value) <= 64 else [value]:
            lists_classes = hasattr(type(inner), "__len__") and not isinstance(inner, pd.DataFrame | pd.Series)
            if isinstance(inner, TorchDataset | DataLoader) or (lists_classes and _classes(inner)):
                yield inner


def _likely_positions(wrapper: Any, inner: Any, positions: Positions) -> Positions:
    """By a list of positions that the wrapper holds, or else unchanged if it is as long as what it wraps."""
    length, inner_length = _length(wrapper), _length(inner)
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


def _length(value: Any) -> int:
    with suppress(TypeError, NotImplementedError):
        return len(value) if isinstance(value, Sized) else 0
    return 0


def _listing(dataset: Any) -> Listing:
    classes, files = _classes(dataset), _files(dataset)
    transforms_labels = getattr(dataset, "target_transform", None) is not None
    return Listing(classes, files, _numbers(dataset, classes, files) if classes else None, transforms_labels)


def _label_feature(dataset: Any) -> str | None:
    """The column of a Hugging Face dataset that is a `ClassLabel`, and the items' label."""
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
    numberings = [getattr(dataset, name, None) for name in _NUMBERINGS]
    for numbering in (found for found in numberings if isinstance(found, Mapping) and found):
        by_name = isinstance(next(iter(numbering.values())), numbers.Integral)
        pairs = [(value, key) if by_name else (key, value) for key, value in numbering.items()]
        classes = {int(number): str(name) for number, name in pairs if isinstance(number, numbers.Integral)}
        if len(classes) == len(pairs):
            return classes
    encoders = [value for value in getattr(dataset, "__dict__", {}).values() if type(value).__name__ == "LabelEncoder"]
    lists = [getattr(dataset, name, None) for name in _LISTS] + [getattr(found, "classes_", None) for found in encoders]
    listed = next((found for found in lists if isinstance(found, list | tuple | np.ndarray | pd.Index)), ())
    names = [", ".join(name) if isinstance(name, tuple) else str(name) for name in listed]
    return dict(enumerate(names)) if len(set(names)) > len(names) / 2 else {}  # and not a name for each item


def _files(dataset: Any) -> Sequence[Any] | None:
    """A list or a column with each item's file, alone or before its label. `ImageFolder` calls it `samples`."""
    length, attributes = _length(dataset), dict(getattr(dataset, "__dict__", {}))
    for value in (attributes.pop("samples", None), *attributes.values()):
        columns = [column for _, column in value.items()] if isinstance(value, pd.DataFrame) else [value]
        for column in columns:
            if not isinstance(column, list | tuple | np.ndarray | pd.Series) or _length(column) != length or not length:
                continue
            first = next(iter(column))
            first = first[0] if isinstance(first, tuple | list) and first else first
            is_path = isinstance(first, str | os.PathLike)
            if is_path and (has_picture_suffix(str(first)) or os.path.isfile(first)):
                return column.tolist() if isinstance(column, pd.Series) else column  # type: ignore[return-value]
    return None


def _numbers(dataset: Any, classes: Mapping[int, str], files: Sequence[Any] | None) -> Sequence[Any] | None:
    if (key := _label_feature(dataset)) and hasattr(dataset, "with_format") and _length(dataset):
        return list(dataset.with_format(None)[key])
    if files is not None and isinstance(files[0], tuple | list) and len(files[0]) == 2:
        # People renumber `samples` in place and leave `classes` as it was, so the file's folder is believed first.
        by_name = {name: number for number, name in classes.items()}
        return [by_name.get(os.path.basename(os.path.dirname(file)), number) for file, number in files]
    targets = getattr(dataset, "targets", None)
    return list(targets) if targets is not None and _length(targets) == _length(dataset) > 0 else None


def has_own_transform(dataset: Any, preprocess: Any, depth: int = 0) -> bool:
    """Whether the dataset, or one that it wraps, prepares its items itself."""
    attributes = getattr(dataset, "__dict__", {})
    for name, value in attributes.items():
        for_inputs = "target" not in name and "label" not in name
        if value is preprocess or (callable(value) and for_inputs and ("transform" in name or "process" in name)):
            return True
    if attributes.get("_format_type") == "custom":  # Hugging Face's `with_transform`
        return True
    return depth < _DEEPEST and any(has_own_transform(inner, preprocess, depth + 1) for inner in wrapped_by(dataset))


def borne_out(entries: Sequence[Entry], label_of: Callable[[int], Any]) -> list[Entry]:
    """Guessed positions stand only if items of one class there all have one label here."""
    seen: dict[tuple[Listing, int], str] = {}
    relabelled = False
    for place, entry in enumerate(entries):
        if entry.guessed and entry.number is not None:
            label = np.ravel(label_of(place)).tolist()
            if seen.setdefault((entry.listing, entry.number), repr(label)) != repr(label):
                return [other._replace(position=None) if other.guessed else other for other in entries]
            relabelled |= label != [entry.number]
    return [entry._replace(relabelled=entry.guessed and relabelled) for entry in entries]


def first_repeat(entries: Sequence[Entry]) -> tuple[int, int] | None:
    """If an item of a dataset comes more than once: the place of its first repeat, and how many items differ."""
    places: dict[Any, int] = {}
    repeats = []
    for place, entry in enumerate(entries):
        key = place if entry.position is None else (entry.listing, entry.position)
        if places.setdefault(key, place) != place:
            repeats.append(place)
    return (repeats[0], len(places)) if repeats else None
