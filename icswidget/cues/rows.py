"""The examples' columns as one table, whatever form they were given in, and the way back to that form."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview, cell, is_whole_path
from icswidget.data.identity import digest
from icswidget.data.modalities.tables import TABLES
from icswidget.data.modalities.text import word_spans
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.columns import column_name, columns_of, with_cells, with_columns
from icswidget.interventions.intervention import Edited, Editing

Cells = Mapping[Any, Any]  # some of a row's values, by column
PlainRow = list[bool | int | float | str | None]  # the same as a file holds them, in order

_LOOKED_AT = 100  # values of a column, to tell what it holds
_FEWEST_WORDS = 4  # in the median cell of a column of free text
_LEAST_DIFFERENT = 0.5  # of its cells


class Rows:
    """The `hidden` columns seem never to reach the model. They are swapped all the same, but no value is shown."""

    def __init__(self, examples: Dataset, preprocessor: Preprocessor, hidden: Collection[Any]) -> None:
        self.hidden = hidden
        self.examples = examples
        self._preprocessor = preprocessor
        self.table = columns_of(Editing("", examples, preprocessor))
        self._by_name = {column_name(column): column for column in self.table}

    def column(self, name: str) -> Any:
        """Find a column by the name that it has in a sentence."""
        if name not in self._by_name:
            raise ValueError(f"The examples have no column {name!r}.")
        return self._by_name[name]

    def values(self, column: Any, examples: Sequence[int]) -> pd.Series:
        return self.table[column].iloc[list(examples)]

    def plain(self, names: Sequence[str], examples: Sequence[int]) -> list[PlainRow]:
        columns = [self.values(self.column(name), examples).tolist() for name in names]
        return [[_plain(value) for value in row] for row in zip(*columns, strict=True)]

    def cells(self, names: Sequence[str], row: PlainRow) -> Cells:
        """Turn plain values back into those of this table's columns."""
        columns = map(self.column, names)
        return {column: _restored(value, self.table[column]) for column, value in zip(columns, row, strict=True)}

    def _some_values(self, column: Any) -> list[Any]:
        values = self.table[column]
        return [] if values.dtype.kind != "O" else values.iloc[:: 1 + len(values) // _LOOKED_AT].dropna().tolist()

    @cached_property
    def text_columns(self) -> list[Any]:
        return [
            column for column in self.table if column not in self.hidden and _are_free_text(self._some_values(column))
        ]

    def holds_content(self, column: Any) -> bool:
        """Say whether a cell is a whole input of its own: a text, an array or a file."""
        values = self._some_values(column)
        return _are_free_text(values) or any(not pd.api.types.is_scalar(x) or is_whole_path(x) for x in values)

    def edited(self, examples: Sequence[int], change: Callable[[int], Cells]) -> Edited:
        """Give these examples with other values in some columns, which are the same for all."""
        cells = [change(index) for index in examples]
        return self.with_values(examples, {column: [row[column] for row in cells] for column in cells[0]})

    def with_values(self, examples: Sequence[int], values: Mapping[Any, list[Any]]) -> Edited:
        original = self.examples.part(examples)
        editing = Editing("the swap", original, self._preprocessor)
        if original.modality is TABLES and original.table is not None:
            return with_columns(editing, original.table, values)

        def make(row: int) -> Any:
            return with_cells(editing, original.load(row), {column: new[row] for column, new in values.items()})

        altered = np.zeros(len(examples), bool)
        for column, new in values.items():
            altered |= [
                digest(a) != digest(b) for a, b in zip(self.values(column, examples).tolist(), new, strict=True)
            ]
        dataset = Dataset.lazy(editing.title, original.modality, original.names, make)
        return Edited.of(dataset, altered, original)

    def previews(self, example: int, change: Callable[[int], Cells], _: Preprocessor) -> tuple[Preview, Preview]:
        """Show only the cells that change."""
        after = {column: value for column, value in change(example).items() if column not in self.hidden}
        before = {column: self.table[column].iat[example] for column in after}
        return _preview(before), _preview(after)


def _plain(value: Any) -> bool | int | float | str | None:
    """An encoder may tell None from NaN, so a gap keeps its sort."""
    if pd.isna(value):
        return None if value is None else np.nan
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float | str) else str(value)


def _restored(value: Any, column: pd.Series) -> Any:
    """A date, or any other value that was kept as text, takes the type of the column's own."""
    known = column.dropna()
    if not isinstance(value, str) or known.empty or isinstance(known.iat[0], str):
        return value
    if column.dtype.kind in "mM":
        return pd.Series([value]).astype(column.dtype).iat[0]
    by_text = {str(other): other for other in known.unique()}
    if value not in by_text:
        raise ValueError(f"The cue gives the column {column.name!r} the value {value!r}, which is not of its type.")
    return by_text[value]


def _preview(cells: Cells) -> Preview:
    return {"row": [(str(column), "missing" if pd.isna(x) is True else cell(x)) for column, x in cells.items()]}


def _are_free_text(values: list[Any]) -> bool:
    if not values or not all(isinstance(value, str) for value in values):
        return False
    words = np.median([len(word_spans(value)) for value in values])
    return bool(words >= _FEWEST_WORDS and len(set(values)) >= _LEAST_DIFFERENT * len(values))
