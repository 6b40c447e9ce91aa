"""Checks that the parts of a file fit one another."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

TEXT, INTEGER, FLOAT, FLAG = "O", "i", "f", "b"  # NumPy's letters for kinds of value


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} does not fit the rest of the file")


def require_array(array: np.ndarray | None, what: str, *shape: int | None, kinds: str = FLOAT) -> None:
    """A size of None stands for any size but 0."""
    fits = array is not None and array.dtype.kind in kinds and array.itemsize <= 8 and array.ndim == len(shape)
    sizes = () if array is None else array.shape
    require(fits and all(size and wanted in (None, size) for size, wanted in zip(sizes, shape, strict=True)), what)


def require_table(table: pd.DataFrame, what: str, index: list[str], columns: Mapping[str, str]) -> None:
    """`columns` gives the kind of value in each column that the table must have, those of its index among them."""
    require(
        [name for name in table.index.names if name] == index and (not index or table.index.is_unique),
        f"the index of {what}",
    )
    flat = table.reset_index() if index else table
    for name, kind in columns.items():
        require(name in flat and (flat.empty or flat[name].dtype.kind == kind), f"the column {name!r} of {what}")
        require(kind != TEXT or all(isinstance(value, str) for value in flat[name].tolist()), f"a value in {name!r}")
