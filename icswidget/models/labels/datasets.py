"""Labels that come with the examples: the names of subfolders, or a dataset's own numbers.

A dataset may number its classes otherwise than the model does. `overrides` is the user's `labels={...}`, which says
which class some of the folders, or some of the dataset's classes, are.

A number in front of a folder's name, as in "217_english_springer", decides between classes that share a name. It is the
class's index only if the model's classes have no names. A dataset's classes are matched in order only if no name
matches and the model has as many. After a `target_transform` that renumbers them, the new numbers are the model's
indices.
"""

import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.data.wrappers import Entry, Listing
from icswidget.models.classes import are_nameless, class_at, folder_classes, unmatched_folders
from icswidget.models.labels.doubts import Inference
from icswidget.models.labels.values import NO_LABEL, Labels, from_values, single_value
from icswidget.support.checks import nearest
from icswidget.support.progress import warn

_LONGEST_CAUSE = 300  # characters, since the message may quote a whole array
_PASS_LABELS = "Pass labels= with each example's class."


class UnmatchedError(ValueError):
    """A dataset's own labels are no classes of the model."""


def from_folders(
    overrides: Mapping[Any, Any], folders: Sequence[str], names: Sequence[str], needed: bool
) -> Labels | None:
    """Match the examples' subfolders to the model's classes."""
    settled = _settled(overrides, filter(None, folders), names)
    matched = folder_classes((folder for folder in folders if folder not in settled), names)
    inferred = {folder: index for folder, index in matched.items() if index is not None}
    unmatched = unmatched_folders(matched, names)
    if unmatched and needed:
        raise ValueError(f"{unmatched} A folder whose class is None is left out.")
    if not inferred and set(settled.values()) <= {NO_LABEL}:
        return None
    notes = (warn(f"{unmatched} Until then, those examples have no label."),) if unmatched else ()
    inference = None
    if inferred:
        by_number = are_nameless(names)
        account = f"The subfolders were matched to the classes by {'number' if by_number else 'name'}"
        groups = {index: folder for folder, index in inferred.items()}
        inference = Inference(account, _remedy_for(inferred), groups, by_name=not by_number)
    classes = inferred | settled
    return Labels([classes.get(folder, NO_LABEL) for folder in folders], inference, notes)


def from_dataset(overrides: Mapping[Any, Any], dataset: Dataset, names: Sequence[str]) -> Labels | None:
    """Match the labels that stand beside the examples' inputs to the model's classes."""
    labels = dataset.read_labels()
    entries = dataset.entries or ()
    values = [single_value(label) for label in labels]
    are_numbers = all(value is None or (isinstance(value, numbers.Real) and value % 1 == 0) for value in values)
    if are_numbers and any(entry.listing.classes for entry in entries):
        return _from_listings(overrides, entries, values, names)
    if overrides:
        return from_folders(overrides, ["" if value is None else str(value) for value in values], names, needed=True)
    try:
        return from_values(labels, names)
    except (ValueError, TypeError) as error:
        raise UnmatchedError(str(error)[:_LONGEST_CAUSE]) from error


