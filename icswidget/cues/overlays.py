"""Marks that lie faintly over the whole picture, always in the same place: a tiled watermark, a grid, scan lines.

An overlay is found as the difference between the two sides' mean fine detail. Its control is the same levels of grey in
a shuffled order.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image
from scipy import ndimage

from icswidget.cues.album import from_pixels, pixels
from icswidget.cues.cue import Change, Changes, Cue, Exchange, Kind
from icswidget.cues.survey import Contrast, Sides, Survey, separation, sets_apart
from icswidget.models.model import Model
from icswidget.support.statistics import Array

_SIDE = 128  # the most pixels along a side, at which pictures are compared
_FINE = 3.0  # pixels; what changes more slowly than this is the scene's
_LEAST_ERRORS = 3.0  # by which a pixel's mean must differ between the sides
_MOST_RESTORED = 2.0  # times
_CELLS = 4  # along a side
_LEAST_COVER = 0.04  # of a cell's pixels; by chance alone it is a tenth of that
_LEAST_CELLS = 0.7  # of the cells; faces and digits line up too, but only in the middle


def _detail(survey: Survey, shape: tuple[int, ...], examples: Sequence[int]) -> Array:
    """Give the fine detail of each picture in grey, as (pictures, down, across)."""

    def detail(index: int) -> Array:
        grey = pixels(survey.album.view(index).reduced.convert("L").resize((shape[1], shape[0])))
        return grey - ndimage.gaussian_filter(grey, _FINE)

    return np.stack([survey.measured(("detail", shape, index), partial(detail, index)) for index in examples])


class OverlayCue(Cue, frozen=True, tag="overlay"):
    overlay: np.ndarray  # the levels of grey that it adds
    threshold: float  # a picture has it if the amount of it is above this

    kind = Kind.MARK

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        return np.array([_amounts(survey, self.overlay, [index])[0] > self.threshold for index in examples], float)

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """The control adds the same levels in a shuffled order, which is as strong and makes no pattern."""
        shuffled = np.random.default_rng(0).permutation(self.overlay.ravel()).reshape(self.overlay.shape)

        def adding(levels: Array, to_own: bool) -> Change:
            def change(index: int) -> Image.Image:
                picture = survey.album.picture(index)
                if self.presence(survey, model, [index])[0] != to_own:
                    return picture
                added = -levels * self._strength(survey, index) if to_own else levels
                return from_pixels(pixels(picture) + pixels(Image.fromarray(added).resize(picture.size))[..., None])

            return change

        own = Changes(sides.own, adding(self.overlay, True), adding(shuffled, True))
        return Exchange(survey.album, own, Changes(sides.others, adding(self.overlay, False), adding(shuffled, False)))

    def _strength(self, survey: Survey, index: int) -> Array:
        """Fit its strength around each pixel. A translucent white shows far more on black than on white."""
        detail = _detail(survey, self.overlay.shape, [index])[0]
        pattern = self.overlay - ndimage.gaussian_filter(self.overlay, _FINE)
        shared, energy = (ndimage.gaussian_filter(values * pattern, _FINE) for values in (detail, pattern))
        prior = 0.05 * energy.mean()
        return ((shared + prior) / (energy + prior)).clip(0, 3)


def _amounts(survey: Survey, overlay: Array, examples: Sequence[int]) -> Array:
    return (_detail(survey, overlay.shape, examples) * overlay).sum((1, 2))


def find_overlays(survey: Survey, contrast: Contrast, models: Sequence[Model]) -> list[OverlayCue]:
    width, height = survey.album.view(contrast.fitted.own[0]).size
    shape = min(height, _SIDE), min(width, _SIDE)
    own, others = (_detail(survey, shape, side) for side in contrast.fitted)
    difference = own.mean(0) - others.mean(0)
    error = np.sqrt(own.var(0) / len(own) + others.var(0) / len(others)) + 0.1
    if not _is_all_over(own.mean(0), others.mean(0), np.abs(difference) > _LEAST_ERRORS * error):
        return []
    signal = ndimage.uniform_filter(difference**2, 3)
    overlay = (difference * (1 - error**2 / np.maximum(signal, error**2))).astype(np.float32)  # Wiener's shrinkage
    # Shrinkage also weakens the pattern. It gets back the energy that the difference has beyond its noise.
    overlay *= np.sqrt(np.clip((difference**2 - error**2).sum() / np.square(overlay).sum(), 1, _MOST_RESTORED**2))
    inside, outside = (_amounts(survey, overlay, side) for side in contrast.held_out)
    apart = separation(inside, outside)
    if not sets_apart(apart, apart):
        return []
    threshold = float(np.quantile(inside, 0.75) + np.quantile(outside, 0.25)) / 2
    name = f"the overlay on {survey.class_words(contrast.target)}"
    return [OverlayCue(name, contrast.target, overlay, threshold)]


def _is_all_over(own: Array, others: Array, differs: Array) -> bool:
    """Say whether the sides' mean pictures differ in most cells, and whether that is by a pattern of the class's."""
    covers = pixels(Image.fromarray(differs.astype(np.float32)).resize((_CELLS, _CELLS), Image.Resampling.BOX))
    is_own = np.square(own[differs]).sum() > np.square(others[differs]).sum()
    return bool(is_own and np.mean(covers >= _LEAST_COVER) >= _LEAST_CELLS)
