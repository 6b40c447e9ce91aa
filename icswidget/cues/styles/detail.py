"""Styles of the fine detail: blur, sharpening, noise and compression."""

import io
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from PIL import Image, ImageFilter

from icswidget.cues.album import View, from_pixels, in_grey, pixels
from icswidget.cues.styles.base import Setting, Style, Trait, generator_for
from icswidget.data.small_copies import REDUCED_SIDE, middle_of
from icswidget.support.statistics import Array

_TRIED = 10  # pictures on which a strength is solved
_HALVINGS = 7


def _enlargement(picture: Image.Image) -> float:
    """Strengths are in pixels of the reduced picture."""
    return max(1.0, min(picture.size) / REDUCED_SIDE)


class _Solved(Style):
    """Its one strength is solved so that its first measure reaches the goal."""

    _strongest: ClassVar[float]
    _weakest: ClassVar[float] = 0.0  # below 0 if it can also be taken away
    _direction: ClassVar[int] = 1  # in which it moves the measure

    def _after(self, view: View, strength: float) -> View:
        return view._replace(reduced=self.apply(_middle(view), [strength]))

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        distance = self._direction * (goal[0] - start[0])
        if distance <= 0 and not self._weakest:
            return None
        tried = views[:_TRIED]
        first = np.median([self.measure(view)[0] for view in tried])
        low, high = self._weakest, self._strongest
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            reached = np.median([self.measure(self._after(view, middle))[0] for view in tried])
            low, high = (middle, high) if self._direction * (reached - first) < distance else (low, middle)
        return [high]


def _middle(view: View) -> Image.Image:
    """A part of the reduced picture that is large enough to show its grain."""
    return middle_of(view.reduced)


def _crispness(view: View) -> Array:
    """Set the finest changes against coarser ones, down and across. That does not depend on the contrast."""
    grey = in_grey(_middle(view))
    fine, coarse = np.array(
        [[np.abs(np.diff(rows, 2)).mean(), np.abs(rows[:, 3:] - rows[:, :-3]).mean()] for rows in (grey.T, grey)]
    ).T
    return np.log((fine + 0.05) / (coarse + 0.05))


class Softness(_Solved):
    traits = (Trait("softness", "sharpness", -0.1),)
    _strongest = 4.0
    _direction = -1

    def measure(self, view: View) -> Array:
        return _crispness(view).mean(keepdims=True)

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        return picture.filter(ImageFilter.GaussianBlur(setting[0] * _enlargement(picture)))


class MotionBlur(_Solved):
    """A blur along one axis: 0 is down, and 1 across."""

    traits = (Trait("motion blur", "no motion blur", 0),)
    _strongest = 6.0
    _direction = -1
    _LEAST_UNEVEN = -0.3  # horizons and trunks make the axes differ too, but by less

    def __init__(self, axis: int) -> None:
        self._axis = axis

    def measure(self, view: View) -> Array:
        crispness = _crispness(view)
        return crispness[[self._axis]] - crispness[1 - self._axis]

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        return super().setting(views, start, goal) if goal[0] <= self._LEAST_UNEVEN else None

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        radius = setting[0] * _enlargement(picture)
        return picture.filter(ImageFilter.GaussianBlur((radius, 0) if self._axis else (0, radius)))


class Sharpening(_Solved):
    traits = (Trait("little sharpening", "sharpening", -2.0),)
    is_natural = True
    _weakest = -1.0
    _strongest = 3.0
    _RADIUS = 1.5

    def measure(self, view: View) -> Array:
        """The detail that a blur takes away, against the contrast that it leaves."""
        middle = _middle(view)
        smooth = in_grey(middle.filter(ImageFilter.GaussianBlur(self._RADIUS)))
        return np.log([(np.abs(in_grey(middle) - smooth).mean() + 0.1) / (smooth.std() + 1)])

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        smooth = picture.filter(ImageFilter.GaussianBlur(self._RADIUS * _enlargement(picture)))
        return Image.blend(smooth, picture, 1 + setting[0])


class Noise(_Solved):
    traits = (Trait("little noise", "noise", 0),)
    is_narrow = True
    _strongest = 64.0
    _channels = 1
    _MOST_UNEVEN = 1.65

    def _plane(self, picture: Image.Image) -> Array:
        return in_grey(picture)

    def measure(self, view: View) -> Array:
        """The finest diagonal detail in the calmest parts, where little else makes any, and how evenly it lies."""
        plane = self._plane(_middle(view))
        detail = np.square(np.diff(np.diff(plane, axis=0), axis=1)) / 4
        floor, calm = 0.3 + np.sqrt(np.quantile(pixels(Image.fromarray(detail).reduce(8)), [0.02, 0.25]))
        return np.array([np.log(floor), calm / floor])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        """Foliage and rock are grainy all over too, but far less evenly."""
        return super().setting(views, start, goal) if goal[1] <= self._MOST_UNEVEN else None

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        rng = generator_for(picture)
        grain = round(_enlargement(picture))
        shape = picture.height // grain + 1, picture.width // grain + 1, self._channels
        noise = setting[0] * rng.standard_normal(shape, np.float32).repeat(grain, 0).repeat(grain, 1)
        return from_pixels(pixels(picture) + noise[: picture.height, : picture.width])


class ColourNoise(Noise):
    traits = (Trait("little colour noise", "colour noise", -0.7),)
    _channels = 3

    def _plane(self, picture: Image.Image) -> Array:
        values = pixels(picture)
        return values[..., 0] - values[..., 2]


class Compression(_Solved):
    traits = (Trait("little JPEG compression", "JPEG compression", 0),)
    is_narrow = True
    needs_original = True
    _strongest = 9.0  # the root of the quality falls by this, from 10

    def _after(self, view: View, strength: float) -> View:
        return view._replace(detail=self.apply(view.detail, [strength]))

    def measure(self, view: View) -> Array:
        """The steps between blocks of eight pixels, against those within them."""
        grey = in_grey(view.detail)
        steps = np.concatenate([np.sqrt(np.abs(np.diff(lines))).mean(0) for lines in (grey, grey.T)])
        between = np.concatenate([np.arange(side - 1) % 8 == 7 for side in grey.shape[::-1]])
        return np.log([(steps[between].mean() + 0.05) / (steps[~between].mean() + 0.05) if between.any() else 1])

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        stream = io.BytesIO()
        picture.save(stream, "JPEG", quality=round((10 - setting[0]) ** 2))
        return Image.open(stream).convert("RGB")