def _settled(overrides: Mapping[Any, Any], folders: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """Give the class of each folder that the user has spoken for."""
    known = dict.fromkeys(folders)
    for folder in map(str, overrides):
        if folder not in known:
            raise ValueError(
                f"labels names {folder!r}, which is no subfolder with pictures. {nearest(folder, list(known))}"
            )
    return {
        str(folder): NO_LABEL if label is None else class_at(label, names, f"The label of {folder!r}")
        for folder, label in overrides.items()
    }


def _remedy_for(folders: Iterable[str]) -> str:
    example = ", ".join(f"{folder!r}: ..." for folder in islice(folders, 2))
    return (
        "Pass class_names= in the order of the model's outputs, or say which class each is, "
        f"as in labels={{{example}}}."
    )


def _from_listings(
    overrides: Mapping[Any, Any], entries: Sequence[Entry], values: Sequence[Any], names: Sequence[str]
) -> Labels:
    """Match the numbers of datasets that name their classes. Each of several joined ones is matched by itself."""
    places_in: dict[Listing, list[int]] = defaultdict(list)
    for place, entry in enumerate(entries):
        if values[place] not in (None, NO_LABEL):
            places_in[entry.listing].append(place)
    settled = _settled(overrides, chain.from_iterable(listing.classes.values() for listing in places_in), names)

    classes = [NO_LABEL] * len(values)
    inferred: dict[str, int] = {}  # the model's class for each of the datasets' own
    inferences = []
    for listing, places in places_in.items():
        part = _ListedItems(listing, [entries[place] for place in places], [int(values[place]) for place in places])
        indices, inference = part.classes(settled, names)
        for place, index in zip(places, indices, strict=True):
            classes[place] = index
        if inference is None:
            continue
        inferences.append(inference)
        if not part.is_renumbered:
            for name, index in zip(part.class_names, indices, strict=True):
                if name and name not in settled and inferred.setdefault(name, index) != index:
                    raise UnmatchedError(f"The joined datasets number {name!r} in two ways. {_remedy_for(inferred)}")
    if not inferences:
        return Labels(classes)
    weakest = max(inferences, key=lambda inference: (inference.unsure, not inference.by_name))
    if weakest.unsure and len(places_in) > 1:
        return Labels(classes, weakest)
    return Labels(classes, replace(weakest, groups={index: name for name, index in inferred.items()}))


class _ListedItems:
    """The items that come from one dataset, with the labels that they arrive with."""

    def __init__(self, listing: Listing, entries: Sequence[Entry], labels: list[int]) -> None:
        self._listing = listing
        self._entries = entries
        self._labels = labels
        listed = [entry.number for entry in entries]
        own_numbers = [label if number is None else number for number, label in zip(listed, labels, strict=True)]
        self.class_names = [listing.classes.get(number, "") for number in own_numbers]  # in the dataset, for each item
        self.is_renumbered = own_numbers != labels
        # Something on the way could have changed the labels unseen.
        self._may_be_renumbered = any(
            number is None and (entry.guessed or listing.transforms_labels)
            for entry, number in zip(entries, listed, strict=True)
        )

    def classes(self, settled: Mapping[str, int], names: Sequence[str]) -> tuple[list[int], Inference | None]:
        """Give the model's class for each item, and how that was inferred."""
        items = list(zip(self.class_names, self._labels, strict=True))
        unsettled = [(name, label) for name, label in items if name not in settled]
        matched = self._by_name([name for name, _ in unsettled], names)
        clashes = {(name, label) for name, label in unsettled if matched.get(name) not in (None, label)}
        if clashes and (self.is_renumbered or self._may_be_renumbered):
            name, label = min(clashes)
            raise UnmatchedError(
                f"The label {label} stands for {name!r} in the dataset, and that is the model's class {matched[name]}. "
                "Whether a wrapper or a target_transform has already numbered the labels for the model cannot be told. "
                + _PASS_LABELS
            )

        class_of = dict(settled)  # the other items keep their labels
        if not unsettled or self.is_renumbered or not self._listing.classes:
            inference = self._as_numbered_by_user()
        elif matched and None not in matched.values() and "" not in self.class_names:
            class_of |= {name: index for name, index in matched.items() if index is not None}
            account = "The dataset's classes were matched to the model's by name"
            inference = Inference(account, _remedy_for(matched), by_name=not are_nameless(names))
        else:
            inference = self._in_order(matched, names, has_clashes=bool(clashes))
        indices = [class_of.get(name, label) for name, label in items]
        for index in indices:
            if not NO_LABEL <= index < len(names):
                raise UnmatchedError(
                    f"The dataset has the label {index}, and the model {len(names)} classes. {_remedy_for(matched)}"
                )
        return indices, inference

    def _by_name(self, class_names: Iterable[str], names: Sequence[str]) -> dict[str, int | None]:
        """A model with no names was trained on the dataset's own numbering, if it has as many classes."""
        nameless = are_nameless(names)
        if nameless and len(self._listing.classes) == len(names):
            return dict.fromkeys(filter(None, class_names))
        return folder_classes(class_names, names, numbered=not nameless)

    def _as_numbered_by_user(self) -> Inference | None:
        """Nothing is inferred, unless what looks like a new numbering may be a wrapper that only reorders the items."""
        if not self.is_renumbered or not any(entry.guessed for entry in self._entries):
            return None
        account = "The labels of the dataset's wrapper were taken for the model's own indices"
        return Inference(account, _PASS_LABELS, unsure=True)

    def _in_order(self, matched: Mapping[str, int | None], names: Sequence[str], has_clashes: bool) -> Inference:
        """Take the dataset's numbers for the model's, unless the names or their count speak against that."""
        count = len(self._listing.classes)
        counts_differ = count != len(names)
        remedy = _remedy_for(matched)
        if has_clashes or (counts_differ and not are_nameless(names) and not self._may_be_renumbered):
            raise UnmatchedError(unmatched_folders(matched, names, "The dataset's class") or remedy)
        account = f"The dataset's {count:,} classes were matched to the model's {len(names):,} in order"
        return Inference(account, remedy, unsure=counts_differ)
