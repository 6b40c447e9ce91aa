"""Styles of a picture's frame: bars along its edges, its size and its shape."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from icswidget.cues.album import View, pixels
from icswidget.cues.styles.base import Setting, Style, Trait
from icswidget.data.small_copies import scaled
from icswidget.support.statistics import Array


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

    def _inside(self, picture: Image.Image, setting: Setting) -> tuple[int, int, int, int]:
        """Give the box within the bars of a setting, or with an empty one, within the picture's own."""
        left, top, right, bottom = setting[:4] or self.measure(View.of(picture))[1:5]
        width, height = picture.size
        return round(left * width), round(top * height), round((1 - right) * width), round((1 - bottom) * height)

    def filled(self, picture: Image.Image) -> Image.Image:
        """Mirror the picture into its bars, which leaves the subject as large as it was."""
        left, top, right, bottom = box = self._inside(picture, [])
        depths = (top, picture.height - bottom), (left, picture.width - right), (0, 0)
        return Image.fromarray(np.pad(np.asarray(picture.crop(box)), depths, mode="reflect"))

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        box = self._inside(picture, setting)
        if not setting:
            return picture.crop(box).resize(picture.size)
        framed = Image.new("RGB", picture.size, tuple(round(level) for level in setting[4:]))
        framed.paste(picture.crop(box), box)
        return framed


class Size(Style):
    traits = (Trait("small pictures", "large pictures", 9),)
    resizes = True
    needs_original = True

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
