"""Pictures with more than 8 bits a value, as ordinary ones. The scale comes from the format, never from the values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from icswidget.support.progress import warn

_BITS, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0  # two of TIFF's tags, and a value of the second
_OVERSHOOT = 0.25  # resampling leaves floats a little outside 0 to 1
_DARKEST_GREY = 64  # of 255: 14 bits that are stored in 16 stay below this
_AS_STORED = 'To give preprocess the stored values, pass modality="scan".'


class RangeError(ValueError):
    """A file holds something other than one picture in the range that its format stands for."""


def is_deep(picture: Image.Image) -> bool:
    return is_deep_grey(picture.mode) or is_deep_colour(picture)


def is_deep_grey(mode: str) -> bool:
    return mode.startswith("I") or mode == "F"


def is_deep_colour(picture: Image.Image) -> bool:
    """Whether the file has 16 bits for each colour, of which Pillow reads the first 8."""
    tiles = getattr(picture, "tile", None)
    if picture.mode not in ("RGB", "RGBA", "LA", "CMYK") or not tiles:
        return False
    return (picture.format in ("PNG", "TIFF") and ";16" in str(tiles[0][3])) or (
        picture.format == "PPM" and isinstance(tiles[0][3], tuple) and tiles[0][3][-1] > 255
    )


def to_eight_bits(picture: Image.Image, tags: Mapping[int, Any]) -> Image.Image:
    """Floats run from 0 to 1. Whole numbers fill 16 bits, or as many as a TIFF says."""
    values = np.asarray(picture)
    low, high = values.min(), values.max()
    bits = min(16, int(np.max(tags.get(_BITS, 16))))
    least, most = (-_OVERSHOOT, 1 + _OVERSHOOT) if picture.mode == "F" else (0, 2**bits - 1)
    if not least <= low <= high <= most or (picture.mode == "I" and 0 < high < 256):
        white = 1 if picture.mode == "F" else most
        raise RangeError(f"its values run from {low:g} to {high:g}, and its format from 0 to {white}. {_AS_STORED}")
    if picture.mode == "F":
        grey, step = np.rint(values.clip(0, 1) * 255), 1 / 255
        if low < 0 or high > 1:
            warn(f"A picture of floats is read from 0 to 1, and its values outside that are cut off. {_AS_STORED}")
    else:
        grey, step = values >> (bits - 8), most / 255  # as Pillow itself reads 16-bit colour
    if np.abs(grey * step - values).max() > 1e-3 * step:
        allow_loss(grey, "floating-point" if picture.mode == "F" else f"{bits}-bit", _DARKEST_GREY)
    grey = 255 - grey if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else grey
    result = Image.fromarray(grey.astype(np.uint8))
    if (key := picture.info.get("transparency")) is not None:
        result.putalpha(Image.fromarray(np.where(values == key, 0, 255).astype(np.uint8)))
    return result


def allow_loss(levels: np.ndarray, depth: str, darkest: int) -> None:
    """A picture whose 8-bit `levels` stay under `darkest` most likely has fewer bits than its format."""
    if levels.max() < darkest:
        raise RangeError(
            f"it is a {depth} picture that uses only {(int(levels.max()) + 1) / 256:.0%} of that range, as a scan of "
            f"fewer bits does, and it would read as nearly black. {_AS_STORED}"
        )
    warn(f"A {depth} picture is reduced to 8 bits. {_AS_STORED}")
