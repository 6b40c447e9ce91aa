"""Replacing the values in some columns, of a DataFrame or of model-ready rows."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import torch

from icswidget.edits.edited import Edited, Editing, each_item, whole_table
from icswidget.inputs.modalities.tables import TABLES, as_table, column_like
from icswidget.support.checks import nearest


def column_name(name: Any) -> str:
    """As it stands in a sentence."""
    return name if isinstance(name, str) else f"column {name}"


def columns_of(editing: Editing, wanted: Iterable[Any] = ()) -> pd.DataFrame:
    """The examples as a table that has the `wanted` columns. Model-ready rows have numbers as their columns' names."""
    examples = editing.examples
    if examples.modality is TABLES:
        table = as_table(examples)
    elif isinstance(first := examples.load(0), torch.Tensor) and first.ndim == 1:
        table = pd.DataFrame([examples.load(index).tolist() for index in range(len(examples))])
    else:
        raise editing.refusal("tables")
    for name in wanted:
        if name not in table.columns:
            raise ValueError(
                f"The edit {editing.name!r} names the column {name!r}, which the examples do not have. "
                + nearest(str(name), map(str, table.columns))
            )
    return table


def set_columns(editing: Editing, values: Mapping[Any, Any]) -> Edited:
    table = columns_of(editing, values)
    for name, value in values.items():
        _require_possible(editing, table[name], value)
    return replace_columns(editing, table, {name: [value] * len(table) for name, value in values.items()})


def replace_columns(editing: Editing, table: pd.DataFrame, columns: Mapping[Any, list[Any]]) -> Edited:
    if editing.examples.modality is TABLES:
        after = table.copy()
        for name, values in columns.items():
            after[name] = column_like(values, table[name])
        return whole_table(editing, after)

    def edit(index: int, row: torch.Tensor) -> torch.Tensor:
        row = row.clone()
        for name, values in columns.items():
            if not row.is_floating_point() and values[index] % 1:
                raise ValueError(f"the row holds whole numbers, and {values[index]} is not one")
            row[name] = values[index]
        return row

    return each_item(editing, edit)


def _require_possible(editing: Editing, column: pd.Series, value: Any) -> None:
    """As far as the column itself can tell."""
    start = f"The edit {editing.name!r} sets the column {column.name!r} to {value!r}"
    if not pd.api.types.is_scalar(value):
        raise TypeError(f"{start}. Give one value, or pass the edited table as ics.Edit(table).")
    if pd.isna(value):
        return
    if column.dtype.kind in "biuf" and not isinstance(value, numbers.Real) and not hasattr(value, "dtype"):
        raise TypeError(f"{start}, and that column holds numbers. Give a number.")
    if column.name in editing.categories:
        return  # the encoder knows better, and is asked later
    known = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else None
    if known is not None and value not in list(known):
        raise ValueError(f"{start}, which is none of its categories. {nearest(str(value), map(str, known))}")
    seen = [other for other in column.tolist() if isinstance(other, str)]
    if known is None and seen and value not in seen:
        if not isinstance(value, str):
            raise TypeError(f"{start}, and that column holds text, such as {seen[0]!r}. Give text.")
        if alike := [other for other in seen if other.strip().casefold() == value.strip().casefold()]:
            raise ValueError(f"{start}, which the examples spell {alike[0]!r}. Spell it as they do.")
