"""Ready-made edits of tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from icswidget.data.display import cell
from icswidget.interventions.columns import column_name, columns_of
from icswidget.interventions.edits.base import ReadyMade, set_columns
from icswidget.interventions.imputers.given import DonorRows
from icswidget.interventions.intervention import Edited, Editing
from icswidget.interventions.regions import ColumnRegions
from icswidget.interventions.replacing import Replace
from icswidget.support.checks import integer
from icswidget.support.statistics import Array


@dataclass(frozen=True, eq=False)
class SetColumn(ReadyMade):
    """An edit that gives one column of a table the same value in every row.

    Args:
        column: The column's name. In rows that are arrays, it is the column's position.
        value: The value to set it to.

    Example:
        >>> ics.intervene(table_model, rows, {"age": ics.edits.SetColumn("age", 40)})
    """

    column: Any
    value: Any

    @property
    def _action(self) -> str:
        return f"{column_name(self.column)} set to {cell(self.value)}"

    @property
    def _removes(self) -> bool:
        return False

    @property
    def _columns(self) -> list[str]:
        return [column_name(self.column)]

    def _apply(self, editing: Editing) -> Edited:
        return set_columns(editing, {self.column: self.value})


@dataclass(frozen=True, eq=False)
class ShuffleColumn(ReadyMade):
    """An edit that gives each row of a table the value that another row has in one column.

    Args:
        column: The column's name. In rows that are arrays, it is the column's position.
        rows: A table to draw the values from, or the values themselves. By default they come from the other examples.
            Pass the training data when the examples are all of one class, since their own values are then alike.
        seed: The seed of the draw.

    Example:
        >>> ics.intervene(table_model, rows[:10], {"age": ics.edits.ShuffleColumn("age", rows)})
    """

    column: Any
    rows: Any = field(default=None, repr=False)
    seed: int = 0

    def __post_init__(self) -> None:
        integer("seed", self.seed, 0)
        if self.rows is None:
            return
        rows = self.rows.detach().cpu().numpy() if hasattr(self.rows, "numpy") else self.rows
        if np.ndim(rows) == 2:
            table = pd.DataFrame(rows)
            if self.column not in table:
                raise ValueError(f"rows has no column {self.column!r}. Pass rows like the examples.")
            rows = table[self.column]
        values = pd.Series(rows).tolist()
        if not values:
            raise ValueError("rows is empty. Pass some rows, or leave it out to draw from the examples.")
        object.__setattr__(self, "rows", values)

    @property
    def _action(self) -> str:
        return f"{column_name(self.column)} drawn from other rows"

    @property
    def _removes(self) -> bool:
        return False

    @property
    def _columns(self) -> list[str]:
        return [column_name(self.column)]

    def _apply(self, editing: Editing) -> Edited:
        table = columns_of(editing, [self.column])
        values = self.rows or table[self.column].tolist()
        drawn = [values[donor] for donor in self._donors(len(table), editing.name)]
        return Replace(ColumnRegions([self.column]), DonorRows({self.column: drawn})).in_columns(editing, table)

    def _donors(self, count: int, name: str) -> Array:
        rng = np.random.default_rng(self.seed)
        if self.rows:
            return rng.integers(len(self.rows), size=count)
        if count < 2:
            raise ValueError(f"The edit {name!r} has no other row to draw from. Pass some as rows=.")
        order = rng.permutation(count)
        donors = np.empty(count, dtype=int)
        donors[order] = np.roll(order, 1)  # so that no row is its own donor
        return donors
