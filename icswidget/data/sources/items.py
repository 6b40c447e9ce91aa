"""Making a dataset of a sequence of items: each is unpacked and checked against the first."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.modalities import MODALITIES
from icswidget.data.modalities.raw_arrays import SCANS
from icswidget.data.modality import Modality
from icswidget.data.packing import LABEL_KEYS, Packing, outline, part_at, unused_note
from icswidget.data.picture_checks import check_pictures
from icswidget.data.pictures import has_picture_suffix
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import devices_of
from icswidget.data.sources.streams import Repeatable
from icswidget.support.progress import warn

_PATH = re.compile(r".*[/\\].*\.\w{2,4}")
_LOOKED_AT = 6  # items, to see whether strings are text or paths
_SUFFIX_ROOM = 20  # characters at the end of a string, which may be a long text


def unpack(items: Any, packing: Packing, title: str, as_text: bool, preprocessor: Preprocessor) -> Dataset:
    """Make a dataset of the items. Those of a list are all checked at once, and any others as they are read."""
    unpacked = _UnpackedItems(items, packing, title, as_text, preprocessor)
    modality = unpacked.modality
    inputs: Sequence[Any] = Lazy(len(items), unpacked.input)
    names = [str(index) for index in range(len(items))]
    remarks = unpacked.packing.notes(title)
    if isinstance(items, list):
        inputs = list(inputs)
        names = [printable(_name(item, modality) or str(index)) for index, item in enumerate(inputs)]
        remarks += _check_files(inputs, names, title, modality)
    return replace(
        Dataset.of(title, modality, Store(inputs, computed=isinstance(items, Repeatable)), names),
        labels=None if packing.label is None else Lazy(len(items), unpacked.label),
        holds_numpy=isinstance(unpacked.first_input, np.ndarray),
        packing=unpacked.packing,
        devices=devices_of(unpacked.first_input),
        remarks=tuple(remarks),
    )


class _UnpackedItems:
    """Gives each item's input and label, and refuses an item that is not like the first."""

    def __init__(self, items: Any, packing: Packing, title: str, as_text: bool, preprocessor: Preprocessor) -> None:
        self._items = items
        self._title = title
        self._as_text = as_text
        self._preprocessor = preprocessor
        self._labels: dict[int, Any] = {}

        first = items[0]
        self._first = first
        self._outline = outline(first, packing.asides(first, preprocessor.arguments))
        self.first_input = packing.input_of(first)
        if isinstance(items, list):  # the others are read late, when a warning is all that can be given
            unused = list(packing.unused)
            for item in items:
                unused += packing.asides(item, preprocessor.arguments)
            packing = replace(packing, unused=list(dict.fromkeys(unused)))
        self.packing = packing
        self._reported = set(packing.unused)
        self.modality = modality_of(self.first_input, f"Item 0 of {title}", as_text, preprocessor)

    def input(self, index: int) -> Any:
        item = self.packing.input_of(self._checked(index))
        if not self.modality.holds(item, self._as_text):
            name = f"Item {index} of {self._title}"
            modality_of(item, name, self._as_text, self._preprocessor)  # an item of no modality has its own message
            raise TypeError(f"{name} is not a {self.modality.name}, as the first is. Use one kind in a source.")
        if isinstance(item, Mapping):
            return {name: _with_path(part, self._is_text(part)) for name, part in item.items()}
        return _with_path(item, self._as_text)

    def label(self, index: int) -> Any:
        if index not in self._labels:
            self._labels[index] = part_at(self._checked(index), self.packing.label or ())
        return self._labels[index]

    def _is_text(self, part: Any) -> bool:
        """Among several inputs, a string is a path only if it is named like a picture."""
        return isinstance(part, str) and (self._as_text or not has_picture_suffix(part[-_SUFFIX_ROOM:]))

    def _checked(self, index: int) -> Any:
        item = self._items[index]
        asides = self.packing.asides(item, self._preprocessor.arguments)
        if outline(item, asides) != self._outline:
            raise TypeError(
                f"Item {index} of {self._title} is {_described(item)}, and the first is {_described(self._first)}. "
                "Give every item the same parts."
            )
        if self.packing.rate:
            rate = part_at(item, self.packing.rate)
            models_rate = self._preprocessor.extractor.sampling_rate
            if rate != models_rate:
                raise ValueError(
                    f"Item {index} of {self._title} has {rate} samples a second, and the model takes {models_rate}. "
                    "Resample it first."
                )
        if unreported := [aside for aside in asides if aside not in self._reported]:
            self._reported.update(unreported)
            warn(unused_note(unreported, self._title))
        return item


def _with_path(item: Any, as_text: bool) -> Any:
    """Give the absolute path that the item stands for, if it stands for one."""
    if isinstance(item, os.PathLike) or (isinstance(item, str) and not as_text):
        return Path(item).expanduser().absolute()
    return item


def _name(item: Any, modality: Modality) -> str | None:
    return item.name if isinstance(item, Path) else modality.title_of(item)


def _described(item: Any) -> str:
    shape = outline(item)
    if isinstance(item, Mapping):
        return f"a dict of {shape}"
    if not shape:
        return "None" if item is None else f"a {type(item).__name__}"
    if shape[0]:
        return f"a tuple of {len(item)} that starts with {_described(item[0])}"
    return f"a tuple of {len(item)}"


def _check_files(items: Sequence[Any], names: Sequence[str], title: str, modality: Modality) -> list[str]:
    files = [item for item in items if isinstance(item, Path)]
    file_names = [name for item, name in zip(items, names, strict=True) if isinstance(item, Path)]
    if files and not any(map(os.path.isfile, files)):
        raise FileNotFoundError(
            f"Item 0 of {title}: there is no file {str(files[0])!r}. Check the path, or if these strings are text, "
            "wrap the list as ics.Texts([...])."
        )
    for item in items:
        if isinstance(item, Mapping):
            inside = [part for part in item.values() if isinstance(part, Path)]
            files += inside
            file_names += [printable(file.name) for file in inside]
    return check_pictures(files, file_names, title, modality is SCANS)


def are_sentences(items: Any) -> bool:
    """Tell whether the items are strings, alone or before a label, of which some are sentences and none is a path."""
    strings = []
    for index in range(min(len(items), _LOOKED_AT)):
        string = _leading_string(items[index])
        if string is None or has_picture_suffix(string) or os.path.exists(os.path.expanduser(string)):
            return False
        strings.append(string)
    return any((len(string.split()) > 1 or not string.isascii()) and not _PATH.fullmatch(string) for string in strings)


def _leading_string(item: Any) -> str | None:
    """Give the string that the item is or starts with. A dict must hold only strings, a label and whole numbers."""
    if isinstance(item, Mapping):
        item = [part for key, part in item.items() if key not in LABEL_KEYS and not isinstance(part, int)]
        if not all(isinstance(part, str) for part in item):
            return None
    if isinstance(item, tuple | list) and item:
        item = item[0]
    return item if isinstance(item, str) else None


def modality_of(item: Any, name: str, as_text: bool, preprocessor: Preprocessor) -> Modality:
    for modality in MODALITIES:
        if modality.claims(item, as_text, preprocessor):
            return modality
    raise TypeError(f"{name} is {item!r}, which is no path, picture, text, array or tensor. Remove or convert it.")


def require_items(items: Any, title: str) -> None:
    if not len(items):
        raise ValueError(f"{title} is empty. Give it at least one item.")


def printable(name: str) -> str:
    """Replace the characters of a file name that is not UTF-8, which no table or message can carry."""
    return name.encode(errors="replace").decode()
