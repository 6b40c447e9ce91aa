"""What a result keeps of the concepts that have CAVs, beyond its tables."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

import numpy as np
from msgspec import Meta, structs

from icswidget.data.dataset import Lazy
from icswidget.data.display import Preview
from icswidget.support.records import Record
from icswidget.support.statistics import Array


class Distinction(TypedDict):
    """A rule on one column or word, with the shares of a concept's items and of its negatives that it holds for."""

    name: str
    rule: str
    items: Annotated[float, Meta(ge=0, le=1)]
    negatives: Annotated[float, Meta(ge=0, le=1)]


class CavScores(Record, frozen=True):
    """Each array and list has a row for each of `names`."""

    names: Sequence[str]
    linear_head: bool
    ics: np.ndarray  # the class's, for each CAV
    null_ics: np.ndarray
    tcav: np.ndarray
    null_tcav: np.ndarray
    auc: np.ndarray
    null_auc: np.ndarray
    tcav_p_adjusted: np.ndarray
    stability: np.ndarray
    strength: np.ndarray  # for each example: the distance from the probes' plane, on the concept's side
    similarity: np.ndarray  # with each of the concepts
    previews: Sequence[Sequence[Preview]]
    negative_previews: Sequence[Sequence[Preview]]
    distinctions: Sequence[list[Distinction] | None]  # what sets each concept's rows or texts apart

    @classmethod
    def of_none(cls, examples: int, cavs: int, nulls: int) -> "CavScores":
        real = np.empty((0, cavs))
        null = np.empty((0, nulls))
        flat = np.empty(0)
        return cls(
            names=(),
            linear_head=False,
            ics=real,
            null_ics=null,
            tcav=real,
            null_tcav=null,
            auc=real,
            null_auc=null,
            tcav_p_adjusted=flat,
            stability=flat,
            strength=np.empty((0, examples)),
            similarity=np.empty((0, 0)),
            previews=(),
            negative_previews=(),
            distinctions=(),
        )

    def spread_over(self, names: Sequence[str]) -> "CavScores":
        """Give a row to each of these concepts, in their order. That of one with no CAVs is empty."""
        if list(names) == list(self.names):
            return self
        places = {name: place for place, name in enumerate(self.names)}
        rows = [places.get(name, -1) for name in names]

        def numbers(values: Array) -> Array:
            missing = np.full((1, *values.shape[1:]), np.nan)
            return np.concatenate([values, missing])[rows]

        def entries(values: Sequence[Any], missing: Any) -> Lazy:
            return Lazy(len(rows), lambda place: missing if rows[place] < 0 else values[rows[place]])

        arrays = {name: numbers(value) for name, value in structs.asdict(self).items() if isinstance(value, np.ndarray)}
        arrays["similarity"] = numbers(arrays["similarity"].T).T
        return self.replace(
            names=names,
            previews=entries(self.previews, ()),
            negative_previews=entries(self.negative_previews, ()),
            distinctions=entries(self.distinctions, None),
            **arrays,
        )
