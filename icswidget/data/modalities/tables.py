"""The rows of a DataFrame."""

import json
import numbers
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from icswidget.data.cells import require_numbers
from icswidget.data.dataset import Dataset, Store
from icswidget.data.fill import Fill
from icswidget.data.identity import digest
from icswidget.data.masking import Columns, Features, Masked, draw_columns
from icswidget.data.modalities.base import Modality
from icswidget.data.preprocessor import Preprocessor, blaming_preprocess
from icswidget.data.previews import CELLS, Preview, cell, is_whole_path
from icswidget.data.samples import Sample, main_input
from icswidget.support.statistics import Array

_NOT_READ = "(not read)"
_OTHER_TYPE = "if a column holds codes, give it the dtype 'category', and its commonest value is used"
_OTHER_ROWS = '"mean", or a background in which the model can take every value'


class Tables(Modality):
    """A loaded item is a DataFrame of one row."""

    name = "table"
    functions_take_raw = True

    def holds(self, item: Any, as_text: bool) -> bool:
        return isinstance(item, pd.DataFrame) and len(item) == 1

    def ways_to_feed(
        self, dataset: Dataset, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        return [(False, "pillow"), (False, "codes")]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        row = preprocessor.align(item, name)
        if preprocessor.preprocess is None:
            return {"": preprocessor.numbers(row, name)[0]}
        with blaming_preprocess(name, row):
            if not callable(preprocessor.preprocess):
                return {"": preprocessor.transformed(row)[0].double()}
            return preprocessor.call(row.iloc[0].copy(), batched_ndim=4)

    def another(self, sample: Sample) -> Sample:
        return super().another(sample) if main_input(sample).ndim > 1 else sample  # columns cannot be swapped

    def to_witness(self, item: Any, preprocessor: Preprocessor) -> Any:
        row = preprocessor.align(item, "the first item").copy()
        for name in preprocessor.unread_in(Dataset.of("the first item", self, Store([row], private=True), ["0"])):
            row[name] = 0 if row[name].dtype.kind in "biuf" else ""
        if any(map(is_whole_path, row.iloc[0])):
            raise ValueError("A row that names a file of the user's is not saved.")
        return json.loads(row.set_axis(range(item.shape[1]), axis=1).to_json(orient="values", date_format="iso"))

    def from_witness(self, saved: Any, preprocessor: Preprocessor) -> Any:
        return pd.DataFrame(saved, columns=pd.Index(preprocessor.columns))

    def preview(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> Preview:
        row, unread = dataset.load(index), preprocessor.unread_in(dataset)
        shown = (name for name in row.columns if name not in unread)
        return {"row": [(str(name), cell(row[name].iat[0])) for name in islice(shown, CELLS)]}

    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> Features:
        return Columns()

    def settled_fill(self, dataset: Dataset, features: Features, fill: Fill) -> Any:
        return fill.default_for_columns if fill.value is None else fill.value

    def mask(self, example: Dataset, features: Features, fill: Fill) -> Masked | None:
        if not isinstance(features, Columns):
            return None
        row = fill.preprocessor.align(example.load(0), example.describe(0))
        fills = _background_rows(fill, row) if fill.averages else {k: [v] for k, v in _fill_row(fill, row).items()}
        options = {name: _options(fills[name], column) for name, column in row.items()}

        def render(masks: Array, rows: Array | int = 0) -> pd.DataFrame:
            columns = {}
            for place, (name, values) in enumerate(options.items()):
                chosen = values.array.take(np.where(masks[:, place], -1, rows))
                columns[name] = pd.Series(chosen, dtype=values.dtype)
            return pd.DataFrame(columns)

        unread = fill.preprocessor.unread_in(example)
        shown = [pd.Series([_NOT_READ]) if name in unread else values for name, values in options.items()]
        shown_fills = None if fill.averages else [values.iat[0] for values in shown]
        drawing = draw_columns(options, [values.iat[-1] for values in shown], shown_fills)
        # The codes of categories are no quantities.
        drawing["numbers"][[isinstance(dtype, pd.CategoricalDtype) for dtype in row.dtypes]] = np.nan
        other = _OTHER_ROWS if fill.averages else _OTHER_TYPE
        same = np.column_stack([_equal_to_last(values) for values in options.values()])
        retyped = tuple(f"the column {name!r}" for name, column in row.items() if options[name].dtype != column.dtype)
        withheld = {place: values.iat[-1] for place, (name, values) in enumerate(options.items()) if name in unread}
        return Masked("table", len(options), render, drawing, (), other, same, retyped, withheld)


def as_table(dataset: Dataset) -> pd.DataFrame:
    """All the rows of a source of rows."""
    return pd.concat([dataset.load(index) for index in range(len(dataset))]) if dataset.table is None else dataset.table


def column_like(values: list[Any], like: pd.Series) -> pd.Series:
    """A column of these values, in the type of `like` where that holds them exactly."""
    column = pd.Series(values, index=like.index, dtype=object)
    if isinstance(like.dtype, pd.CategoricalDtype) and not column.dropna().isin(like.cat.categories).all():
        return column.infer_objects()
    with suppress(TypeError, ValueError, OverflowError):
        typed = column.astype(like.dtype)
        if like.dtype.kind not in "biu" or typed.tolist() == values:
            return typed
    return column.infer_objects()


def row_like(values: pd.Series | Mapping[Any, Any], like: pd.DataFrame) -> pd.DataFrame:
    """A table of one row, with the index of the row `like`, and with its types where they hold the values."""
    old = dict(zip(like.columns, like.to_numpy(object)[0], strict=True))
    row = like.drop(columns=[name for name in old if name not in values])
    for name, value in values.items():
        if name not in old or digest(value) != digest(old[name]):
            row[name] = column_like([value], like[name]) if name in old else [value]
    return row


def _fill_row(fill: Fill, row: pd.DataFrame) -> dict[Any, Any]:
    value = fill.value
    if fill.is_named("mean"):
        return _typical_row(fill, row)
    if isinstance(value, numbers.Real) and all(dtype.kind in "biuf" for dtype in row.dtypes):
        return dict.fromkeys(row.columns, value)
    if isinstance(value, list | tuple | np.ndarray) and np.shape(value) == row.shape[1:]:
        return dict(zip(row.columns, value, strict=True))
    if isinstance(value, pd.DataFrame | pd.Series | Mapping):
        table = fill.as_input(1).load(0) if isinstance(value, pd.DataFrame) else pd.DataFrame([dict(value)])
        return {name: column.iat[0] for name, column in fill.preprocessor.align(table, "the fill").items()}
    raise ValueError(
        f'fill={value!r} cannot replace these columns. Use "mean" or "background" with background=, or a row.'
    )


def _require_numbers_like(example: pd.DataFrame, background: pd.DataFrame) -> None:
    for name in example.select_dtypes("number"):
        require_numbers(background[name], "background")


def _background_rows(fill: Fill, example: pd.DataFrame) -> dict[Any, list[Any]]:
    dataset = fill.items_to_average()
    if fill.table is None:
        if dataset.modality is TABLES:
            _require_numbers_like(example, fill.preprocessor.align(as_table(fill.background or dataset), "background"))
            table = fill.preprocessor.align(as_table(dataset), "background")
        else:
            table = pd.DataFrame(
                fill.stacked(torch.zeros(example.shape[1], device="cpu").double()).numpy(), columns=example.columns
            )
        fill.table = table
    return {name: column.tolist() for name, column in fill.table.items()}


def _typical_row(fill: Fill, example: pd.DataFrame) -> dict[Any, Any]:
    """Each column's mean in the background, or its commonest value where it holds categories."""

    def holds_categories(column: pd.Series) -> bool:
        if column.dtype.kind not in "iuf" or isinstance(example[column.name].dtype, pd.CategoricalDtype):
            return True
        known = {example.columns.get_loc(column.name), column.name if isinstance(column.name, str) else None}
        encoded = not known.isdisjoint(fill.coded) or fill.preprocessor.form == "codes"
        return encoded and bool((column.dropna() % 1 == 0).all())

    if fill.background is None or fill.background.modality is not TABLES:
        return dict(zip(fill.preprocessor.columns or (), fill.typical().tolist(), strict=True))
    if fill.typical_row is None:
        table = fill.preprocessor.align(as_table(fill.background), "background")
        if empty := table.columns[table.isna().all()].tolist():
            raise ValueError(f"The column {empty[0]!r} of background has no values. Use rows that have some.")
        _require_numbers_like(example, table)
        fill.typical_row = {
            name: column.mode().iat[0] if holds_categories(column) else column.mean() for name, column in table.items()
        }
    return fill.typical_row


def _options(fills: list[Any], column: pd.Series) -> pd.Series:
    """The fills and then the example's value, in the column's own type where that holds them all."""
    dtype, values = column.dtype, [*fills, column.iat[0]]
    if isinstance(dtype, pd.CategoricalDtype):
        new = [fill for fill in dict.fromkeys(fills) if fill not in dtype.categories and not pd.isna(fill)]
        if new:
            dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
    elif dtype.kind in "biu":
        return _whole_if_possible(pd.Series(values, dtype=object), dtype)
    return pd.Series(values, dtype=dtype)


def _whole_if_possible(values: pd.Series, dtype: Any) -> pd.Series:
    """As integers or flags of this type, or as floats if one of the values is a fraction or cannot be missing."""
    missing = values.isna()
    with suppress(TypeError, ValueError, OverflowError):
        typed = values.astype(dtype)
        if typed.isna().equals(missing) and typed[~missing].tolist() == values[~missing].tolist():
            return typed
    return values.mask(missing, np.nan).astype(float)


def _equal_to_last(options: pd.Series) -> Array:
    """For each fill, whether it is the example's value. A missing value equals another."""
    try:
        codes = pd.factorize(options)[0]
    except TypeError:  # cells that hold lists or arrays
        codes = np.array([digest(value) for value in options])
    return codes[:-1] == codes[-1]


TABLES = Tables()
