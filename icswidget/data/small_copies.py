"""Smaller copies of large pictures, to make changes in. A model that shrinks its input cannot tell them apart.

Cues and ready-made edits change a large photograph in a smaller copy, which has twice the side of the model's input and
at least 256 pixels. The copy is used only if `preprocess` makes nearly the same of it as of the photograph, to within
5% of the input's standard deviation. Compression and size are always swapped in the photograph itself, as are the
user's own edits.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from PIL import Image

from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import main_input
from icswidget.support.cache import Cache
from icswidget.support.progress import checkpoint

REDUCED_SIDE = 256  # the fewest pixels along the shorter side of a copy
_DETAIL_SIDE = 128
_JPEG_BLOCK = 16  # pixels, counting the blocks of colour
_TIMES_THE_INPUT = 2  # along a side, a copy has this many times the pixels that the model gets
_MOST_CHANGE = 0.05  # that a copy may make to the model's input, as a share of that input's standard deviation
_KEPT_BYTES = 256 * 2**20


def scaled(picture: Image.Image, shorter: int) -> Image.Image:
    factor = shorter / min(picture.size)
    size = round(picture.width * factor), round(picture.height * factor)
    return picture if size == picture.size else picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def middle_of(picture: Image.Image) -> Image.Image:
    """Cut out the middle, pixel for pixel, with any grid of JPEG blocks in its place."""
    left, top = (max(0, side - _DETAIL_SIDE) // 2 // _JPEG_BLOCK * _JPEG_BLOCK for side in picture.size)
    return picture.crop((left, top, min(picture.width, left + _DETAIL_SIDE), min(picture.height, top + _DETAIL_SIDE)))


class Kept(NamedTuple):
    picture: Image.Image  # the copy, or a picture that is small already
    middle: Image.Image  # of the picture itself, as is the size
    size: tuple[int, int]


class SmallCopies:
    """The pictures that it gives are shared, so change a copy."""

    def __init__(self, pictures: Dataset, preprocessors: Sequence[Preprocessor]) -> None:
        self._pictures = pictures
        self._preprocessors = preprocessors
        sides = [side for one in preprocessors for side in main_input(one.sample(pictures, 0)).shape]
        self._side = max(REDUCED_SIDE, _TIMES_THE_INPUT * max(sides, default=0))
        self._kept: Cache[Kept] = Cache(_KEPT_BYTES)
        self._are_alike: dict[int, bool] = {}

    @property
    def dataset(self) -> Dataset:
        """All the pictures, as `at` gives them."""
        pictures = self._pictures
        copies = Dataset.lazy(pictures.title, pictures.modality, pictures.names, self.at)
        return replace(pictures.take(range(len(pictures))), places=copies.places)

    def keep(self, key: bytes, picture: Image.Image) -> Kept:
        """Take what is needed of a picture that has just been decoded."""
        kept = self._kept.get(key)
        if kept is None:
            is_large = min(picture.size) >= 2 * self._side
            kept = Kept(scaled(picture, self._side) if is_large else picture.copy(), middle_of(picture), picture.size)
            self._kept.put(key, kept, sum(4 * part.width * part.height for part in (kept.picture, kept.middle)))
        return kept

    def kept(self, index: int) -> Kept:
        checkpoint()
        key = self._pictures.key(index)
        return self._kept.get(key) or self.keep(key, self._pictures.load(index))

    def original(self, index: int) -> Image.Image:
        kept = self.kept(index)
        return kept.picture if kept.picture.size == kept.size else self._pictures.load(index)

    def at(self, index: int) -> Image.Image:
        """Give the copy if every model gets nearly the same input from it, and otherwise the picture itself."""
        kept = self.kept(index)
        if kept.picture.size == kept.size:
            return kept.picture
        if index not in self._are_alike:
            self._are_alike[index] = all(self._looks_alike(index, kept.picture, one) for one in self._preprocessors)
        return kept.picture if self._are_alike[index] else self._pictures.load(index)

    def _looks_alike(self, index: int, copy: Image.Image, preprocessor: Preprocessor) -> bool:
        """It does not if `preprocess` crops before it resizes, or resizes without smoothing."""
        pictures = self._pictures
        expected = main_input(preprocessor.sample(pictures, index)).float()
        try:
            actual = main_input(preprocessor.prepare(pictures.modality, copy.copy(), pictures.describe(index))).float()
        except ValueError:
            return False
        if actual.shape != expected.shape:
            return False
        return bool((actual - expected).square().mean().sqrt() <= _MOST_CHANGE * expected.std())

    def release(self) -> None:
        self._kept.clear()
