"""Replacing the values in some columns, of a DataFrame, or of model-ready rows among any other inputs."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from icswidget.data.layouts.rows import Fixed, Row
from icswidget.data.modalities.tables import TABLES, as_table, column_like, row_like
from icswidget.data.previews import column_label
from icswidget.interventions.edited import Edited, Editing, each_item, whole_table
from icswidget.support.checks import nearest


def column_name(name: Any) -> str:
    """As it stands in a sentence."""
    return name if isinstance(name, str) else f"column {name}"


def _rows(parts: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """The inputs that are rows, each with the names of its columns. Those of a lone model-ready row are numbers."""
    found: dict[Any, list[Any]] = {}
    for key, part in parts.items():
        if isinstance(part, pd.DataFrame):
            found[key] = list(part.columns)
        elif isinstance(part, Row) and part.values.ndim <= (not isinstance(part, Fixed)) and key != "input_ids":
            found[key] = [column_label(key, str(label)) if len(parts) > 1 else label for label in part.labels]
    return found


def has_columns(editing: Editing) -> bool:
    return bool(_rows(editing.parts))


def _as_row(parts: Mapping[Any, Any]) -> pd.DataFrame:
    cells = [
        parts[key].reset_index(drop=True)
        if isinstance(parts[key], pd.DataFrame)
        else pd.DataFrame([parts[key].values.flatten().tolist()], columns=names)
        for key, names in _rows(parts).items()
    ]
    return pd.concat(cells, axis=1) if cells[1:] else cells[0]


def columns_of(editing: Editing, wanted: Iterable[Any] = (), most: int | None = None) -> pd.DataFrame:
    """The examples, or the first `most`, as a table that has the `wanted` columns."""
    examples = editing.examples
    if examples.modality is TABLES:
        table = as_table(examples)
    elif has_columns(editing):
        items = map(examples.load, range(len(examples))[:most])
        table = pd.concat(
            [_as_row(examples.modality.parts(item, editing.preprocessor)) for item in items], ignore_index=True
        )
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
    whole = _rows(editing.parts) if len(editing.parts) > 1 else {}  # an input's name stands for all its columns
    values = {column: value for name, value in values.items() for column in whole.get(name, [name])}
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

    def edited(index: int, part: Any, names: list[Any]) -> Any:
        new = {name: values[index] for name, values in columns.items() if name in names}
        if isinstance(part, pd.DataFrame):
            editing.require_known_categories(part, after := row_like({**part.astype(object).iloc[0], **new}, part))
            return after
        row = part.values.flatten().clone()
        for name, value in new.items():
            if not row.is_floating_point() and value % 1:
                raise ValueError(f"the row holds whole numbers, and {value} is not one")
            row[names.index(name)] = value
        return row.reshape(part.values.shape)

    def edit(index: int, item: Any) -> Any:
        modality = editing.examples.modality
        parts = modality.parts(item, editing.preprocessor)
        return modality.with_parts(item, {key: edited(index, parts[key], names) for key, names in _rows(parts).items()})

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


def read_columns_of(editing: Editing) -> pd.DataFrame:
    """As `columns_of`, less the columns that never reach the model. This is what may be shown."""
    table, examples, preprocessor = columns_of(editing), editing.examples, editing.preprocessor
    examples.modality.preview(examples, 0, preprocessor)  # which finds them, also for a table among several inputs
    return table.drop(
        columns=[name for name in table if any(name in unread for unread in preprocessor.unread.values())]
    )
