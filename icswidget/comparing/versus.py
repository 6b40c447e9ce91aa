"""Which class each example's own is set against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.models.classes import find_class
from icswidget.models.labels import read_labels
from icswidget.models.labels.values import NO_LABEL
from icswidget.models.model import Model


@dataclass(frozen=True)
class Versus:
    target: int | None  # with None, it is the class that the model predicts for each example
    classes: Sequence[int]  # for each example, an index or NO_LABEL

    def of(self, example: int, predicted: int) -> tuple[int, int]:
        """Give the example's target and its versus. They are the same if there is nothing to set it against."""
        target = predicted if self.target is None else self.target
        versus = self.classes[example]
        return target, target if versus == NO_LABEL else versus


def read_versus(versus: Any, target: Any, dataset: Dataset, model: Model) -> Versus:
    """Read the user's two arguments."""
    if not model.adapter.exclusive:
        raise ValueError("versus needs classes that exclude one another, and this model's do not. Leave it out.")
    names = model.class_names
    first = None if target is None else find_class(target, names)
    if _is_for_each_example(versus):
        return Versus(first, _class_of_each(versus, dataset, names))
    other = find_class(versus, names, "versus")
    if other == first:
        raise ValueError(f"The target and versus are both {names[other]!r}. Name two different classes.")
    return Versus(first, [other] * len(dataset))


def _is_for_each_example(versus: Any) -> bool:
    return isinstance(versus, Iterable) and not isinstance(versus, str) and getattr(versus, "ndim", 1) > 0


def _class_of_each(versus: Any, dataset: Dataset, names: Sequence[str]) -> Sequence[int]:
    expected = "versus takes one class, or a label for each example."
    if isinstance(versus, set | frozenset):
        raise TypeError(f"{expected} A set has no order, so give a list.")
    try:
        labels = read_labels(versus, dataset, names, needed=True)
    except TypeError as error:
        raise TypeError(f"{expected} {error}") from error
    except ValueError as error:
        raise ValueError(f"{expected} {error}") from error
    if labels is None:
        raise ValueError(f"{expected} These labels do not give each example a single class.")
    return labels.classes
