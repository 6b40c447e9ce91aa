"""The styles that a whole picture can have. Each is some measures, and an operation that moves them to a goal."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from icswidget.cues.album import REDUCED_SIDE, View, from_pixels, pixels, scaled
from icswidget.data.identity import digest
from icswidget.support.statistics import Array

Setting = list[float]

_MOST_RESTORED = 4.0  # times; what has shrunk by more is lost, and cannot be brought back
_TRIED = 10  # pictures on which a strength is solved
_HALVINGS = 7


class Trait(NamedTuple):
    """What it means for one measure to be low or high."""

    low: str
    high: str
    usual: float  # in ordinary photographs


class Style(ABC):
    traits: ClassVar[tuple[Trait, ...]]  # of its first measures, with the plainest first
    resizes: ClassVar[bool] = False
    is_narrow: ClassVar[bool] = False  # it has one cause, and is seldom the side effect of another style

    @abstractmethod
    def measure(self, view: View) -> Array: ...

    @abstractmethod
    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        """Find what takes these pictures from their median measures to others. None if nothing does."""

    @abstractmethod
    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image: ...


def _grey(picture: Image.Image) -> Array:
    return pixels(picture.convert("L"))


def _thumbnail(view: View, side: int) -> Image.Image:
    return view.reduced.resize((side, side), Image.Resampling.BOX)


def _enlargement(picture: Image.Image) -> float:
    """Strengths are in pixels of the reduced picture."""
    return max(1.0, min(picture.size) / REDUCED_SIDE)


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
        grey = _grey(view.reduced.resize((64, 64), Image.Resampling.NEAREST))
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
        means = bands.mean(1)
        _, blue, red = means.mean(0)
        spread = np.sqrt(bands[..., 1:].var(1).sum(1).mean())
        return np.array([red - blue, red + blue, np.log(0.3 + spread), *means.T.ravel()])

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
        grey = _grey(_thumbnail(view, 32))
        rings = np.abs(self._radius(32, 32)[..., None] - self._RADII).argmin(2).ravel()
        levels = np.log(2 + np.bincount(rings, grey.ravel()) / np.bincount(rings))
        return np.array([levels[-2:].mean() - levels[:2].mean(), *(levels - levels[:2].mean())])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        gains = np.exp(goal[1:] - start[1:])
        return gains.tolist() if gains.max() < 2 * _MOST_RESTORED else None

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        gain = np.interp(self._radius(*picture.size), self._RADII, setting).astype(np.float32)
        return from_pixels(pixels(picture) * gain[..., None])


class Bars(Style):
    """Bars are painted over a picture, and cropped off it."""

    traits = (Trait("no bars along the edges", "bars along the edges", 0),)
    is_narrow = True
    _FLAT = 10  # levels by which a bar's pixels may differ
    _DEEPEST = 0.3  # of a side; a plain stretch that is deeper is sky or a backdrop

    def _bar(self, lines: Array) -> tuple[float, Array]:
        """Give the depth and the colour of the bar that the lines start with."""
        colour = np.median(lines[0], 0)
        if (np.abs(lines[0] - colour).max(1) > self._FLAT).mean() > 0.05:
            return 0.0, colour
        near = lines[: int(self._DEEPEST * len(lines)) + 1]
        is_flat = (np.abs(near - colour).max(2) > self._FLAT).mean(1) <= 0.05
        return float(is_flat.argmin() / len(lines)), colour

    def measure(self, view: View) -> Array:
        rows = pixels(view.reduced)
        columns = rows.swapaxes(0, 1)
        depths, colours = zip(*map(self._bar, (columns, rows, columns[::-1], rows[::-1])), strict=True)
        return np.array([sum(depths), *depths, *colours[np.argmax(depths)]])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting:
        if goal[0] <= start[0]:
            return []
        return goal[1:].tolist()

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        left, top, right, bottom = setting[:4] or self.measure(View.of(picture))[1:5]
        width, height = picture.size
        box = round(left * width), round(top * height), round((1 - right) * width), round((1 - bottom) * height)
        if not setting:
            return picture.crop(box).resize(picture.size)
        framed = Image.new("RGB", picture.size, tuple(round(level) for level in setting[4:]))
        framed.paste(picture.crop(box), box)
        return framed


class _Solved(Style):
    """Its one strength is solved so that its first measure reaches the goal."""

    _strongest: ClassVar[float]
    _weakest: ClassVar[float] = 0.0  # below 0 if it can also be taken away
    _direction: ClassVar[int] = 1  # in which it moves the measure

    def _after(self, view: View, strength: float) -> View:
        return view._replace(reduced=self.apply(view.reduced, [strength]))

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
    return View.of(view.reduced).detail


def _crispness(view: View) -> Array:
    """Set the finest changes against coarser ones, down and across. That does not depend on the contrast."""
    grey = _grey(_middle(view))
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
    is_narrow = True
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
    _weakest = -1.0
    _strongest = 3.0
    _RADIUS = 1.5

    def measure(self, view: View) -> Array:
        """The detail that a blur takes away, against the contrast that it leaves."""
        middle = _middle(view)
        smooth = _grey(middle.filter(ImageFilter.GaussianBlur(self._RADIUS)))
        return np.log([(np.abs(_grey(middle) - smooth).mean() + 0.1) / (smooth.std() + 1)])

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
        return _grey(picture)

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
        rng = np.random.default_rng(int.from_bytes(digest(picture.resize((8, 8), 0).tobytes())))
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
    _strongest = 9.0  # the root of the quality falls by this, from 10

    def _after(self, view: View, strength: float) -> View:
        return view._replace(detail=self.apply(view.detail, [strength]))

    def measure(self, view: View) -> Array:
        """The steps between blocks of eight pixels, against those within them."""
        grey = _grey(view.detail)
        steps = np.concatenate([np.sqrt(np.abs(np.diff(lines))).mean(0) for lines in (grey, grey.T)])
        between = np.concatenate([np.arange(side - 1) % 8 == 7 for side in grey.shape[::-1]])
        return np.log([(steps[between].mean() + 0.05) / (steps[~between].mean() + 0.05) if between.any() else 1])

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        stream = io.BytesIO()
        picture.save(stream, "JPEG", quality=round((10 - setting[0]) ** 2))
        return Image.open(stream).convert("RGB")


class Size(Style):
    traits = (Trait("small pictures", "large pictures", 9),)
    resizes = True

    def measure(self, view: View) -> Array:
        return np.log([min(view.size)])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        return [float(np.exp(goal[0]))] if goal[0] < start[0] else None

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        return scaled(picture, min(round(setting[0]), *picture.size))


class Aspect(Style):
    """The middle is cropped out, as far as the two sides' shapes differ."""

    traits = (Trait("tall pictures", "wide pictures", 0.15),)
    resizes = True

    def measure(self, view: View) -> Array:
        return np.log([view.size[0] / view.size[1]])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting:
        return [float(np.exp(goal[0]))]

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        width = min(picture.width, max(1, round(picture.height * setting[0])))
        height = min(picture.height, max(1, round(picture.width / setting[0])))
        left, top = (picture.width - width) // 2, (picture.height - height) // 2
        return picture.crop((left, top, left + width, top + height))


# By the name under which a file keeps each.
STYLES: dict[str, Style] = {
    "tone": Tone(),
    "colour": Colour(),
    "softness": Softness(),
    "blur down": MotionBlur(0),
    "blur across": MotionBlur(1),
    "sharpening": Sharpening(),
    "noise": Noise(),
    "colour noise": ColourNoise(),
    "compression": Compression(),
    "vignetting": Vignetting(),
    "bars": Bars(),
    "size": Size(),
    "aspect": Aspect(),
}
