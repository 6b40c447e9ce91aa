"""Class names, finding a class by name, and reading labels as classes."""

import numbers
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from torch import nn

from icswidget.inputs.sources import Source
from icswidget.inputs.streams import collect
from icswidget.models.private import unwrap
from icswidget.support.checks import nearest
from icswidget.support.progress import warn
from icswidget.support.wording import first_few


def declared_names(model: Any, class_names: Any) -> list[str] | None:
    """The user's names, else the model's own."""
    names = class_names
    if names is None:
        model = unwrap(model) if isinstance(model, nn.Module) else model
        names = getattr(getattr(model, "config", None), "id2label", None) or getattr(model, "classes_", None)
    if names is None:
        return None
    if isinstance(names, Mapping):
        by_index = {str(key): name for key, name in names.items()}
        if set(by_index) != {str(i) for i in range(len(names))}:
            raise ValueError("class_names must map each index, from 0 with no gap, to a name. A list will do.")
        names = [by_index[str(i)] for i in range(len(names))]
    if isinstance(names, str):
        raise TypeError("class_names must be a list with a name for each class, not one string.")
    return [str(name) for name in names]


def names_for(model: Any, class_names: Any, count: int) -> list[str]:
    names = declared_names(model, class_names)
    if names is not None and len(names) == count:
        return names
    if class_names is not None:
        raise ValueError(f"class_names has {len(names or ())} names and the model has {count} classes. Give one each.")
    return [str(index) for index in range(count)]


def are_nameless(names: Sequence[str]) -> bool:
    """Whether the classes go by their indices alone."""
    return all(name == str(index) for index, name in enumerate(names))


def find_class(target: Any, names: Sequence[str], what: str = "target") -> int:
    if getattr(target, "shape", None) in ((), (1,)):
        target = target.item()
    if isinstance(target, numbers.Real) and float(target).is_integer():
        if not 0 <= (index := int(float(target))) < len(names):
            raise ValueError(f"{what} is class {index}, but the model has {len(names)}: use 0 to {len(names) - 1}.")
        return index
    if not isinstance(target, str):
        raise TypeError(f"{what} must be a class's index or name, not {target!r}.")
    wanted = target.strip().casefold()
    for matches in (
        [i for i, name in enumerate(names) if name == target],
        [i for i, name in enumerate(names) if name.casefold() == wanted],
        [i for i, name in enumerate(names) if wanted in (part.strip() for part in name.casefold().split(","))],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            listed = ", ".join(f"{i} ({names[i]})" for i in matches)
            raise ValueError(f"{what} {target!r} names several classes: {listed}. Pass the index.")
    if all(name.isdigit() for name in names):
        raise ValueError(f"{what} is {target!r}, but the model's classes have no names. Pass class_names= or an index.")
    raise ValueError(f"{what} {target!r} is not a class of the model. {nearest(target, names)}")


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def folder_classes(folders: Iterable[str], names: Sequence[str]) -> dict[str, int | None]:
    """The class that each folder is named for, if there is just one. Case, spaces and punctuation do not count.

    In "217_english_springer", the number chooses among classes of that name, or is the class if none has a name.
    """
    exact, loose = defaultdict[str, list[int]](list), defaultdict[str, set[int]](set)
    for index, name in enumerate(names):
        exact[name].append(index)
        for part in filter(None, map(_plain, (name, *name.split(",")))):
            loose[part].add(index)
    nameless = are_nameless(names)

    def one(folder: str) -> int | None:
        found: Collection[int] = exact[folder] or loose[_plain(folder)]
        if not found and (numbered := re.fullmatch(r"(\d{1,9})(?:[\s._-]+(\D.*))?", folder)):
            number, named = int(numbered[1]), loose[_plain(numbered[2] or "")]
            found = [number] if number in named or (nameless and number < len(names)) else named
        return next(iter(found)) if len(found) == 1 else None

    return {folder: one(folder) for folder in dict.fromkeys(folders) if folder}


def unmatched_folders(classes: Mapping[str, int | None], names: Sequence[str]) -> str | None:
    """A message on the folders that name no class, with the remedy."""
    if not (odd := [folder for folder, index in classes.items() if index is None]):
        return None
    start = f"The subfolder{'s' * (len(odd) > 1)} {first_few([repr(folder) for folder in odd])}"
    mapping = f"say which class each folder is, as in labels={{{odd[0]!r}: 0}}"
    if all(name.isdigit() for name in names):
        return (
            f"{start} cannot be matched to the model's classes, which have no names. Pass class_names= in the order "
            f"of the model's outputs, which for torchvision's ImageFolder is alphabetical, or {mapping}."
        )
    return f"{start} cannot be matched to one class of the model. {nearest(odd[0], names)} Rename it, or {mapping}."


def _from_folders(
    given: Mapping[Any, Any] | None, folders: Sequence[str], names: Sequence[str]
) -> list[int | None] | None:
    """`given` has the class of some folders. Without it, folders of which none names a class are no labels."""
    classes = folder_classes(folders, names)
    for folder, label in (given or {}).items():
        if str(folder) not in classes:
            raise ValueError(
                f"labels names {folder!r}, which is no subfolder with pictures. {nearest(str(folder), classes)}"
            )
        classes[str(folder)] = None if label is None else find_class(label, names, f"The label of {folder!r}")
    if set(classes.values()) == {None}:
        return None
    if odd := unmatched_folders({key: one for key, one in classes.items() if key not in (given or ())}, names):
        warn(f"{odd} Until then, those examples have no label.")
    return [classes.get(folder) for folder in folders]


def read_labels(labels: Any, source: Source, names: Sequence[str]) -> list[int | None] | None:
    if source.folders and (isinstance(labels, Mapping) or (labels is None and not source.labels)):
        return _from_folders(labels, source.folders, names)
    if isinstance(labels, Mapping):
        raise TypeError("labels is a dict, which is for examples in subfolders. Give a list with a label for each.")
    if labels is None:
        try:
            return source.labels and [find_class(_undone(label), names, "a label") for label in source.labels]  # type: ignore[return-value]
        except (ValueError, TypeError) as error:
            warn(f"What stands beside the inputs in {source.title} is not used, as it is no class: {error}"[:300])
            return None
    one = isinstance(labels, str | int) or getattr(labels, "ndim", 1) == 0
    labels = (
        [labels] * len(source)
        if one
        else collect(labels.to_numpy() if isinstance(labels, pd.DataFrame) else labels, "labels")
    )
    if len(labels) != len(source):
        raise ValueError(f"There are {len(labels)} labels for {len(source)} examples. Give one for each.")
    return [None if y is None else find_class(_undone(y), names, f"Label {i}") for i, y in enumerate(labels)]


def _undone(label: Any) -> Any:
    """The index of a one-hot label, and any other as it is."""
    values = label.tolist() if hasattr(label, "tolist") else label
    hot = isinstance(values, list) and len(values) > 1 and values.count(1) == 1 and values.count(0) == len(values) - 1
    return values.index(1) if hot else label
