"""A dataset's own labels, which it may number otherwise than the model does."""

import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.data.wrappers import Entry, Listing
from icswidget.models.classes import (
    are_nameless,
    folder_classes,
    unmatched_folders,
)
from icswidget.models.labels.doubts import Inference
from icswidget.models.labels.folders import from_folders, remedy_for, settled_by
from icswidget.models.labels.values import NO_LABEL, Labels, from_values, single_value


class UnmatchedError(ValueError):
    """A dataset's own labels are no classes of the model."""


def from_dataset(given: Mapping[Any, Any], dataset: Dataset, names: Sequence[str]) -> Labels | None:
    own, entries = dataset.read_labels(), dataset.entries or ()
    values = [single_value(label) for label in own]
    numbered = all(value is None or (isinstance(value, numbers.Real) and value % 1 == 0) for value in values)
    if not numbered or not any(entry.listing.classes for entry in entries):
        if given:
            return from_folders(given, ["" if value is None else str(value) for value in values], names, True)
        try:
            return from_values(own, names)
        except (ValueError, TypeError) as error:
            raise UnmatchedError(str(error)[:300]) from error
    parts: dict[Listing, list[int]] = defaultdict(list)
    for place, entry in enumerate(entries):
        if values[place] not in (None, NO_LABEL):
            parts[entry.listing].append(place)
    settled = settled_by(given, (name for listing in parts for name in listing.classes.values()), names)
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
                raise UnmatchedError(f"The joined datasets number {name!r} in two ways. {remedy_for(groups)}")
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

    @cached_property
    def numbers(self) -> list[int]:
        """The dataset's own."""
        own = (entry.number for entry in self.entries)
        return [label if number is None else number for number, label in zip(own, self.labels, strict=True)]

    @cached_property
    def names(self) -> list[str]:
        return [self.listing.classes.get(number, "") for number in self.numbers]

    @cached_property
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
        renumbered, remedy = self.is_renumbered, remedy_for(matched)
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
