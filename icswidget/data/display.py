"""Items as a person should see them."""

import base64
import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict, cast

import numpy as np
import torch
from msgspec import Meta
from PIL import Image

from icswidget.data.pictures import PictureBytes, read_picture
from icswidget.data.samples import Sample, as_planes, main_input
from icswidget.support.records import Count, Index

SIDE = 224  # the most pixels along a side of a picture's preview
LETTERS = 2000  # the most that a preview holds of a text
CELLS = 60  # the most that it holds of a row
_LOSSLESS_SIDE = 64  # JPEG would smear a picture this small, whose pixels are shown large
CUT = " \u2026 (the rest is not shown)"


# A file is held to these types, so that a page which shows it can load nothing from elsewhere.
DataUrl = Annotated[str, Meta(pattern=r"\Adata:image/(png|jpeg);base64,[A-Za-z0-9+/=]+\Z")]


class SignalTrace(TypedDict):
    """A signal."""

    length: Count
    channels: Count
    lines: list[Annotated[list[float], Meta(min_length=1)]]  # for each channel; a long one is thinned
    image: NotRequired[DataUrl]  # in place of too many lines


class Slices(TypedDict):
    """Some of the pictures that a volume or a video is a stack of."""

    images: Annotated[list[DataUrl], Meta(min_length=1)]
    at: list[Index]
    count: Count
    unit: Literal["slice", "frame"]


class Shown(TypedDict, total=False):
    """One input: a picture as a data URL with its size, a text, a row as pairs of column and value, or a signal."""

    name: str  # if the model has several inputs
    image: DataUrl
    width: Count
    height: Count
    slices: Slices  # `image` is then the middle one
    text: str
    row: list[tuple[str, str]]
    trace: SignalTrace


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


GREY = 128.0  # on the scale from 0 to 255
_STANDARDISED = 4  # standard deviations; a picture that was centred on its data's mean colour stays within them
_LEAST_CONTRAST = 1e-6  # between black and white; less is rounding, and cannot be divided by


@dataclass(frozen=True)
class Normalisation:
    """What `preprocess` makes of black and of white, and whether it puts blue first."""

    black: torch.Tensor
    white: torch.Tensor
    blue_first: bool


def find_normalisation(prepare: Callable[[Image.Image], Sample], height: int, width: int) -> Normalisation | None:
    """Read it off three plain pictures. None if it cannot be undone, as when each is scaled by its own spread."""
    colours = []
    try:
        for colour in ("black", "white", "red"):
            planes = as_planes(main_input(prepare(Image.new("RGB", (width, height), colour))))
            assert planes is not None
            colours.append(_visible(planes)[:, planes.shape[1] // 2, planes.shape[2] // 2, None, None])
    except ValueError:
        return None
    black, white, red = colours
    blue_first = len(red) == 3 and int((red - black).abs().argmax()) == 2
    return Normalisation(black, white, blue_first) if (white - black).abs().min() > _LEAST_CONTRAST else None


def neutral_level(low: float, high: float) -> float:
    """Mid-grey, on the first of the usual scales that holds all values from `low` to `high`."""
    if low >= 0 and high <= 1:
        return 0.5
    if low < 0 < high or max(-low, high) <= _STANDARDISED:
        return 0.0
    if low >= 0 and high <= 255:
        return GREY
    return (high if high > 0 else low) / 2


def as_picture(planes: torch.Tensor, undo: Normalisation | None, like: torch.Tensor | None = None) -> Image.Image:
    """(C, H, W) as an RGB picture. Values in no known range are stretched, by the range of `like`."""

    def denormalised(values: torch.Tensor) -> torch.Tensor:
        if undo is None:
            return _visible(values)
        values = ((_visible(values) - undo.black) / (undo.white - undo.black)).clamp(0, 1)
        return values.flip(0) if undo.blue_first else values

    planes = denormalised(planes)
    low, high = (planes if like is None else denormalised(like)).aminmax()
    if low < 0 or high > 1:
        planes = (planes - low) / (high - low).clamp(min=1e-12)
    pixels = planes.clamp(0, 1).expand(3, -1, -1).permute(1, 2, 0) * 255
    return Image.fromarray(pixels.round().byte().numpy())


def _visible(planes: torch.Tensor) -> torch.Tensor:
    planes = planes.detach().cpu().float()
    return planes if len(planes) == 3 else planes.mean(0, keepdim=True)
