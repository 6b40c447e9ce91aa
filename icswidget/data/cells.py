"""Tables as numbers, and finding the cell that stands in the way."""

from typing import Any

import numpy as np
import pandas as pd
import torch

_REMEDY = "Correct it, or if it is a number with separators, read the file with thousands= or decimal=."


def numeric_table(table: pd.DataFrame, name: str) -> torch.Tensor:
    for label, column in table.items():
        dtype = column.dtype
        if (dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind not in "biuf":
            stray = stray_cell(column)
            found = f"row {stray[0]!r} holds {stray[1]!r}" if stray else f"its type is {dtype}"
            raise TypeError(
                f"The column {label!r} of {name} is not numeric: {found}. "
                + (f"{_REMEDY} " if stray and any(map(str.isdigit, str(stray[1]))) else "")
                + "A column of categories needs preprocess=: a fitted scikit-learn transformer, or a function from one "
                "row to a tensor."
            )
    return torch.tensor(np.ascontiguousarray(table.to_numpy(dtype=np.float64, na_value=np.nan)), device="cpu")


def stray_cell(column: pd.Series) -> tuple[Any, Any] | None:
    """The row and the value of the first cell that is neither a number nor missing."""
    strays = column[pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()]
    return (strays.index.tolist()[0], strays.tolist()[0]) if len(strays) else None


def require_numbers(column: pd.Series, name: str) -> None:
    """Of a column that holds numbers in other tables."""
    if column.dtype.kind not in "biuf" and (stray := stray_cell(column)):
        raise ValueError(f"In {name}, row {stray[0]!r} of the column {column.name!r} holds {stray[1]!r}. {_REMEDY}")


def bad_cell(table: Any, error: Exception) -> str:
    """A sentence to follow the error, if that quotes one of the table's cells as no number."""
    if isinstance(table, pd.DataFrame) and "could not convert" in str(error):
        for label, column in table.items():
            for row, value in column.items() if column.dtype.kind not in "biuf" else ():
                if isinstance(value, str) and repr(value) in str(error):
                    return f". That is row {row!r} of the column {label!r}. {_REMEDY[:-1]}"
    return ""
