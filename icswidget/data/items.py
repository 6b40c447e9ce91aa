"""Making a source of a sequence of items: each is unpacked and checked against the first."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icswidget.data import pictures
from icswidget.data.dataset import Dataset, Lazy, Origin, Store
from icswidget.data.modalities import MODALITIES
from icswidget.data.modalities.base import Modality
from icswidget.data.modalities.stored import SCANS
from icswidget.data.packing import LABEL_KEYS, Packing, outline, part_at
from icswidget.data.picture_checks import check_pictures
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import devices_of
from icswidget.data.torch_datasets import Repeatable
from icswidget.data.unpacking import Unpacker
from icswidget.support.progress import muted, warn

_PATH = re.compile(r".*[/\\].*\.\w{2,4}")
_TRIED = 6  # items, when the model is run to see how it takes them


def from_items(items: Any, title: str, text: bool, preprocessor: Preprocessor) -> Dataset:
    require_items(items, title)
    text = text or _are_sentences(items)

    def trial(packing: Packing) -> torch.Tensor | None:
        some, run = [items[index] for index in range(min(_TRIED, len(items)))], preprocessor.arguments.trial
        try:
            with muted():
                return run(_unpacked(some, packing, title, text, preprocessor)) if run else None
        except (ValueError, TypeError, FileNotFoundError):
            return None

    named = preprocessor.preprocess if isinstance(preprocessor.preprocess, Mapping) else ()
    packing = Unpacker(
        items, title, preprocessor.arguments, text, named, preprocessor.extractor is not None, trial
    ).packing()
    origin = Origin(lambda: False, lambda: from_items(items, title, text, preprocessor))
    return replace(_unpacked(items, packing, title, text, preprocessor), origin=origin)


def _unpacked(items: Any, packing: Packing, title: str, text: bool, preprocessor: Preprocessor) -> Dataset:
    n, sample, place = len(items), items[0], packing.label
    first, usual = packing.input_of(sample), outline(sample, packing.asides(sample, preprocessor.arguments))
    if isinstance(items, list):  # the others are read late, when a warning is all that can be given
        asides = (aside for item in items for aside in packing.asides(item, preprocessor.arguments))
        packing = replace(packing, unused=list(dict.fromkeys([*packing.unused, *asides])))
    reported = set(packing.unused)
    modality = modality_of(first, f"Item 0 of {title}", text, preprocessor)

    def packed_alike(index: int) -> Any:
        asides = packing.asides(item := items[index], preprocessor.arguments)
        if outline(item, asides) != usual:
            raise TypeError(
                f"Item {index} of {title} is {_described(item)}, and the first is {_described(sample)}. "
                "Give every item the same parts."
            )
        if packing.rate and (rate := part_at(item, packing.rate)) != preprocessor.extractor.sampling_rate:
            raise ValueError(
                f"Item {index} of {title} has {rate} samples a second, and the model takes "
                f"{preprocessor.extractor.sampling_rate}. Resample it first."
            )
        if new := [aside for aside in asides if aside not in reported]:
            reported.update(new)
            warn(Packing(unused=new).notes(title)[0])
        return item

    def fetch(index: int) -> Any:
        item = packing.input_of(packed_alike(index))
        if not modality.holds(item, text):
            modality_of(item, f"Item {index} of {title}", text, preprocessor)
            raise TypeError(
                f"Item {index} of {title} is not a {modality.name}, as the first is. Use one kind in a source."
            )
        if isinstance(item, Mapping):
            return {
                name: _located(part, not pictures.has_picture_suffix(str(part)[-20:]) or text)
                if isinstance(part, str | os.PathLike)
                else part
                for name, part in item.items()
            }
        return _located(item, text)

    data: Sequence[Any] = Lazy(n, fetch)
    names, remarks = [str(i) for i in range(n)], packing.notes(title)
    if isinstance(items, list):
        data = list(data)
        for index, item in enumerate(data):
            names[index] = printable(item.name if isinstance(item, Path) else modality.title_of(item) or names[index])
        remarks += _check_files(data, names, title, modality)
    read_labels: dict[int, Any] = {}

    def label(index: int) -> Any:
        if index not in read_labels:
            read_labels[index] = part_at(packed_alike(index), place or ())
        return read_labels[index]

    return replace(
        Dataset.of(title, modality, Store(data, computed=isinstance(items, Repeatable)), names),
        labels=None if place is None else Lazy(n, label),
        holds_numpy=isinstance(first, np.ndarray),
        packing=packing,
        devices=devices_of(first),
        remarks=tuple(remarks),
    )


def _check_files(items: Sequence[Any], names: Sequence[str], title: str, modality: Modality) -> list[str]:
    files = [(item, name) for item, name in zip(items, names, strict=True) if isinstance(item, Path)]
    if files and not any(os.path.isfile(file) for file, _ in files):
        raise FileNotFoundError(
            f"Item 0 of {title}: there is no file {str(files[0][0])!r}. Check the path, or if these strings are text, "
            "wrap the list as ics.Texts([...])."
        )
    files += [
        (part, printable(part.name))
        for item in items
        if isinstance(item, Mapping)
        for part in item.values()
        if isinstance(part, Path)
    ]
    return check_pictures([file for file, _ in files], [name for _, name in files], title, modality is SCANS)


def _are_sentences(items: Any) -> bool:
    """Whether the items are strings, alone or before a label, of which some have several words and none is a path."""
    strings = []
    for index in range(min(len(items), _TRIED)):
        item = items[index]
        if isinstance(item, Mapping):
            item = [part for key, part in item.items() if key not in LABEL_KEYS and not isinstance(part, int)]
            item = item if all(isinstance(part, str) for part in item) else None
        first = item[0] if isinstance(item, tuple | list) and item else item
        if (
            not isinstance(first, str)
            or pictures.has_picture_suffix(first)
            or os.path.exists(os.path.expanduser(first))
        ):
            return False
        strings.append(first)
    return any((len(string.split()) > 1 or not string.isascii()) and not _PATH.fullmatch(string) for string in strings)


def _located(item: Any, text: bool) -> Any:
    path = isinstance(item, os.PathLike) or (isinstance(item, str) and not text)
    return Path(item).expanduser().absolute() if path else item


def _described(item: Any) -> str:
    if isinstance(item, Mapping):
        return f"a dict of {outline(item)}"
    if shape := outline(item):
        return f"a tuple of {len(item)}" + (f" that starts with {_described(item[0])}" if shape[0] else "")
    return "None" if item is None else f"a {type(item).__name__}"


def modality_of(item: Any, name: str, text: bool, preprocessor: Preprocessor) -> Modality:
    for modality in MODALITIES:
        if modality.claims(item, text, preprocessor):
            return modality
    raise TypeError(f"{name} is {item!r}, which is no path, picture, text, array or tensor. Remove or convert it.")


def require_items(items: Any, title: str) -> None:
    if not len(items):
        raise ValueError(f"{title} is empty. Give it at least one item.")


def printable(name: str) -> str:
    """File names that are not UTF-8 hold characters that no table or message can carry."""
    return name.encode(errors="replace").decode()
