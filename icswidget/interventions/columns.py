"""The columns of a dataset: those of a DataFrame, or of model-ready rows among any other inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from icswidget.data.display import column_label
from icswidget.data.layouts.rows import FixedLayout, RowLayout
from icswidget.data.modalities.tables import TABLES, as_table, column_like, row_like
from icswidget.interventions.intervention import Edited, Editing, each_item, whole_table
from icswidget.support.checks import nearest
from icswidget.support.limits import require_memory

_CELL_BYTES = 50  # while a table is made of arrays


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


def _as_table(items: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    """Join the rows of some items, each of which is given by its parts."""
    tables = []
    for key, names in row_inputs(items[0]).items():
        if isinstance(items[0][key], pd.DataFrame):
            tables.append(pd.concat([parts[key] for parts in items], ignore_index=True))
        else:
            require_memory(_CELL_BYTES * len(items) * len(names), "Reading the columns", "Use fewer examples.")
            table = pd.DataFrame([parts[key].values.flatten().tolist() for parts in items])
            tables.append(table.rename(columns=dict(enumerate(names))))
    return pd.concat(tables, axis=1) if len(tables) > 1 else tables[0]


def columns_of(editing: Editing, wanted: Iterable[Any] = (), most: int | None = None) -> pd.DataFrame:
    """The examples, or the first `most`, as a table that has the `wanted` columns."""
    examples = editing.examples
    if examples.modality is TABLES:
        table = as_table(examples)
    elif has_columns(editing):
        items = map(examples.load, range(len(examples))[:most])
        table = _as_table([examples.modality.parts(item, editing.preprocessor) for item in items])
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
        return whole_table(editing, after, columns)

    def edit(index: int, item: Any) -> Any:
        return with_cells(editing, item, {name: values[index] for name, values in columns.items()})

    return each_item(editing, edit)


def with_cells(editing: Editing, item: Any, cells: Mapping[Any, Any]) -> Any:
    """One loaded example, with new values in some of its columns."""
    modality = editing.examples.modality
    parts = modality.parts(item, editing.preprocessor)
    edited = {key: _row_with(editing, parts[key], names, cells) for key, names in row_inputs(parts).items()}
    return modality.with_parts(item, edited)


def _row_with(editing: Editing, part: Any, names: list[Any], cells: Mapping[Any, Any]) -> Any:
    places = [place for place, name in enumerate(names) if name in cells]
    values = [cells[names[place]] for place in places]
    if isinstance(part, pd.DataFrame):
        new = {names[place]: value for place, value in zip(places, values, strict=True)}
        after = row_like({**part.astype(object).iloc[0], **new}, part)
        editing.require_known_categories(part, after)
        return after
    row = part.values.flatten().clone()
    for place, value in zip(places, values, strict=True):
        if not row.is_floating_point() and value % 1:
            raise ValueError(f"the row holds whole numbers, and {value} is not one")
        row[place] = value
    return row.reshape(part.values.shape)
