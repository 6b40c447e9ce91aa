"""Finding and reading pictures as people save them.

Colour profiles and gamma tags are ignored, and an animation gives its first frame. In a folder, hidden files,
checkpoints, backups, files of other types and links back to a folder above are skipped.

Medical and scientific pictures often have more than 8 bits. If `preprocess` is written for such values, as one that
divides by 4,095 is, it gets a grey scan's stored values. It is tried on black beside white at both depths, and the one
that gives values of a usual size is taken. If it could be meant for either, an error asks for `modality="scan"` or
`"picture"`.

Otherwise the picture is scaled down to 8 bits, and a note says so if detail is lost. The scale comes from the file's
format, and never from the picture's own lowest and highest values. Integers are taken to span 16 bits, or as many as a
TIFF declares, and floats to run from 0 to 1. Floats up to 0.25 outside that range are clipped. Floats further out are
refused, and so is a picture that would read as nearly black, such as a 12-bit scan in a 16-bit file: a grey one that
uses under a quarter of its range, or a coloured one that uses under a sixteenth.
"""

import io
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from icswidget.support import limits
from icswidget.support.progress import warn

_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".dib", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".jxl", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", ".tga"),
}
_CLUTTER_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}

# Tags of TIFF and EXIF.
_SUBFILE_TYPE = 254
_BITS = 258
_PHOTOMETRIC = 262
_ORIENTATION = 274
_WHITE_IS_ZERO = 0  # a value of the photometric tag

_BYTES_A_PIXEL = 16  # a picture is held several times over while it is converted
_OVERSHOOT = 0.25  # resampling leaves floats a little outside 0 to 1
_ROUNDING = 1e-3  # of one 8-bit level; a smaller loss is none
_DARKEST_GREY = 64  # of 255: 14 bits that are stored in 16 stay below this
_DARKEST_COLOUR = 16  # of 255: 12 bits of colour that are stored in 16 stay below this
_AS_STORED = 'To give preprocess the stored values, pass modality="scan".'


class RangeError(ValueError):
    """A file holds something other than one picture in the range that its format stands for."""


@dataclass(frozen=True)
class PictureBytes:
    """A picture file's content, away from its file system."""

    name: str
    data: bytes


# Finding files.


def is_clutter(path: Path) -> bool:
    return path.name.startswith((".", "~$")) or path.name.endswith("~") or path.name.lower() in _CLUTTER_FOLDERS


def in_order(paths: list[Path]) -> list[Path]:
    """Sort by name, whichever Unicode form the file system keeps names in."""
    return sorted(paths, key=lambda path: unicodedata.normalize("NFC", path.as_posix()))


def list_pictures(folder: Path) -> list[Path]:
    """List the pictures in a folder and below it. A folder that several links lead to is read once."""
    root = Path(os.path.realpath(folder))
    pictures: list[Path] = []
    visited: set[str] = set()
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            subfolders.clear()
        elif parent != str(folder) and root.is_relative_to(real):
            link = os.path.relpath(parent, folder)
            warn(f"The link {link} leads to a folder that holds {folder.name!r} itself, so it is not followed.")
            subfolders.clear()
        else:
            subfolders[:] = sorted(name for name in subfolders if not is_clutter(Path(name)))
            pictures += filter(_is_picture, (Path(parent, name) for name in files))
        visited.add(real)
    return in_order(pictures)


def has_picture_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _SUFFIXES


def _is_picture(path: Path) -> bool:
    if is_clutter(path):
        return False
    if has_picture_suffix(path.name):
        return True
    if re.fullmatch(r"\.[A-Za-z]\w{0,7}", path.suffix):
        return False
    try:  # downloads often have no suffix
        with Image.open(path):
            return True
    except Exception:
        return False


def stamp(file: Path) -> tuple[int, ...]:
    """Give a value that changes whenever the file does."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


# Decoding.


@contextmanager
def opened(file: Path | PictureBytes) -> Iterator[Image.Image]:
    """Open a picture. Whatever goes wrong while it is open is reported with the file's name."""
    name = str(file) if isinstance(file, Path) else file.name
    too_large = f"over the limit of {limits.PIXELS:,} pixels. Shrink it first."
    try:
        with Image.open(file if isinstance(file, Path) else io.BytesIO(file.data)) as picture:
            if picture.width * picture.height > limits.PIXELS:
                raise limits.TooLargeError(
                    f"The picture {name} has {picture.width:,} x {picture.height:,} pixels, {too_large}"
                )
            limits.require_memory(
                _BYTES_A_PIXEL * picture.width * picture.height, f"The picture {name}", "Shrink it first."
            )
            yield picture
    except RangeError as error:
        raise ValueError(f"Cannot read the picture {name}: {error}") from error
    except limits.TooLargeError:
        raise
    except Image.DecompressionBombError as error:
        raise limits.TooLargeError(f"The picture {name} is {too_large} ({error})") from error
    except Exception as error:
        raise ValueError(
            f"The picture {name} is damaged or in a format that Pillow cannot read ({error}). "
            "Remove it, or save it again as PNG or JPEG."
        ) from error


