"""Tables. A concept is a group of rows, and its region is the few columns that set the group apart."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.display import cell
from icswidget.data.tables.column_rules import best_rule
from icswidget.discovery.dictionary import Clause, ComponentMap, Dictionary, Group, Tally
from icswidget.discovery.segmenters.base import Patch, Segmenter, Units
from icswidget.interventions.columns import column_name, columns_of, read_columns_of
from icswidget.interventions.imputers.given import DonorRows
from icswidget.interventions.intervention import Editing
from icswidget.interventions.regions import ColumnRegions
from icswidget.interventions.replacing import Replace
from icswidget.support.statistics import Array

_MOST_COLUMNS = 3  # of a group, so that its description stays short
_OF_THE_BEST = 0.7  # how well each must set the group apart, as a share of how well the best does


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
        whole_row = super().regions(units, dictionary)
        group = int(whole_row.labels[0])
        apart = np.isin(self._names, dictionary.groups[group].columns)
        return ComponentMap(np.where(apart, group, -1).astype(np.int8), whole_row.strength, whole_row.sides)

    def groups(self, indices: Sequence[int], labels: Array, n: int) -> Sequence[Group]:
        table = read_columns_of(Editing("", self.dataset, self.preprocessor)).iloc[list(indices)]
        return [_group(table, labels == group) for group in range(n)]

    def tallies(self, group: Group, inside: Array) -> Sequence[Tally]:
        tallies = []
        for clause in group.clauses:
            if clause.column not in self._names:
                continue
            holds = _holds(clause, self._table.iloc[:, self._names.index(clause.column)])
            counts = (holds & inside, inside, holds & ~inside, ~inside)
            tallies.append(Tally(clause.words, *(int(marks.sum()) for marks in counts)))
        return tallies

    def _donation(self, patches: Sequence[Patch], donors: list[int]) -> Replace:
        """What gives each patch's columns the values of one of these rows."""
        columns = list(self._table.columns)
        chosen = np.array([patch.units for patch in patches], dtype=bool).reshape(-1, len(columns))
        return Replace(ColumnRegions(columns, chosen), DonorRows(self._table.iloc[donors]))

    def covering(self, patches: Sequence[Patch]) -> Replace:
        return self._donation(patches, [patch.partner for patch in patches])

    def pasting(self, patches: Sequence[Patch], onto: Self) -> Replace:
        return self._donation(patches, [patch.example for patch in patches])

    def _replaced(self, replacement: Replace, patches: Sequence[Patch], owner: Self, indices: list[int]) -> Dataset:
        if not patches:
            return owner.dataset.take(())
        editing = Editing("a group's columns", owner.dataset.part(indices), owner.preprocessor)
        return replacement.in_columns(editing, owner._table.iloc[indices].reset_index(drop=True)).dataset


def _group(table: pd.DataFrame, inside: Array) -> Group:
    if inside.all() or not inside.any():
        return Group([], "")
    rules = {name: best_rule(column, inside) for name, column in table.items()}
    most = max(1, min(_MOST_COLUMNS, len(rules) // 2))
    ranked = sorted(rules, key=lambda name: -rules[name].strength)[:most]
    chosen = [name for name in ranked if rules[name].strength >= _OF_THE_BEST * rules[ranked[0]].strength]
    clauses = [Clause(str(name), column_name(name), rules[name].relation, rules[name].value) for name in chosen]
    description = "; ".join(clause.words for clause in clauses)
    return Group([str(name) for name in chosen], description, clauses)


def _holds(clause: Clause, column: pd.Series) -> Array:
    """Mark the rows that a clause is true of as it is written, which is with a rounded limit."""
    if clause.relation in ("is at most", "is over"):
        limit = float(clause.value.replace(",", ""))
        numbers = pd.to_numeric(column, errors="coerce").astype(float)
        marks = numbers > limit if clause.relation == "is over" else numbers <= limit
    elif clause.relation == "is":
        marks = column.map(cell).astype(str) == clause.value
    else:
        marks = column.isna() if clause.relation == "is missing" else column.notna()
    return np.asarray(marks, dtype=bool)
