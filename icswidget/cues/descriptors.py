"""Two ways to describe each place in a picture, so that a mark can be matched from one picture to the next.

They need no model. A mark is therefore found alike for every kind of model, and can be saved without one.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.ndimage import gaussian_filter, uniform_filter

from icswidget.cues.album import in_grey, pixels
from icswidget.data.small_copies import scaled
from icswidget.discovery.dictionary import unit_length
from icswidget.support.cache import Cache
from icswidget.support.records import Record
from icswidget.support.statistics import Array

_SIDES = 64, 128  # the fewest and the most pixels along a picture's shorter side, when it is searched
_LONGEST = 3  # times the shorter side; a longer picture is squeezed
_PATCH = 5  # pixels
_WORDS = 96  # typical patches
_PATCHES_EACH = 400  # that are sampled from a picture
_LEAST_LIKENESS = 0.2  # between a patch and a word; less counts as none
_AT_ONCE = 8  # templates whose products stay in the processor's cache
_TRANSFORM_STEP = 16  # pixels; transforms are padded to a multiple of this, so that few sizes are needed
_TRANSFORM_BYTES = 128 * 2**20

# From a picture's maps to the cosines of some templates with each place, as (templates, places), a few at a time.
Matcher = Callable[[Array], Iterator[Array]]


def searched(picture: Image.Image) -> Image.Image:
    """Bring a picture to the size at which marks are looked for."""
    picture = scaled(picture, int(np.clip(min(picture.size), *_SIDES)))
    longest = _LONGEST * min(picture.size)
    return picture.resize((min(picture.width, longest), min(picture.height, longest)))


class Descriptor(Record, frozen=True, tag_field="type"):
    """A picture has maps of (channels, down, across), and a place is a square window of them."""

    stride: ClassVar[int]  # pixels from one place to the next
    window: ClassVar[int]  # places along its side
    reach: ClassVar[int]  # pixels along the side of what a place stands for
    near: ClassVar[float]  # of the shorter side: how far from a mark's best part its other parts may match
    # How wide a search its cost allows.
    candidates: ClassVar[int]  # places that are tried as a mark
    screened: ClassVar[int]  # pictures of each side, on which they are all tried
    kept: ClassVar[int]  # candidates that are then refined on all the pictures
    # What counts as a mark, in cosines. An eye or a wheel recurs too, but varies more.
    least_gap: ClassVar[float]  # between its likeness in the class and in the others
    least_sum: ClassVar[float]  # of that gap and its likeness in the class

    def maps(self, picture: Image.Image) -> Array:
        """Describe a picture that has the size at which it is searched."""
        raise NotImplementedError

    def interest(self, maps: Array) -> Array:
        """Say how much each place is worth trying as a mark."""
        raise NotImplementedError

    def _windows(self, maps: Array) -> Array:
        """Give a view of (channels, window, window, down, across)."""
        margin = self.window // 2
        padded = np.pad(maps, [(0, 0), (margin, margin), (margin, margin)]) if margin else maps
        return sliding_window_view(padded, maps.shape[1:], (1, 2))

    def templates(self, maps: Array, places: Array) -> Array:
        """Cut out the windows at these flat places, each as a row of unit length."""
        down, across = np.unravel_index(places, maps.shape[1:])
        return unit_length(self._windows(maps)[..., down, across].reshape(-1, len(places)).T)

    def _lengths(self, maps: Array) -> Array:
        """Give the length of each place's window, as (down, across)."""
        energy = self.window**2 * uniform_filter(np.square(maps).sum(0), self.window, mode="constant")
        return np.sqrt(energy.clip(1e-3))

    def matcher(self, templates: Array) -> Matcher:
        """Make the function that sets these templates against every place of a picture."""
        raise NotImplementedError

    def likeness(self, maps: Array, templates: Array) -> Array:
        """Give the cosine of each template with each place, as (templates, places)."""
        return np.concatenate(list(self.matcher(templates)(maps)))


