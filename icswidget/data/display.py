"""Items as a person should see them. Each modality makes its own."""

import base64
import io
import os
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast

import numpy as np
from PIL import Image

from icswidget.data.pictures import PictureBytes, read_picture

SIDE = 224  # the most pixels along a side of a picture's preview
LETTERS = 2000  # the most that a preview holds of a text
CELLS = 60  # the most that it holds of a row
_LOSSLESS_SIDE = 64  # JPEG would smear a picture this small, whose pixels are shown large
CUT = " \u2026 (the rest is not shown)"


class Trace(TypedDict):
    """A signal."""

    length: int
    channels: int
    lines: list[list[float]]  # for each channel; a long one is thinned
    image: NotRequired[str]  # in place of too many lines


class Slices(TypedDict):
    """Some of the pictures that a volume or a video is a stack of."""

    images: list[str]
    at: list[int]
    count: int
    unit: Literal["slice", "frame"]


class Shown(TypedDict, total=False):
    """One input: a picture as a data URL with its size, a text, a row as pairs of column and value, or a signal."""

    name: str  # if the model has several inputs
    image: str
    width: int
    height: int
    slices: Slices  # `image` is then the middle one
    text: str
    row: list[tuple[str, str]]
    trace: Trace


class Preview(Shown, total=False):
    others: list[Shown]  # the model's further inputs


def as_preview(shown: Shown) -> Preview:
    return cast(Preview, shown)


def together(inputs: Mapping[str, Shown]) -> Preview:
    """Several inputs as one preview. All their columns make one row, which comes last."""
    parts: list[Shown] = []
    columns = []
    for name, shown in inputs.items():
        if "row" in shown:
            columns += [(column_label(name, label), value) for label, value in shown["row"]]
        else:
            parts.append({**shown, "name": name})
    if columns:
        parts.append({"row": columns[:CELLS]})
    first, *others = parts
    return cast(Preview, {**first, "others": others} if others else first)


def column_label(name: str, label: str) -> str:
    """Among several inputs, a column that has only a number, or is a whole input, takes the input's name."""
    return f"{name}[{label}]" if label.isdigit() else label or name


def encode_picture(picture: Image.Image, side: int = SIDE) -> Shown:
    picture = picture.copy()
    picture.thumbnail((side, side))
    stream = io.BytesIO()
    kind = "png" if max(picture.size) <= _LOSSLESS_SIDE else "jpeg"
    picture.save(stream, kind, quality=82)
    url = f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
    return {"image": url, "width": picture.width, "height": picture.height}


def decode_picture(preview: Shown) -> Image.Image:
    return read_picture(PictureBytes("in this result", base64.b64decode(preview["image"].partition(",")[2])))


def dimmed(preview: Shown, cells: np.ndarray) -> Image.Image:
    """The picture with all but these cells of a grid faded. Grey, and not black, lets a dark region show."""
    picture = decode_picture(preview)
    mask = Image.fromarray(cells.astype(np.uint8) * 255).resize(picture.size, Image.Resampling.BILINEAR)
    faded = Image.blend(picture.convert("L").convert("RGB"), Image.new("RGB", picture.size, (110,) * 3), 0.85)
    return Image.composite(picture, faded, mask)


def shortened(text: str) -> str:
    return text if len(text) <= LETTERS else f"{text[:LETTERS]}{CUT}"


def is_whole_path(value: Any) -> bool:
    """Whether it is the path of a file that `preprocess` opens. The folders above it are the user's own business."""
    return isinstance(value, str | os.PathLike) and os.path.isabs(value) and os.path.isfile(value)


def cell(value: Any) -> str:
    """A value as it is shown: five digits of a small number, and a large one in full, to two decimal places."""
    if is_whole_path(value):
        return os.path.basename(value)
    if not isinstance(value, float | np.floating):
        return str(value)
    size = abs(float(value))
    if not 1000 <= size < 1e15:
        return f"{value:.5g}"
    return (f"{value:,.2f}" if size >= 10_000 else f"{value:.2f}").rstrip("0").rstrip(".")
