"""Styles of light and colour. Each operation is read off the two sides' measures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from icswidget.cues.album import View, from_pixels, in_grey, pixels
from icswidget.cues.styles.base import Setting, Style, Trait
from icswidget.support.statistics import Array

_MOST_RESTORED = 4.0  # times; what has shrunk by more is lost, and cannot be brought back


def _thumbnail(view: View, side: int) -> Image.Image:
    return view.reduced.resize((side, side), Image.Resampling.BOX)


class Tone(Style):
    """A curve takes one side's levels of grey to the other's, which suits a gain, a gamma and a haze alike."""

    traits = (
        Trait("darkness", "brightness", 115),
        Trait("low contrast", "high contrast", 58),
        Trait("deep shadows", "haze", 15),
        Trait("dim highlights", "bright highlights", 225),
    )
    _QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)

    def measure(self, view: View) -> Array:
        grey = in_grey(view.reduced.resize((64, 64), Image.Resampling.NEAREST))
        levels = np.quantile(grey, self._QUANTILES)
        return np.array([grey.mean(), grey.std(), levels[0], levels[-1], *levels])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting:
        old, new = start[len(self.traits) :], goal[len(self.traits) :]
        slope = (new[-1] - new[0] + 1) / (old[-1] - old[0] + 1)  # beyond the quantiles, the curve goes on as a whole
        black, white = new[0] - slope * old[0], new[-1] + slope * (255 - old[-1])
        return np.interp(range(256), [0, *old, 255], [black, *new, white]).clip(0, 255).tolist()

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        return picture.point([round(level) for level in setting] * 3)


class Colour(Style):
    """The colours are moved and spread, and the brightness stays."""

    traits = (
        Trait("a cool colour cast", "a warm colour cast", 4),
        Trait("a green colour cast", "a magenta colour cast", -1),
        Trait("faded colour", "vivid colour", 2.1),
    )

    _BANDS = 4  # of brightness, each with a cast of its own, as in a toned print

    def measure(self, view: View) -> Array:
        values = pixels(_thumbnail(view, 48).convert("YCbCr")).reshape(-1, 3) - [0, 128, 128]
        bands = values[np.argsort(values[:, 0], kind="stable")].reshape(self._BANDS, -1, 3)
        usual = np.median(bands, 1)  # a small mark must not move these
        _, blue, red = usual.mean(0)
        spread = np.quantile(np.linalg.norm((bands - usual[:, None])[..., 1:], axis=2), 0.7)
        return np.array([red - blue, red + blue, np.log(0.3 + spread), *usual.T.ravel()])

    def _casts(self, measures: Array) -> Array:
        """Give the usual blue and red at each level of brightness."""
        brightness, *chroma = measures[len(self.traits) :].reshape(3, -1)
        return np.concatenate([np.interp(range(256), brightness, values) for values in chroma])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        spread = float(np.exp(goal[2] - start[2]))
        return (
            [spread, *(self._casts(goal) - spread * self._casts(start)).tolist()] if spread < _MOST_RESTORED else None
        )

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        brightness, *chroma = picture.convert("YCbCr").split()
        planes = [brightness]
        for plane, shifts in zip(chroma, np.reshape(setting[1:], (2, -1)).astype(np.float32), strict=True):
            planes.append(from_pixels(128 + setting[0] * (pixels(plane) - 128) + shifts[np.asarray(brightness)]))
        return Image.merge("YCbCr", planes).convert("RGB")


class Vignetting(Style):
    """Each ring around the middle gets a gain of its own."""

    traits = (Trait("dark corners", "bright corners", 0),)
    _RADII = (0.2, 0.5, 0.7, 0.85, 1.0, 1.15, 1.3)  # the middle of an edge is at 1

    def _radius(self, width: int, height: int) -> Array:
        down, across = ((np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1 for side in (height, width))
        return np.hypot(down[:, None], across)

    def measure(self, view: View) -> Array:
        grey = in_grey(_thumbnail(view, 32))
        rings = np.abs(self._radius(32, 32)[..., None] - self._RADII).argmin(2).ravel()
        levels = np.log(2 + np.bincount(rings, grey.ravel()) / np.bincount(rings))
        return np.array([levels[-2:].mean() - levels[:2].mean(), *(levels - levels[:2].mean())])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        gains = np.exp(goal[1:] - start[1:])
        return gains.tolist() if gains.max() < 2 * _MOST_RESTORED else None

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        gain = np.interp(self._radius(*picture.size), self._RADII, setting).astype(np.float32)
        return from_pixels(pixels(picture) * gain[..., None])