class Edges(Descriptor, frozen=True, tag="edges"):
    """The fine detail itself, pixel for pixel. It matches a mark that is always the same, even a faint one."""

    stride = 1
    window = 15
    reach = 15
    near = 0.55
    candidates = 280
    screened = 7
    kept = 12
    least_gap = 0.2
    least_sum = 0.87

    def maps(self, picture: Image.Image) -> Array:
        grey = in_grey(picture)
        detail = gaussian_filter(grey, 0.5) - gaussian_filter(grey, 1.5)
        return (detail / (2 + np.sqrt(gaussian_filter(detail**2, 2))))[None]

    def matcher(self, templates: Array) -> Matcher:
        """Fourier transforms take a fraction of the time of the windows' products. The templates' are kept by size."""
        kernels = torch.from_numpy(templates.astype(np.float32)).view(-1, self.window, self.window).flip(1, 2)
        transforms: Cache[torch.Tensor] = Cache(_TRANSFORM_BYTES)
        margin = self.window // 2

        def cosines(maps: Array) -> Iterator[Array]:
            down, across = maps.shape[1:]
            size = [math.ceil((side + margin) / _TRANSFORM_STEP) * _TRANSFORM_STEP for side in (down, across)]
            bytes_needed = 4 * len(kernels) * math.prod(size)
            of_kernels = transforms.get_or_make(tuple(size), lambda: torch.fft.rfft2(kernels, size), bytes_needed)
            of_maps = torch.fft.rfft2(torch.from_numpy(maps), size)
            scales = 1 / self._lengths(maps)
            for part in of_kernels.split(_AT_ONCE):
                products = torch.fft.irfft2(part * of_maps, size).numpy()
                yield (products[:, margin : margin + down, margin : margin + across] * scales).reshape(len(part), -1)

        return cosines

    def interest(self, maps: Array) -> Array:
        """Shi and Tomasi's measure of a corner. A straight line, such as a horizon, would match all its like."""
        down, across = np.gradient(maps[0].astype(float))
        a, b, c = (uniform_filter(product, self.window) for product in (down**2, across**2, down * across))
        return np.square(a + b - np.hypot(a - b, 2 * c))


class Texture(Descriptor, frozen=True, tag="texture"):
    """How much of each typical patch lies around a place. It matches a mark that varies, such as a date or ink."""

    patch_mean: np.ndarray
    patch_whitening: np.ndarray
    softening: float  # the usual length of a whitened patch
    words: np.ndarray
    place_mean: np.ndarray
    place_whitening: np.ndarray

    stride = 4
    window = 1
    reach = 10
    near = 0.3
    candidates = 1500
    screened = 15
    kept = 48
    least_gap = 0.3
    least_sum = 1.05

    @classmethod
    def fit(cls, pictures: Sequence[Image.Image], rng: np.random.Generator) -> "Texture":
        every = map(_patches, pictures)
        sample = np.concatenate([patches[rng.integers(len(patches), size=_PATCHES_EACH)] for patches in every])
        mean, whitening = _whitening(sample, 0.01)
        white = (sample - mean) @ whitening
        lengths = np.linalg.norm(white, axis=1) + 1e-6
        softening = float(np.median(lengths))
        words = _words(white / (lengths[:, None] + softening), lengths.astype(float), rng)
        unfinished = cls(mean, whitening, softening, words, np.zeros(0), np.zeros(0))
        places = np.concatenate([unfinished._amounts(picture).reshape(-1, _WORDS) for picture in pictures[::2]])
        place_mean, place_whitening = _whitening(places, 0.03)
        return unfinished.replace(place_mean=place_mean, place_whitening=place_whitening)

    def _amounts(self, picture: Image.Image) -> Array:
        step = self.stride
        down, across = picture.height // step, picture.width // step
        patches = _patches(picture.crop((0, 0, step * across, step * down)))
        white = (patches - self.patch_mean) @ self.patch_whitening
        white /= np.sqrt(np.einsum("ij,ij->i", white, white))[:, None] + self.softening
        amounts = np.maximum(white @ self.words.T, _LEAST_LIKENESS) - _LEAST_LIKENESS
        cells = amounts.reshape(down, step, -1).mean(1).reshape(down, across, step, -1).mean(2)
        return np.sqrt(uniform_filter(cells, (3, 3, 1)).clip(0))

    def maps(self, picture: Image.Image) -> Array:
        return np.ascontiguousarray(
            np.moveaxis((self._amounts(picture) - self.place_mean) @ self.place_whitening, 2, 0)
        )

    def matcher(self, templates: Array) -> Matcher:
        return lambda maps: iter([templates @ (maps / self._lengths(maps)).reshape(len(maps), -1)])

    def interest(self, maps: Array) -> Array:
        return np.square(maps, dtype=float).sum(0)


def _patches(picture: Image.Image) -> Array:
    """Give the patch around each pixel as a row. To skip any would make a mark look different one pixel further on."""
    margin = _PATCH // 2
    padded = np.pad(pixels(picture) / 255, [(margin, margin), (margin, margin), (0, 0)], "reflect")
    return sliding_window_view(padded, (_PATCH, _PATCH), (0, 1)).reshape(picture.height * picture.width, -1)


def _whitening(rows: Array, damping: float) -> tuple[Array, Array]:
    """What is rare in these rows counts for more after it, up to a limit that `damping` sets."""
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    scales = (variances.clip(0) + damping * variances.mean() + 1e-9) ** -0.5
    return rows.mean(0), ((axes * scales) @ axes.T).astype(np.float32)


def _words(patches: Array, weights: Array, rng: np.random.Generator) -> Array:
    """A few rounds of spherical k-means. They start from unusual patches, which is what a mark is made of."""
    words = patches[rng.choice(len(patches), _WORDS, p=weights / weights.sum())]
    for _ in range(3):
        nearest = np.eye(_WORDS, dtype=np.float32)[(patches @ words.T).argmax(1)]
        words = unit_length(0.1 * words + nearest.T @ patches)
    return words
