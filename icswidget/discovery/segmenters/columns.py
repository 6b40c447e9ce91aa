"""Tables. A concept is a group of rows, and its region is the few columns that set the group apart."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from icswidget.data.column_rules import best_rule
from icswidget.data.dataset import Dataset
from icswidget.discovery.dictionary import ComponentMap, Dictionary, Group
from icswidget.discovery.segmenters.base import Patch, Segmenter, Units
from icswidget.interventions.edited import Editing
from icswidget.interventions.edits.columns import column_name, columns_of, read_columns_of, replace_columns
from icswidget.support.statistics import Array

_MOST, _OF_THE_BEST = 3, 0.7  # a group's columns; and how well each must set it apart


@dataclass(eq=False)
class ColumnSegmenter(Segmenter):
    unit = "column"
    always_centred = True

    @cached_property
    def _table(self) -> pd.DataFrame:
        return columns_of(Editing("", self.dataset, self.preprocessor)).reset_index(drop=True)

    @cached_property
    def _names(self) -> list[str]:
        return [str(name) for name in self._table.columns]

    @cached_property
    def label(self) -> str:
        return repr(self._names)

    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        return Units(activation.reshape(1, -1), (len(self._names),))

    def regions(self, units: Units, dictionary: Dictionary) -> ComponentMap:
        found = super().regions(units, dictionary)
        group = int(found.labels[0])
        apart = np.isin(self._names, dictionary.groups[group].columns)
        return ComponentMap(np.where(apart, group, -1).astype(np.int8), found.strength, found.sides)

    def groups(self, indices: Sequence[int], labels: Array, n: int) -> Sequence[Group]:
        table = read_columns_of(Editing("", self.dataset, self.preprocessor)).iloc[list(indices)]
        return [_group(table, labels == group) for group in range(n)]

    def _taking(self, rows: list[int], units: list[Array], other: Self, donors: list[int]) -> Dataset:
        """These rows, each with its donor's values in some columns."""
        table, chosen = self._table.iloc[rows].reset_index(drop=True), np.array(units)
        columns = {
            name: [new if take else old for old, new, take in zip(table[name], given, chosen[:, j], strict=True)]
            for j, name in enumerate(table.columns)
            if chosen[:, j].any() and (given := other._table[name].iloc[donors].tolist())
        }
        return replace_columns(
            Editing("a group's columns", self.dataset.take(rows), self.preprocessor), table, columns
        ).dataset

    def covered(self, patches: Sequence[Patch]) -> Dataset:
        examples, units, partners = map(list, zip(*patches, strict=True))
        return self._taking(examples, units, self, partners)

    def pasted(self, patches: Sequence[Patch], onto: Self) -> Dataset:
        examples, units, partners = map(list, zip(*patches, strict=True))
        return onto._taking(partners, units, self, examples)


def _group(table: pd.DataFrame, inside: Array) -> Group:
    if inside.all() or not inside.any():
        return Group([], "")
    rules = {name: best_rule(column, inside) for name, column in table.items()}
    ranked = sorted(rules, key=lambda name: -rules[name].strength)[: max(1, min(_MOST, len(rules) // 2))]
    chosen = {name: rules[name] for name in ranked if rules[name].strength >= _OF_THE_BEST * rules[ranked[0]].strength}
    words = (f"{column_name(n)} {f'is often {r.value}' if r.relation == 'is' else r.words}" for n, r in chosen.items())
    return Group([str(name) for name in chosen], "; ".join(words))
