"""A concept given by a column of annotations. All the columns of a table share one reading of its items."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from icswidget.cav.annotations import Annotated, Annotations, annotated_items, read_annotations
from icswidget.cav.definitions.base import CavConcept, Training
from icswidget.cav.definitions.probed import probe_directions
from icswidget.cav.directions import Directions, Untested
from icswidget.cav.resampling import TooFewItemsError
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor


@dataclass(eq=False)
class _Reading:
    annotations: Annotations
    items: Dataset
    later: "_Reading | None" = None  # of the items as they were when they were last seen to have changed

    def __post_init__(self) -> None:
        self.attributes, notes = read_annotations(self.annotations, self.items)
        self.items = replace(self.items, remarks=tuple(dict.fromkeys([*self.items.remarks, *notes])))

    def renewed(self) -> "_Reading":
        if self.later is None and (items := self.items.renewed()) is not self.items:
            self.later = _Reading(self.annotations, items if self.items.folders else replace(items, folders=None))
        return self.later.renewed() if self.later else self


@dataclass(frozen=True, eq=False)
class AnnotatedConcept(CavConcept):
    key: str = ""  # its name in the annotations
    reading: _Reading | None = field(default=None, repr=False)

    @classmethod
    def of(cls, reading: _Reading, key: str) -> Self:
        if key not in reading.attributes:
            raise ValueError(f"The annotated items no longer match the concept {key!r}. Make the Annotations again.")
        return cls(reading.items, attribute=reading.attributes[key], key=key, reading=reading)

    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        if isinstance(given, Annotations):
            raise TypeError(
                f"The concept {name!r} is a whole table of annotations. Pass that as concepts itself, spread it among "
                "others as {**annotations, ...}, or choose one concept as annotations[name]."
            )
        given = read_together({name: given}, preprocessor)[name]
        return given if isinstance(given, cls) else None

    def renewed(self) -> Self:
        assert self.reading is not None
        return self if (reading := self.reading.renewed()) is self.reading else self.of(reading, self.key)

    def directions(self, training: Training) -> Directions | Untested:
        assert self.attribute is not None
        has, common = self.attribute.has, training.common_negatives
        having, lacking = (training.items.rows(np.flatnonzero(has == side), [training.space]) for side in (1, 0))
        try:
            found = probe_directions(training, having, lacking, set(common.baseline.identities if common else ()))
        except TooFewItemsError:
            return Untested("too few different items have it, or lack it, to find its direction")
        if not found:
            return found
        # Equal rows are natural in a data set, so only a shortage is worth a warning. A probe's shift is unadjusted.
        return replace(found, shifts=None, notes=tuple(note for note in found.notes if "duplicates" not in note))


def read_together(concepts: Mapping[str, Any], preprocessor: Preprocessor) -> dict[str, Any]:
    """The same mapping, with the concepts that come from annotations read."""
    readings, read = dict[int, _Reading](), dict(concepts)
    for name, given in concepts.items():
        if isinstance(given, Annotated):
            if id(table := given.annotations) not in readings:
                readings[id(table)] = _Reading(table, annotated_items(table, preprocessor))
            read[name] = AnnotatedConcept.of(readings[id(table)], given.name)
    return read
