"""Finding and reading pictures as people save them."""

import io
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from icswidget.data import depth
from icswidget.support import limits
from icswidget.support.progress import warn

_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".dib", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".jxl", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", ".tga"),
}
_SUBFILE_TYPE, _ORIENTATION = 254, 274  # tags of TIFF and EXIF
_DARKEST_COLOUR = 16  # of 255: 12 bits of colour that are stored in 16 stay below this
_CLUTTER_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}


@dataclass(frozen=True)
class PictureBytes:
    """A picture file's content, away from its file system."""

    name: str
    data: bytes


def is_clutter(path: Path) -> bool:
    return path.name.startswith((".", "~$")) or path.name.endswith("~") or path.name.lower() in _CLUTTER_FOLDERS


def in_order(paths: list[Path]) -> list[Path]:
    """Sorted by name, whichever Unicode form the file system keeps names in."""
    return sorted(paths, key=lambda path: unicodedata.normalize("NFC", path.as_posix()))


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder and below it."""
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if parent != str(folder) and Path(os.path.realpath(folder)).is_relative_to(real) and real not in seen:
            link = os.path.relpath(parent, folder)
            warn(f"The link {link} leads to a folder that holds {folder.name!r} itself, so it is not followed.")
            seen.add(real)
        folders[:] = [] if real in seen else sorted(name for name in folders if not is_clutter(Path(name)))
        if real not in seen:
            found += [path for name in files if _is_picture(path := Path(parent, name))]
        seen.add(real)
    return in_order(found)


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


@contextmanager
def opened(file: Path | PictureBytes) -> Iterator[Image.Image]:
    name = str(file) if isinstance(file, Path) else file.name
    too_large = f"over the limit of {limits.PIXELS:,} pixels. Shrink it first."
    try:
        with Image.open(file if isinstance(file, Path) else io.BytesIO(file.data)) as picture:
            if picture.width * picture.height > limits.PIXELS:
                raise limits.TooLargeError(
                    f"The picture {name} has {picture.width:,} x {picture.height:,} pixels, {too_large}"
                )
            limits.require_memory(16 * picture.width * picture.height, f"The picture {name}", "Shrink it first.")
            yield picture
    except depth.RangeError as error:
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


def stamp(file: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def require_one_page(picture: Image.Image) -> None:
    """A TIFF's further pages are slices or channels, unless they are marked as smaller copies of the first."""
    if picture.format != "TIFF" or not getattr(picture, "is_animated", False) or picture.tell():
        return
    pages = sum(not page.tag_v2.get(_SUBFILE_TYPE, 0) & 1 for page in ImageSequence.Iterator(picture))  # type: ignore[attr-defined]
    picture.seek(0)
    if pages > 1:
        raise depth.RangeError(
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
        return to_rgb(picture)


def read_stored(file: PictureBytes | Image.Image, name: str) -> np.ndarray:
    """The upright picture's values as they are stored: (H, W) or (H, W, C)."""
    with opened(file) if isinstance(file, PictureBytes) else nullcontext(file) as picture:
        require_one_page(picture)
        remark_on_header(picture)
        deep = depth.is_deep_colour(picture)
        values = np.array(ImageOps.exif_transpose(picture.convert("RGB") if picture.mode == "P" else picture))
    if deep:
        raise ValueError(
            f"Pillow keeps only 8 bits of the 16-bit colour in {name}. Read it with tifffile or OpenCV, and pass the "
            "uint16 array."
        )
    return values.astype(values.dtype.newbyteorder("="))


def to_rgb(picture: Image.Image) -> Image.Image:
    """An upright 8-bit RGB copy, laid over white where it is transparent."""
    require_one_page(picture)
    remark_on_header(picture)
    tags, deep_colour = dict(getattr(picture, "tag_v2", ())), depth.is_deep_colour(picture)
    picture = ImageOps.exif_transpose(_match_transparency_key(picture))
    if depth.is_deep_grey(picture.mode):
        picture = depth.to_eight_bits(picture, tags)
    elif deep_colour:
        depth.allow_loss(np.asarray(picture.convert("RGB")), "16-bit", _DARKEST_COLOUR)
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
    tiles, key = getattr(picture, "tile", None), picture.info.get("transparency")
    if not tiles or key is None or picture.format != "PNG":
        return picture
    if tiles[0][3] == "RGB;16B":
        key = tuple(channel >> 8 for channel in key)
    elif tiles[0][3] in ("L;2", "L;4"):
        key = key * (85 if tiles[0][3] == "L;2" else 17) if key < 16 else key
    picture = picture.copy()
    picture.info["transparency"] = key
    return picture


def from_array(array: Any, name: str) -> Image.Image:
    """A uint8 picture: (H, W), (H, W, C) or (C, H, W)."""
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
    """Whether a picture-like (A, B, C) has its channels first."""
    return shape[0] in (1, 3) or shape[-1] not in (1, 2, 3, 4) or shape[0] <= shape[-1]
