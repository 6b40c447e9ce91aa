"""What a figure shows and where, as far as that needs no matplotlib. Widgets share some of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array

_BINS = 80  # of a beeswarm, across the whole axis


class EffectRows(NamedTuple):
    value: Sequence[float]
    interval: Sequence[tuple[float, float] | None]
    evidence: Sequence[str]
    clear: Sequence[bool]  # beyond chance
    spread: Sequence[Array]  # each example's
    size: Sequence[float]  # to rank by
    flips: Sequence[str | None]  # a few words on the changed answers, where the mean hides them
    when: str  # the value is the fall, such as "without the concept"


class IcsRows(NamedTuple):
    scores: pd.DataFrame
    spread: Array  # (concepts, examples)
    null: Array | None  # (concepts, draws)
    withheld: Sequence[bool]  # it beats its null, and has no verdict all the same


def chosen_rows(
    names: Sequence[str], scores: Mapping[str, Sequence[float]], leading: str, top: int | None, sort: bool | str | None
) -> list[int]:
    """Choose the rows to draw, from the top down. Size is the `leading` score's, unless `sort` names another."""
    by = leading if sort is None or isinstance(sort, bool) else choice("sort", sort, [*scores, "name"])
    sizes = np.nan_to_num(np.abs(scores[leading if by == "name" else by]), nan=-1)
    rows = np.argsort(-sizes, kind="stable").tolist()
    if top is not None:
        rows = rows[: integer("top", top, 1)]
    if by == "name":
        return sorted(rows, key=lambda row: names[row].casefold())
    return rows if sort or top else sorted(rows)


def offsets(values: Array, width: float) -> Array:
    """Spread the dots of close values from -1 to 1. `width` is the range of the axis."""
    bins = np.round(_BINS * values / (width or 1))
    order = np.argsort(bins, kind="stable")
    places = np.empty(len(values))
    places[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    steps = np.ceil(places / 2) * (-1) ** (places % 2)
    return steps / np.abs(steps).max(initial=3)


def shades(numbers: Array) -> Array:
    """Rank the numbers from 0 to 1, so that one outlier does not take the whole scale. NaN stays NaN."""
    ranks = pd.Series(numbers).rank()
    spread = ranks.max() - ranks.min()
    if spread > 0:
        return ((ranks - ranks.min()) / spread).to_numpy()
    return np.where(ranks.isna(), np.nan, 0.5)
