"""Ready-made edits of tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from icswidget.data.previews import cell
from icswidget.interventions.edited import Edited, Editing
from icswidget.interventions.edits.columns import column_name, columns_of, replace_columns, set_columns
from icswidget.interventions.edits.ready import ReadyMade
from icswidget.support.checks import integer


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
        if self.rows is not None:
            rows = self.rows.detach().cpu().numpy() if hasattr(self.rows, "numpy") else self.rows
            if np.ndim(rows) == 2 and self.column not in (rows := pd.DataFrame(rows)):
                raise ValueError(f"rows has no column {self.column!r}. Pass rows like the examples.")
            values = pd.Series(rows[self.column] if np.ndim(rows) == 2 else rows).tolist()
            if not values:
                raise ValueError("rows is empty. Pass some rows, or leave it out to draw from the examples.")
            object.__setattr__(self, "rows", values)

    @property
    def _action(self) -> str:
        return f"{column_name(self.column)} drawn from other rows"

    @property
    def _columns(self) -> list[str]:
        return [column_name(self.column)]

    def _apply(self, editing: Editing) -> Edited:
        table, rng = columns_of(editing, [self.column]), np.random.default_rng(self.seed)
        n, values = len(table), self.rows or table[self.column].tolist()
        if self.rows:
            donors = rng.integers(len(values), size=n)
        elif n > 1:
            order, donors = rng.permutation(n), np.empty(n, dtype=int)
            donors[order] = np.roll(order, 1)  # so that no row is its own donor
        else:
            raise ValueError(f"The edit {editing.name!r} has no other row to draw from. Pass some as rows=.")
        return replace_columns(editing, table, {self.column: [values[donor] for donor in donors]})
