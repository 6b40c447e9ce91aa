"""What a figure of concepts shows, and which of its rows. This needs no matplotlib."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array


class EffectRows(NamedTuple):
    value: Sequence[float]
    interval: Sequence[tuple[float, float] | None]
    evidence: Sequence[str]
    clear: Sequence[bool]  # beyond chance
    spread: Sequence[Array]  # each example's


class IcsRows(NamedTuple):
    scores: pd.DataFrame
    spread: Array  # (concepts, examples)
    null: Array | None  # (concepts, draws)


def chosen_rows(
    names: Sequence[str], scores: Mapping[str, Sequence[float]], leading: str, top: int | None, sort: bool | str | None
) -> list[int]:
    """The positions to draw, from the top down. Size is the `leading` score's, unless `sort` names another."""
    by = leading if sort is None or isinstance(sort, bool) else choice("sort", sort, [*scores, "name"])
    sizes = np.nan_to_num(np.abs(scores[leading if by == "name" else by]), nan=-1)
    rows = np.argsort(-sizes, kind="stable")[: None if top is None else integer("top", top, 1)].tolist()
    if by == "name":
        return sorted(rows, key=lambda row: names[row].casefold())
    return rows if sort or top else sorted(rows)
