"""The examples' true classes, as an audit takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from icswidget.data.dataset import Dataset
from icswidget.models.labels import Labels, read_labels
from icswidget.models.labels.several import read_label_matrix
from icswidget.support.progress import noting
from icswidget.support.statistics import Array
from icswidget.support.wording import class_words


@dataclass(frozen=True, eq=False)
class Truth:
    """Each label of a multi-label model is a problem of its own, with two classes: the label and its absence.

    The absences are numbered after all the labels.
    """

    labels: Labels  # with how they were read. It holds no classes if the model is multi-label
    by_problem: Array  # (problems, examples): the class, or -1 if that is not known
    class_names: Sequence[str]
    outputs: int  # of the model

    @classmethod
    def of(cls, labels: Any, examples: Dataset, names: Sequence[str], exclusive: bool) -> Self:
        if exclusive:
            found = read_labels(labels, examples, names, needed=True)
            if found is None or (found.array < 0).all():
                raise ValueError("None of the examples has one label. Each example's true class is needed.")
            return cls(found, found.array[None], names, len(names))
        with noting() as notes:
            matrix = read_label_matrix(labels, examples, names).T
        targets = np.arange(len(names))[:, None]
        by_problem = np.select([matrix == 1, matrix == 0], [targets, targets + len(names)], -1)
        absences = [f"not {class_words(name, names)}" for name in names]
        return cls(Labels((), notes=tuple(notes)), by_problem, [*names, *absences], len(names))

    @property
    def is_multilabel(self) -> bool:
        return len(self.class_names) > self.outputs

    def absence(self, target: int) -> int | None:
        """Give the class of the examples that lack a label."""
        return target + self.outputs if self.is_multilabel else None

    def problem(self, target: int) -> int:
        return target % self.outputs if self.is_multilabel else 0

    def classes(self, target: int) -> Array:
        """Give every example's class, in the problem that this class is of."""
        return self.by_problem[self.problem(target)]

    def members(self, target: int) -> list[int]:
        return np.flatnonzero(self.classes(target) == target).tolist()

    @cached_property
    def sizes(self) -> dict[int, int]:
        classes, counts = np.unique(self.by_problem[self.by_problem >= 0], return_counts=True)
        return dict(zip(classes.tolist(), counts.tolist(), strict=True))

    @property
    def unlabelled(self) -> list[int]:
        return np.flatnonzero((self.by_problem < 0).all(0)).tolist()
