"""Splitting a row of a DataFrame into its columns.

Masked rows have the dtypes of the examples. Only a fill that a column cannot hold, such as a mean of 2.4 among
integers, makes it a column of floats. If the model tells 3 from 3.0 in that column, as it does behind `get_dummies` or
`astype(str)`, `"mean"` takes the commonest value instead.
"""

import numbers
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.data.cells import require_numbers
from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.data.modalities.tables import TABLES, as_table, column_like
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.features import Columns, Drawing, FeatureScheme, Masked, draw_columns
from icswidget.interventions.fill import Fill
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.given import ConstantFill
from icswidget.interventions.regions import ColumnRegions
from icswidget.interventions.replacing import replace_cells, write_cells
from icswidget.interventions.splitters.base import Splitter
from icswidget.support.statistics import Array

_NOT_READ = "(not read)"
_OTHER_TYPE = "if a column holds codes, give it the dtype 'category', and its commonest value is used"
_OTHER_ROWS = '"mean", or a background in which the model can take every value'


class TableSplitter(Splitter):
    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> FeatureScheme:
        return Columns()

    def settled_fill(self, dataset: Dataset, features: FeatureScheme, fill: Fill) -> Any:
        return fill.default_for_columns if fill.value is None else fill.value

    def advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return "revel.Columns()"

    def split(self, example: Dataset, features: FeatureScheme, fill: Fill) -> Masked | None:
        if not isinstance(features, Columns):
            return None
        row = fill.preprocessor.align(example.load(0), example.describe(0))
        imputer = fill.imputer_for(row)
        fills = _background_rows(fill, row) if fill.averages else _imputed_row(fill, row, imputer)
        options = {name: _options(fills[name], column) for name, column in row.items()}
        unread = fill.preprocessor.unread_in(example)
        masked = Masked(
            kind="table",
            count=len(options),
            render=partial(_cut_from_options, options),
            drawing=_drawing(row, options, unread, fill.averages),
            other_fill=_OTHER_ROWS if fill.averages else _OTHER_TYPE,
            same=np.column_stack([_equal_to_last(values) for values in options.values()]),
            retyped=tuple(f"the column {name!r}" for name, dtype in row.dtypes.items() if options[name].dtype != dtype),
            withheld={place: options[name].iat[-1] for place, name in enumerate(options) if name in unread},
        )
        if imputer and not imputer.asked_once:
            return replace(masked, render=partial(_imputed, row, imputer), same=None)
        return masked


def _imputed_row(fill: Fill, row: pd.DataFrame, imputer: Imputer | None) -> dict[Any, list[Any]]:
    """Each column's fill, with every feature removed."""
    imputer = imputer or ConstantFill(_fill_row(fill, row))
    everything = ColumnRegions(list(row.columns)).masks(1)
    return {name: imputer.cells(row, name, everything) for name in everything}


def _cut_from_options(options: Mapping[Any, pd.Series], masks: Array, rows: Array | int = 0) -> pd.DataFrame:
    """A row for each mask. Each takes the first of a column's fills, or the one that `rows` names."""
    columns = zip(options.items(), np.logical_not(masks).T, strict=True)
    return pd.DataFrame({name: write_cells(values, removed, rows, -1) for (name, values), removed in columns})


def _imputed(row: pd.DataFrame, imputer: Imputer, masks: Array) -> pd.DataFrame:
    """A row for each mask, from an imputer that must be shown the masks."""
    table = row.iloc[[0] * len(masks)].reset_index(drop=True)
    removed = ColumnRegions(list(row.columns), np.logical_not(masks)).masks(len(masks))
    for name, values in replace_cells(table, removed, imputer).items():
        table[name] = column_like(values, table[name])
    return table


def _drawing(row: pd.DataFrame, options: Mapping[Any, pd.Series], unread: Collection[Any], averages: bool) -> Drawing:
    shown = [pd.Series([_NOT_READ]) if name in unread else values for name, values in options.items()]
    fills = None if averages else [values.iat[0] for values in shown]
    drawing = draw_columns(options, [values.iat[-1] for values in shown], fills)
    # The codes of categories are no quantities.
    drawing["numbers"][[isinstance(dtype, pd.CategoricalDtype) for dtype in row.dtypes]] = np.nan
    return drawing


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
            like = torch.zeros(example.shape[1], dtype=torch.float64, device="cpu")
            table = pd.DataFrame(fill.stacked(like).numpy(), columns=example.columns)
        fill.table = table
    return {name: column.tolist() for name, column in fill.table.items()}


def _typical_row(fill: Fill, example: pd.DataFrame) -> dict[Any, Any]:
    """Each column's mean in the background, or its commonest value where it holds categories."""

    def holds_categories(column: pd.Series) -> bool:
        if column.dtype.kind not in "iuf" or isinstance(example[column.name].dtype, pd.CategoricalDtype):
            return True
        by_position = example.columns.get_loc(column.name) in fill.coded
        by_name = isinstance(column.name, str) and column.name in fill.coded
        encoded = by_position or by_name or fill.preprocessor.form == "codes"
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
    dtype = column.dtype
    values = [*fills, column.iat[0]]
    if isinstance(dtype, pd.CategoricalDtype):
        new = [fill for fill in dict.fromkeys(fills) if fill not in dtype.categories and not pd.isna(fill)]
        if new:
            dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
    elif dtype.kind in "biu":
        return _whole_if_possible(pd.Series(values, dtype=object), dtype)
    return pd.Series(values, dtype=dtype)


def _whole_if_possible(values: pd.Series, dtype: Any) -> pd.Series:
    """The values as integers or flags of this type, or as floats if one is a fraction or cannot be missing."""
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
