"""The cells of a table: as numbers, the one that stands in the way, and those that never reach the model."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import torch

from icswidget.data.identity import digest
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators

_REMEDY = "Correct it, or if it is a number with separators, read the file with thousands= or decimal=."
_TRIED_ROWS = 4  # in which a column is changed, to see whether it is read; each costs a call for every value
_TRIED_VALUES = 8  # of a column's own, in case only its usual values make a difference
_SCANNED_ROWS = 1000  # that those values are taken from
_FAR = 1e9  # beyond any threshold that a column may be compared with


def numeric_table(table: pd.DataFrame, name: str) -> torch.Tensor:
    for place, dtype in enumerate(table.dtypes):  # to take out each column would cost more than all the rest
        if (dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind not in "biuf":
            raise _not_numeric(table.iloc[:, place], f"The column {table.columns.tolist()[place]!r} of {name}")
    return torch.tensor(np.ascontiguousarray(table.to_numpy(dtype=np.float64, na_value=np.nan)), device="cpu")


def _not_numeric(column: pd.Series, name: str) -> TypeError:
    reason = f"its type is {column.dtype}."
    if stray := stray_cell(column):
        row, value = stray
        reason = f"row {row!r} holds {value!r}."
        if any(map(str.isdigit, str(value))):
            reason += f" {_REMEDY}"
    return TypeError(
        f"{name} is not numeric: {reason} A column of categories needs preprocess=: a fitted scikit-learn "
        "transformer, or a function from one row to a tensor."
    )


def stray_cell(column: pd.Series) -> tuple[Any, Any] | None:
    """The row and the value of the first cell that is neither a number nor missing."""
    strays = column[pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()]
    return (strays.index.tolist()[0], strays.tolist()[0]) if len(strays) else None


def require_numbers(column: pd.Series, name: str) -> None:
    """Refuse a stray cell in a column that holds numbers in other tables."""
    if column.dtype.kind not in "biuf" and (stray := stray_cell(column)):
        raise ValueError(f"In {name}, row {stray[0]!r} of the column {column.name!r} holds {stray[1]!r}. {_REMEDY}")


def bad_cell(table: Any, error: Exception) -> str:
    """A sentence to follow the error, if that quotes one of the table's cells as no number."""
    if not isinstance(table, pd.DataFrame) or "could not convert" not in str(error):
        return ""
    for label, column in table.items():
        if column.dtype.kind in "biuf":
            continue
        for row, value in column.items():
            if isinstance(value, str) and repr(value) in str(error):
                return f". That is row {row!r} of the column {label!r}. {_REMEDY[:-1]}"
    return ""


class _Unreadable:
    """A cell that can be passed along or dropped, and nothing else."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("This cell was read.")

    __eq__ = __hash__ = __bool__ = __str__ = __repr__ = _refuse


def unread_columns(
    table: pd.DataFrame, read: Callable[[pd.DataFrame], Any], among: Iterable[Any] | None = None
) -> frozenset[Any]:
    """The columns that never reach the model, such as names and the true label. No page or file shows them.

    `read` turns rows into a tensor, or a dict of them. A column is unread if nothing in it changes that.
    """
    rows = table.iloc[:: max(1, len(table) // _TRIED_ROWS)].iloc[:_TRIED_ROWS]

    def outcome(changed: pd.DataFrame) -> bytes | None:
        try:
            return digest(read(changed))
        except Exception:  # what fails on a value has read it
            return None

    def with_value(name: Any, value: Any) -> pd.DataFrame:
        changed = rows.copy()
        changed[name] = pd.Series([value] * len(rows), rows.index, object if isinstance(value, _Unreadable) else None)
        return changed

    with muted(), borrowed_generators(0), np.errstate(all="ignore"):
        usual = outcome(rows.copy())
        if usual is None:
            return frozenset()
        return frozenset(
            name
            for name in (table.columns if among is None else among)
            if all(outcome(with_value(name, value)) == usual for value in _stand_ins(table[name]))
        )


def _stand_ins(column: pd.Series) -> Iterator[Any]:
    """A column of numbers keeps its kind, or a row of numbers would turn into one of objects."""
    if column.dtype.kind == "b":
        yield from (False, True)
    elif column.dtype.kind in "iuf":
        yield from (_FAR, -_FAR, np.nan, 0, 1)
        yield from column.iloc[:_SCANNED_ROWS].dropna().unique()[:_TRIED_VALUES]
    else:
        yield from (_Unreadable(), None)
        # To compare a whole column with some value, pandas takes a cell that refuses for an unequal one.
        yield from islice({repr(value): value for value in column.iloc[:_SCANNED_ROWS]}.values(), _TRIED_VALUES)