def require_one_page(picture: Image.Image) -> None:
    """A TIFF's further pages are slices or channels, unless they are marked as smaller copies of the first."""
    if picture.format != "TIFF" or not getattr(picture, "is_animated", False) or picture.tell():
        return
    frames: Iterator[Any] = ImageSequence.Iterator(picture)
    pages = sum(not frame.tag_v2.get(_SUBFILE_TYPE, 0) & 1 for frame in frames)
    picture.seek(0)
    if pages > 1:
        raise RangeError(
            f"it has {pages:,} pages, of which a picture would hold only the first. Save each page as a file of its "
            "own, or pass the whole stack as an array."
        )


def remark_on_header(picture: Image.Image) -> None:
    # A PNG may keep its tags behind its pixels, where looking for them would cost as much as reading it.
    has_tags = picture.format != "PNG" or "exif" in picture.info
    if has_tags and picture.getexif().get(_ORIENTATION) in range(2, 9):
        warn("A picture with an EXIF orientation is turned upright, which torchvision's ImageFolder does not do.")
    if picture.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(picture, "is_animated", False):
        warn("Only one frame of an animation is read.")


def read_picture(file: Path | PictureBytes) -> Image.Image:
    with opened(file) as picture:
        return to_rgb(picture, is_ours=True)


def read_stored(file: PictureBytes | Image.Image, name: str) -> np.ndarray:
    """Give the upright picture's values as they are stored: (H, W) or (H, W, C)."""
    with opened(file) if isinstance(file, PictureBytes) else nullcontext(file) as picture:
        require_one_page(picture)
        remark_on_header(picture)
        deep = _is_deep_colour(picture)
        values = np.array(ImageOps.exif_transpose(picture.convert("RGB") if picture.mode == "P" else picture))
    if deep:
        raise ValueError(
            f"Pillow keeps only 8 bits of the 16-bit colour in {name}. Read it with tifffile or OpenCV, and pass the "
            "uint16 array."
        )
    return values.astype(values.dtype.newbyteorder("="))


def to_rgb(picture: Image.Image, is_ours: bool = False) -> Image.Image:
    """Make an upright 8-bit RGB copy, laid over white where it is transparent. One that `is_ours` may be used up."""
    require_one_page(picture)
    remark_on_header(picture)
    tags = dict(getattr(picture, "tag_v2", ()))
    deep_colour = _is_deep_colour(picture)
    picture = _match_transparency_key(picture)
    if is_ours:
        ImageOps.exif_transpose(picture, in_place=True)
    else:
        picture = ImageOps.exif_transpose(picture)
    if is_deep_grey(picture.mode):
        picture = _to_eight_bits(picture, tags)
    elif deep_colour:
        _allow_loss(np.asarray(picture.convert("RGB")), "16-bit", _DARKEST_COLOUR)
    if picture.has_transparency_data:
        layered = picture.convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), layered)
        if picture.convert("RGB").tobytes() != layered.convert("RGB").tobytes():
            warn("Transparent pixels are laid over white, where torchvision's ImageFolder shows the colour under them.")
    picture = picture.convert("RGB")
    picture.info = {}
    return picture


def _match_transparency_key(picture: Image.Image) -> Image.Image:
    """Pillow rescales the pixels of 2-, 4- and 16-bit PNGs to 8 bits, but not the colour that means transparent."""
    storage = _storage(picture)
    key = picture.info.get("transparency")
    if storage is None or key is None or picture.format != "PNG":
        return picture
    if storage == "RGB;16B":
        key = tuple(channel >> 8 for channel in key)
    elif storage in ("L;2", "L;4") and key < 16:
        key *= 255 // 3 if storage == "L;2" else 255 // 15
    picture = picture.copy()
    picture.info["transparency"] = key
    return picture


