"""Tables. A concept is a group of rows, and its region is the few columns that set the group apart."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from icswidget.concepts.discovery.dictionary import Dictionary, Group, Regions
from icswidget.concepts.discovery.surfaces.base import Patch, Surface, Units
from icswidget.edits.columns import column_name, columns_of, replace_columns
from icswidget.edits.edited import Editing
from icswidget.inputs.previews import cell
from icswidget.inputs.sources import Source
from icswidget.support.statistics import Array

_MOST, _OF_THE_BEST = 3, 0.7  # a group's columns; and how well each must set it apart


@dataclass(eq=False)
class Columns(Surface):
    unit = "column"
    always_centred = True

    @cached_property
    def _table(self) -> pd.DataFrame:
        return columns_of(Editing("", self.source, self.feeder)).reset_index(drop=True)

    @cached_property
    def _names(self) -> list[str]:
        return [str(name) for name in self._table.columns]

    @cached_property
    def label(self) -> str:
        return repr(self._names)

    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        return Units(activation.reshape(1, -1), (len(self._names),))

    def regions(self, units: Units, dictionary: Dictionary) -> Regions:
        found = super().regions(units, dictionary)
        group = int(found.labels[0])
        apart = np.isin(self._names, dictionary.groups[group].columns)
        return Regions(np.where(apart, group, -1).astype(np.int8), found.strength, found.sides)

    def groups(self, indices: Sequence[int], labels: Array, n: int) -> Sequence[Group]:
        table = self._table.iloc[list(indices)]
        return [_group(table, labels == group) for group in range(n)]

    def _taking(self, rows: list[int], units: list[Array], other: Self, donors: list[int]) -> Source:
        """These rows, each with its donor's values in some columns."""
        table, chosen = self._table.iloc[rows].reset_index(drop=True), np.array(units)
        columns = {
            name: [new if take else old for old, new, take in zip(table[name], given, chosen[:, j], strict=True)]
            for j, name in enumerate(table.columns)
            if chosen[:, j].any() and (given := other._table[name].iloc[donors].tolist())
        }
        return replace_columns(Editing("a group's columns", self.source.take(rows), self.feeder), table, columns).source

    def covered(self, patches: Sequence[Patch]) -> Source:
        examples, units, partners = map(list, zip(*patches, strict=True))
        return self._taking(examples, units, self, partners)

    def pasted(self, patches: Sequence[Patch], onto: Self) -> Source:
        examples, units, partners = map(list, zip(*patches, strict=True))
        return onto._taking(partners, units, self, examples)


def _group(table: pd.DataFrame, inside: Array) -> Group:
    if inside.all() or not inside.any():
        return Group([], "")
    found = {name: max(_contrast(column, inside), _missing(column, inside)) for name, column in table.items()}
    ranked = sorted(found, key=lambda name: -found[name][0])[: max(1, min(_MOST, len(found) // 2))]
    chosen = [name for name in ranked if found[name][0] >= _OF_THE_BEST * found[ranked[0]][0]]
    return Group([str(name) for name in chosen], "; ".join(f"{column_name(name)} {found[name][1]}" for name in chosen))


def _missing(column: pd.Series, inside: Array) -> tuple[float, str]:
    gap = float(column.isna()[inside].mean() - column.isna()[~inside].mean())
    return abs(gap), "is missing" if gap > 0 else "is filled in"


def _contrast(column: pd.Series, inside: Array) -> tuple[float, str]:
    """The largest gap between the shares of the two sides that any rule on this column picks out, and that rule."""
    ordered = column.dtype.kind in "iuf" and column.nunique() > 2
    values = column.dropna() if ordered else column.map(cell).astype(str)
    own = inside[column.notna().to_numpy()] if ordered else inside
    if own.all() or not own.any():
        return 0.0, ""
    shares = pd.crosstab(values.to_numpy(), own, normalize="columns")
    gaps = shares[True] - shares[False]
    if not ordered:
        return float(gaps.clip(lower=0).sum()), f"is often {gaps.idxmax()}"
    below = gaps.cumsum()
    limit = below.abs().idxmax()
    return float(
        abs(below[limit]) * own.sum() / inside.sum()
    ), f"is {'at most' if below[limit] > 0 else 'over'} {cell(limit)}"
