"""Data on its way to the browser, and pictures on their way from it."""

import base64
import binascii
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from icswidget.data.picture_checks import check_pictures
from icswidget.data.pictures import PictureBytes
from icswidget.support import limits
from icswidget.support.progress import warn

PAGE = 12  # examples in the strip at a time
MOST_FETCHED = 4 * PAGE  # examples in one reply, which is made while the kernel waits


def plain(value: Any) -> Any:
    """Convert to strict JSON data. Floats keep six digits, and one that is not finite becomes null."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        return plain(value.tolist())
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if value is None or isinstance(value, int):
        return value
    raise TypeError(f"A {type(value).__name__} cannot be sent to the browser.")


def packed(indices: Any) -> str:
    """Write positions as little-endian uint32, in base64."""
    return base64.b64encode(np.asarray(indices, dtype="<u4").tobytes()).decode()


def as_csv(table: pd.DataFrame) -> str:
    text = {name: column.map(_inert) for name, column in table.items() if column.dtype.kind not in "biuf"}
    return table.assign(**text).to_csv(index=False, lineterminator="\r\n")


def _inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    is_formula = cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula else cell


def uploaded_pictures(uploads: Sequence[Mapping[str, Any]]) -> list[PictureBytes]:
    size = sum(len(file["data"].rstrip("=")) * 3 // 4 for file in uploads)
    if size > limits.UPLOAD_BYTES:
        raise ValueError(
            f"These files come to {size / 1e6:.1f} MB, over the limit of {limits.UPLOAD_BYTES / 1e6:g} MB. "
            "Drop fewer, or pass their folder from Python."
        )
    try:
        pictures = [PictureBytes(str(file["name"]), base64.b64decode(file["data"], validate=True)) for file in uploads]
    except binascii.Error as error:
        raise ValueError("A file arrived damaged. Drop it again.") from error
    for note in check_pictures(pictures, [picture.name for picture in pictures], "the upload", as_stored=False):
        warn(note)
    return pictures
