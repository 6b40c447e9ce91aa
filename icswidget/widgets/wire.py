"""Data on its way to the browser, as messages or as one HTML file, and pictures on their way from it."""

import base64
import binascii
import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from icswidget.data.picture_checks import check_pictures
from icswidget.data.pictures import PictureBytes
from icswidget.storage.files import PathLike, replacing
from icswidget.support import limits
from icswidget.support.progress import warn
from icswidget.widgets.protocol import PageData, State

PAGE = 12  # examples in the strip at a time
MOST_FETCHED = 4 * PAGE  # examples in one reply, which is made while the kernel waits
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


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


@cache
def _asset(name: str) -> str:
    return files("icswidget.widgets").joinpath("static", name).read_text(encoding="utf-8")


def bundle(state: Mapping[str, Any]) -> tuple[str, str]:
    """Read the script and the styles that draw this kind of state."""
    return _asset(f"{state['kind']}.js"), _asset(f"{state['kind']}.css")


def keyed(state: State, answers: Mapping[str, Any]) -> dict[str, Any]:
    """File answers, given by "op/of", as an exported page looks them up for this state."""
    return {f"{state['key']}/{request}": answer for request, answer in answers.items()}


def write_page(path: PathLike, title: str, content: PageData) -> None:
    html = as_html(title, content)
    with replacing(path) as file:
        file.write(html.encode(errors="replace"))


def as_html(title: str, content: PageData) -> str:
    """Write a widget as one page that needs no kernel and no network."""
    # With no "<" left in it, no name can end the script element.
    data = json.dumps(plain(content), allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    script, styles = bundle(content["states"][0])
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>
@media screen {{ :root {{ color-scheme: light dark; }} }}
body {{ max-width: 1100px; margin: 0 auto; padding: 12px; font-family: system-ui, sans-serif; }}
h1 {{ font-size: 18px; }}
{styles}
</style>
</head>
<body>
<main><h1>{escape(title)}</h1><div id="icswidget-page"></div></main>
<script type="application/json" id="icswidget-snapshot">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""
