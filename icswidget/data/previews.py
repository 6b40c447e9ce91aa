"""Items as a person should see them. Each modality makes its own."""

import base64
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, cast

import numpy as np
from PIL import Image

from icswidget.data.dataset import Dataset
from icswidget.data.pictures import PictureBytes, read_picture
from icswidget.data.preprocessor import Preprocessor
from icswidget.support.cache import Cache
from icswidget.support.progress import warn

SIDE, LETTERS, CELLS = 224, 2000, 60  # the most that a preview holds of a picture, a text and a row
CUT = " \u2026 (the rest is not shown)"
_LOST = " has changed or is gone"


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
    columns = [
        (column_label(name, label), value) for name, shown in inputs.items() for label, value in shown.get("row", ())
    ]
    parts: list[Shown] = [{**shown, "name": name} for name, shown in inputs.items() if "row" not in shown]
    first, *others = parts + ([{"row": columns[:CELLS]}] if columns else [])
    return cast(Preview, {**first, "others": others} if others else first)


def column_label(name: str, label: str) -> str:
    """Among several inputs, a column that has only a number, or is a whole input, takes the input's name."""
    return f"{name}[{label}]" if label.isdigit() else label or name


def encode_picture(picture: Image.Image, side: int = SIDE) -> Shown:
    picture = picture.copy()
    picture.thumbnail((side, side))
    stream, kind = io.BytesIO(), "png" if max(picture.size) <= 64 else "jpeg"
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
    """Of a file that `preprocess` opens. The folders above it are the user's own business."""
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


class Previews(Sequence[Preview]):
    """Previews of a source, made on demand. An item that is no longer as it was read gets a notice in their place."""

    def __init__(self, dataset: Dataset, preprocessor: Preprocessor) -> None:
        self._source, self._feeder = dataset, preprocessor
        self._made: Cache[Preview] = Cache(32 * 2**20)

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        if preview := self._preview(index):
            self._made.put(index, preview, len(str(preview)))
        return preview or self._notice(index)

    def __iter__(self) -> Iterator[Preview]:
        lost = []
        for index in range(len(self)):
            if not (preview := self._preview(index)):
                lost.append(self._source.describe(index))
            yield preview or self._notice(index)
        if lost:
            others = f" and {len(lost) - 1:,} more" if lost[1:] else ""
            warn(f"A notice stands in place of {lost[0]}{others}, which changed after the scores were computed.")

    def _preview(self, index: int) -> Preview | None:
        try:
            return self._made.get(index) or self._source.modality.preview(self._source, index, self._feeder)
        except (OSError, ValueError):
            return None

    def _notice(self, index: int) -> Preview:
        return {"text": self._source.names[index] + _LOST}


def is_notice(preview: Preview) -> bool:
    """Whether it stands in the place of an item that could no longer be read."""
    return preview.get("text", "").endswith(_LOST)
