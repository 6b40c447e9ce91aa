"""Cutting a mark out of one picture, to paste it onto another, and filling its place."""

import numpy as np
from PIL import Image
from scipy import ndimage

from icswidget.cues.album import from_pixels, pixels
from icswidget.interventions.imputers.mirror import mirrored
from icswidget.support.records import Record
from icswidget.support.statistics import Array


class Stamp(Record, frozen=True):
    """One occurrence of a mark, cut out of a reduced picture as RGBA."""

    mark: np.ndarray
    control: np.ndarray  # the same shape, cut from elsewhere in that picture
    place: tuple[float, float]  # how far across and down it lay, as shares of the room that it had
    height: float  # as a share of the picture's shorter side

    @classmethod
    def of(cls, picture: Image.Image, region: Array) -> "Stamp":
        region = stretched_over(region, picture)
        (rows, columns), *_ = ndimage.find_objects(region.astype(np.uint8))
        opacity = 255 * region[rows, columns].astype(np.uint8)
        moved = np.roll(np.asarray(picture), -shift_away(region), (0, 1))
        mark, control = (np.dstack([source[rows, columns], opacity]) for source in (np.asarray(picture), moved))
        height, width = opacity.shape
        place = columns.start / max(1, picture.width - width), rows.start / max(1, picture.height - height)
        return cls(mark, control, place, height / min(picture.size))

    def onto(self, picture: Image.Image, patch: Array) -> Image.Image:
        factor = self.height * min(picture.size) / len(patch)
        size = max(1, round(patch.shape[1] * factor)), max(1, round(patch.shape[0] * factor))
        resized = Image.fromarray(patch).resize(size)
        corner = round(self.place[0] * (picture.width - size[0])), round(self.place[1] * (picture.height - size[1]))
        stamped = picture.copy()
        stamped.paste(resized, corner, resized)
        return stamped


def stretched_over(region: Array, picture: Image.Image) -> Array:
    """Stretch a region over a picture. A pixel that it touches belongs to it."""
    return np.asarray(Image.fromarray(region.astype(np.float32)).resize(picture.size, Image.Resampling.BOX)) > 0


def shift_away(region: Array) -> Array:
    """Find a shift down and across that takes a region off itself. What leaves at one edge enters at the other."""
    shifts = np.array([(1, 1), (1, 0), (0, 1)]) * region.shape // 2
    return min(shifts, key=lambda shift: (np.roll(region, shift, (0, 1)) & region).sum())


def filled(picture: Image.Image, region: Array) -> Image.Image:
    return from_pixels(np.moveaxis(mirrored(np.moveaxis(pixels(picture), 2, 0), region), 0, 2))
