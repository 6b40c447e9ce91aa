"""Regular bands across a whole picture, as from flickering light, interlacing or a scanner."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.ndimage import median_filter

from icswidget.cues.album import View, from_pixels, in_grey, pixels
from icswidget.cues.styles.base import Setting, Style, Trait, generator_for
from icswidget.data.small_copies import REDUCED_SIDE
from icswidget.support.statistics import Array

_FEWEST = 6  # bands in a picture; fewer are the scene's own
_PEAK = 3.0  # times the amplitude at neighbouring numbers of bands


class Banding(Style):
    """The bands repeat along one axis: 0 is down, and 1 across. They may lie anywhere."""

    traits = (Trait("no regular bands", "regular bands", 0),)
    is_narrow = True

    def __init__(self, axis: int) -> None:
        self._axis = axis

    def _waves(self, picture: Image.Image) -> Array:
        """Give the complex amplitude of each number of bands, with the step between the two edges taken out."""
        profile = in_grey(picture).mean(1 - self._axis)
        level = profile - np.linspace(profile[0], profile[-1], len(profile))
        return 2 * np.fft.rfft(level) / len(profile)

    def measure(self, view: View) -> Array:
        amplitudes = np.abs(self._waves(view.reduced))[: REDUCED_SIDE // 2 + 1]
        peaks = amplitudes / (median_filter(amplitudes, 9, mode="mirror") + 0.5)
        peaks[:_FEWEST] = 0
        spectra = np.pad([peaks, amplitudes], [(0, 0), (0, REDUCED_SIDE // 2 + 1 - len(amplitudes))])
        return np.array([np.log(1 + peaks.max()), *spectra.ravel()])

    def setting(self, views: Sequence[View], start: Array, goal: Array) -> Setting | None:
        """It is the number of bands, and their amplitude. That is 0 to take them away."""
        peaks, amplitudes = (goal if goal[0] > start[0] else start)[1:].reshape(2, -1)
        count = int(peaks.argmax())
        if peaks[count] < _PEAK:
            return None
        near = amplitudes[count - 1 : count + 2]  # a number of bands that is not whole is shared with a neighbour
        amplitude = np.linalg.norm(near) / (2 if 2 * count == views[0].reduced.size[1 - self._axis] else 1)
        return [count, float(amplitude) if goal[0] > start[0] else 0.0]

    def apply(self, picture: Image.Image, setting: Setting) -> Image.Image:
        count, amplitude = int(setting[0]), setting[1]
        length = picture.size[1 - self._axis]
        if amplitude:
            phase = 0 if 2 * count == length else generator_for(picture).random()  # alternate lines have none
            change = amplitude * np.cos(2 * np.pi * (count * np.arange(length) / length + phase))
        else:
            waves = self._waves(picture)
            change = -np.fft.irfft(waves * (np.abs(np.arange(len(waves)) - count) <= 2), length) * length / 2
        return from_pixels(pixels(picture) + np.expand_dims(change.astype(np.float32), (1 - self._axis, 2)))
