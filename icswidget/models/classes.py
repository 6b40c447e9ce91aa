"""Class names, and finding a class by its name."""

import numbers
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from torch import nn

from icswidget.models.module_copy import unwrap
from icswidget.support.checks import nearest
from icswidget.support.wording import first_few


def declared_names(model: Any, class_names: Any) -> list[str] | None:
    """The user's names, else the model's own."""
    names = class_names
    if names is None:
        model = unwrap(model) if isinstance(model, nn.Module) else model
        names = getattr(getattr(model, "config", None), "id2label", None) or getattr(model, "classes_", None)
        if isinstance(names, list) and any(getattr(name, "ndim", 0) for name in names):  # each label's own 0 and 1
            return None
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


def numbered_classes(names: Sequence[str]) -> dict[float, int]:
    """Each class's index by its name, if the names are numbers other than the indices, such as 1 and 2."""
    try:
        by_number = {float(name): index for index, name in enumerate(names)}
    except ValueError:
        return {}
    return {} if all(number == index for number, index in by_number.items()) else by_number


def find_class(target: Any, names: Sequence[str], what: str = "target") -> int:
    """The class that the user means. A number that is one class's index and another's name is refused."""
    if getattr(target, "shape", None) in ((), (1,)):
        target = target.item()
    named = numbered_classes(names).get(float(target)) if isinstance(target, numbers.Real) else None
    if named is None:
        return class_at(target, names, what)
    if target != named and target in range(len(names)):
        raise ValueError(
            f"{what}={target} could be a position, or one of the model's classes {first_few(names)}. Pass the class's "
            f"name as text: {names[named]!r}, or {names[int(target)]!r} for the class at that position."
        )
    return named


def class_at(target: Any, names: Sequence[str], what: str = "target") -> int:
    """A class by its name, or by a number that is known to be an index."""
    if getattr(target, "shape", None) in ((), (1,)):
        target = target.item()
    if isinstance(target, numbers.Real) and float(target).is_integer():
        index = int(float(target))
        if not 0 <= index < len(names):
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
    """The name without case, spaces and punctuation, except in a number, where a sign or a point matters."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return name if re.fullmatch(r"-?[\d.]+", name) else "".join(filter(str.isalnum, name))


def folder_classes(folders: Iterable[str], names: Sequence[str], numbered: bool = True) -> dict[str, int | None]:
    """The class that each folder is named for, if there is just one. Case, spaces and punctuation do not count.

    If they may be `numbered`, as in "217_english_springer", the number chooses among classes of that name, or is the
    class if none has a name.
    """
    exact = defaultdict[str, list[int]](list)
    loose = defaultdict[str, set[int]](set)
    for index, name in enumerate(names):
        exact[name].append(index)
        for part in filter(None, map(_plain, (name, *name.split(",")))):
            loose[part].add(index)
    nameless = are_nameless(names)

    def class_of(folder: str) -> int | None:
        candidates: Collection[int] = exact[folder] or loose[_plain(folder)]
        parts = re.fullmatch(r"(\d{1,9})(?:[\s._-]+(\D.*))?", folder)
        if not candidates and numbered and parts:
            number = int(parts[1])
            named = loose[_plain(parts[2] or "")]
            candidates = [number] if number in named or (nameless and number < len(names)) else named
        return next(iter(candidates)) if len(candidates) == 1 else None

    return {folder: class_of(folder) for folder in dict.fromkeys(folders) if folder}


def unmatched_folders(
    classes: Mapping[str, int | None], names: Sequence[str], kind: str = "The subfolder"
) -> str | None:
    """A message on the folders that name no class, with the remedy."""
    odd = [folder for folder, index in classes.items() if index is None]
    if not odd:
        return None
    if len(odd) > 1:
        kind += "es" if kind.endswith("s") else "s"
    start = f"{kind} {first_few([repr(folder) for folder in odd])}"
    mapping = f"say which class each is, as in labels={{{odd[0]!r}: 0}}"
    if all(name.isdigit() for name in names):
        return (
            f"{start} cannot be matched to the model's classes, which have no names. Pass class_names= in the order "
            f"of the model's outputs, which for torchvision's ImageFolder is alphabetical, or {mapping}."
        )
    return f"{start} cannot be matched to one class of the model. {nearest(odd[0], names)} Rename it, or {mapping}."
