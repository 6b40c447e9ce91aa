"""The columns of a dataset: those of a DataFrame, or of model-ready rows among any other inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from icswidget.data.display import column_label
from icswidget.data.layouts.rows import FixedLayout, RowLayout
from icswidget.data.modalities.tables import TABLES, as_table, column_like, row_like
from icswidget.interventions.intervention import Edited, Editing, each_item, whole_table
from icswidget.support.checks import nearest


def column_name(name: Any) -> str:
    """A column's name as it stands in a sentence."""
    return name if isinstance(name, str) else f"column {name}"


def row_inputs(parts: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """The inputs that are rows, each with the names of its columns. Those of a lone model-ready row are numbers."""
    rows: dict[Any, list[Any]] = {}
    for key, part in parts.items():
        if isinstance(part, pd.DataFrame):
            rows[key] = list(part.columns)
        elif isinstance(part, RowLayout) and key != "input_ids":
            most_axes = 0 if isinstance(part, FixedLayout) else 1  # a length can be set, and a mask cannot
            if part.values.ndim <= most_axes:
                rows[key] = [column_label(key, str(label)) if len(parts) > 1 else label for label in part.labels]
    return rows


def has_columns(editing: Editing) -> bool:
    return bool(row_inputs(editing.parts))


def _as_row(parts: Mapping[Any, Any]) -> pd.DataFrame:
    tables = []
    for key, names in row_inputs(parts).items():
        if isinstance(parts[key], pd.DataFrame):
            tables.append(parts[key].reset_index(drop=True))
        else:
            tables.append(pd.DataFrame([parts[key].values.flatten().tolist()], columns=names))
    return pd.concat(tables, axis=1) if len(tables) > 1 else tables[0]


def columns_of(editing: Editing, wanted: Iterable[Any] = (), most: int | None = None) -> pd.DataFrame:
    """The examples, or the first `most`, as a table that has the `wanted` columns."""
    examples = editing.examples
    if examples.modality is TABLES:
        table = as_table(examples)
    elif has_columns(editing):
        items = map(examples.load, range(len(examples))[:most])
        rows = [_as_row(examples.modality.parts(item, editing.preprocessor)) for item in items]
        table = pd.concat(rows, ignore_index=True)
    else:
        raise editing.refusal("tables")
    for name in wanted:
        if name not in table.columns:
            raise ValueError(
                f"The edit {editing.name!r} names the column {name!r}, which the examples do not have. "
                + nearest(str(name), map(str, table.columns))
            )
    return table


def read_columns_of(editing: Editing) -> pd.DataFrame:
    """As `columns_of`, less the columns that never reach the model. This is what may be shown."""
    table = columns_of(editing)
    # A preview finds them, also for a table among several inputs.
    editing.examples.modality.preview(editing.examples, 0, editing.preprocessor)
    unread = set[Any]().union(*editing.preprocessor.unread.values())
    return table.drop(columns=[name for name in table if name in unread])


def with_columns(editing: Editing, table: pd.DataFrame, columns: Mapping[Any, list[Any]]) -> Edited:
    """The examples, whose columns are `table`, with new values for some whole columns."""
    modality = editing.examples.modality
    if modality is TABLES:
        after = table.copy()
        for name, values in columns.items():
            after[name] = column_like(values, table[name])
        return whole_table(editing, after)

    def edit(index: int, item: Any) -> Any:
        parts = modality.parts(item, editing.preprocessor)
        edited = {}
        for key, names in row_inputs(parts).items():
            cells = {name: values[index] for name, values in columns.items() if name in names}
            edited[key] = _with_cells(editing, parts[key], names, cells)
        return modality.with_parts(item, edited)

    return each_item(editing, edit)


def _with_cells(editing: Editing, part: Any, names: list[Any], cells: Mapping[Any, Any]) -> Any:
    if isinstance(part, pd.DataFrame):
        after = row_like({**part.astype(object).iloc[0], **cells}, part)
        editing.require_known_categories(part, after)
        return after
    row = part.values.flatten().clone()
    for name, value in cells.items():
        if not row.is_floating_point() and value % 1:
            raise ValueError(f"the row holds whole numbers, and {value} is not one")
        row[names.index(name)] = value
    return row.reshape(part.values.shape)