def from_array(array: Any, name: str) -> Image.Image:
    """Make a picture of a uint8 array: (H, W), (H, W, C) or (C, H, W)."""
    array = array.detach().cpu().numpy() if hasattr(array, "numpy") else array
    if array.ndim == 3 and channels_first(array.shape):
        array = np.moveaxis(array, 0, -1)
    if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[-1] > 4):
        raise ValueError(
            f"{name} is uint8, so it is read as a picture, but its shape {array.shape} is not one. "
            "Convert model-ready data to float."
        )
    if array.shape[2:] in ((2,), (4,)) and array[..., -1].min() < 255:
        raise ValueError(
            f"The last of the {array.shape[2]} channels of {name} could be transparency, or data such as depth. For "
            'data, pass modality="scan": preprocess then gets every channel. Otherwise pass Image.fromarray(array).'
        )
    return to_rgb(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))


def channels_first(shape: tuple[int, ...]) -> bool:
    """Tell whether a picture-like (A, B, C) has its channels first."""
    return shape[0] in (1, 3) or shape[-1] not in (1, 2, 3, 4) or shape[0] <= shape[-1]


# More than 8 bits a value. The scale comes from the format, never from the values.


def is_deep(picture: Image.Image) -> bool:
    return is_deep_grey(picture.mode) or _is_deep_colour(picture)


def is_deep_grey(mode: str) -> bool:
    return mode.startswith("I") or mode == "F"


def _is_deep_colour(picture: Image.Image) -> bool:
    """Tell whether the file has 16 bits for each colour, of which Pillow reads the first 8."""
    if picture.mode not in ("RGB", "RGBA", "LA", "CMYK"):
        return False
    storage = _storage(picture)
    if picture.format == "PPM":
        return isinstance(storage, tuple) and storage[-1] > 255
    return picture.format in ("PNG", "TIFF") and ";16" in str(storage)


def _storage(picture: Image.Image) -> Any:
    """Give what Pillow's decoder is told of how the pixels are stored, or None once they are decoded."""
    tiles = getattr(picture, "tile", None)
    return tiles[0][3] if tiles else None


def _to_eight_bits(picture: Image.Image, tags: Mapping[int, Any]) -> Image.Image:
    values = np.asarray(picture)
    if picture.mode == "F":
        grey = _levels_of_floats(values)
    else:
        grey = _levels_of_integers(values, picture.mode, bits=min(16, int(np.max(tags.get(_BITS, 16)))))
    if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        grey = 255 - grey
    result = Image.fromarray(grey.astype(np.uint8))
    transparent = picture.info.get("transparency")
    if transparent is not None:
        result.putalpha(Image.fromarray(np.where(values == transparent, 0, 255).astype(np.uint8)))
    return result


def _levels_of_floats(values: np.ndarray) -> np.ndarray:
    """Floats run from 0 to 1."""
    low, high = values.min(), values.max()
    if not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
        raise _out_of_range(low, high, white=1)
    if low < 0 or high > 1:
        warn(f"A picture of floats is read from 0 to 1, and its values outside that are cut off. {_AS_STORED}")
    levels = np.rint(values.clip(0, 1) * 255)
    if _loses_detail(levels, values, step=1 / 255):
        _allow_loss(levels, "floating-point", _DARKEST_GREY)
    return levels


def _levels_of_integers(values: np.ndarray, mode: str, bits: int) -> np.ndarray:
    """Whole numbers fill 16 bits, or as many as a TIFF says."""
    low, high = values.min(), values.max()
    white = 2**bits - 1
    if low < 0 or high > white or (mode == "I" and 0 < high < 256):
        raise _out_of_range(low, high, white)
    levels = values >> (bits - 8)  # as Pillow itself reads 16-bit colour
    if _loses_detail(levels, values, step=white / 255):
        _allow_loss(levels, f"{bits}-bit", _DARKEST_GREY)
    return levels


def _out_of_range(low: float, high: float, white: int) -> RangeError:
    return RangeError(f"its values run from {low:g} to {high:g}, and its format from 0 to {white}. {_AS_STORED}")


def _loses_detail(levels: np.ndarray, values: np.ndarray, step: float) -> bool:
    return np.abs(levels * step - values).max() > _ROUNDING * step


def _allow_loss(levels: np.ndarray, depth: str, darkest: int) -> None:
    """Warn of the loss, or refuse it: `levels` that stay under `darkest` most likely have fewer bits than stated."""
    if levels.max() < darkest:
        raise RangeError(
            f"it is a {depth} picture that uses only {(int(levels.max()) + 1) / 256:.0%} of that range, as a scan of "
            f"fewer bits does, and it would read as nearly black. {_AS_STORED}"
        )
    warn(f"A {depth} picture is reduced to 8 bits. {_AS_STORED}")
