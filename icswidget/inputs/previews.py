"""Items as a person should see them. Each modality makes its own."""

import base64
import io
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
from PIL import Image

from icswidget.inputs.feeder import Feeder
from icswidget.inputs.pictures import PictureBytes, read_picture
from icswidget.inputs.sources import Source
from icswidget.support.cache import Cache
from icswidget.support.progress import warn

SIDE, LETTERS, CELLS = 224, 2000, 60  # the most that a preview holds of a picture, a text and a row


class Preview(TypedDict, total=False):
    """A picture as a data URL with its size, or a text, or a row as pairs of column and value."""

    image: str
    width: int
    height: int
    text: str
    row: list[tuple[str, str]]


def encode_picture(picture: Image.Image) -> Preview:
    picture = picture.copy()
    picture.thumbnail((SIDE, SIDE))
    stream, kind = io.BytesIO(), "png" if max(picture.size) <= 64 else "jpeg"
    picture.save(stream, kind, quality=82)
    url = f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
    return {"image": url, "width": picture.width, "height": picture.height}


def decode_picture(preview: Preview) -> Image.Image:
    return read_picture(PictureBytes("in this result", base64.b64decode(preview["image"].partition(",")[2])))


def cell(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float | np.floating) else str(value)


class Previews(Sequence[Preview]):
    """Previews of a source, made on demand. An item that is no longer as it was read gets a notice in their place."""

    def __init__(self, source: Source, feeder: Feeder) -> None:
        self._source, self._feeder = source, feeder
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
        return {"text": f"{self._source.names[index]} has changed or is gone"}
