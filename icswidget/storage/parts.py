"""What the schemas share: small types, and checks of shapes."""

from collections.abc import Mapping
from typing import Annotated, Literal, NotRequired, TypedDict

import numpy as np
import pandas as pd
from msgspec import Meta

from icswidget.support.records import Count, Index

TEXT, INTEGER, FLOAT, FLAG = "O", "i", "f", "b"  # NumPy's letters for kinds of value


_Picture = Annotated[str, Meta(pattern=r"\Adata:image/(png|jpeg);base64,[A-Za-z0-9+/=]+\Z")]


class SavedTrace(TypedDict):
    length: Count
    channels: Count
    lines: list[Annotated[list[float], Meta(min_length=1)]]
    image: NotRequired[_Picture]


class SavedSlices(TypedDict):
    images: Annotated[list[_Picture], Meta(min_length=1)]
    at: list[Index]
    count: Count
    unit: Literal["slice", "frame"]


class SavedShown(TypedDict, total=False):
    """One input: a picture with its size and perhaps its slices, a text, a row as pairs, or a signal."""

    name: str
    image: _Picture
    width: Count
    height: Count
    slices: SavedSlices
    text: str
    row: list[tuple[str, str]]
    trace: SavedTrace


class SavedPreview(SavedShown, total=False):
    others: list[SavedShown]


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
