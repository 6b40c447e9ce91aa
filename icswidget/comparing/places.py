"""Where in a picture, a volume or a signal the attributions lie, over all examples."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from icswidget.comparing.common_grid import Regridding
from icswidget.comparing.explanations import Details, ExampleDetail
from icswidget.comparing.maps import Attributions
from icswidget.interventions.features import drawings_of
from icswidget.support.statistics import Array

_AXES = {"windows": 1, "layers": 3, "segments": 2}  # by the first of these keys that a drawing has


class MeanPlaces(NamedTuple):
    """One input. The arrays are (methods, places)."""

    input: str | None  # its name, if the model has several
    shape: tuple[int, ...]  # of the places: one axis for a signal, two for a picture and three for a volume
    names: list[str]
    sizes: Array
    means: Array  # with their signs


class _Stretch(NamedTuple):
    input: str | None
    shape: tuple[int, ...]
    features: slice


def mean_places(details: Details, by_method: Sequence[Attributions]) -> Iterator[MeanPlaces]:
    """Average each place over the examples. An input that is not split alike in all of them is left out."""
    stretches = [_stretches(detail, len(details) > 1) for detail in details.values()]
    for of_input in zip(*stretches, strict=False):
        first = of_input[0]
        if any((stretch.input, stretch.shape) != (first.input, first.shape) for stretch in of_input):
            continue
        values = np.array([_values_at(attributions, of_input) for attributions in by_method])
        names = [feature.name for feature in by_method[0].features[0][first.features]]
        yield MeanPlaces(first.input, first.shape, names, np.abs(values).mean(1), values.mean(1))


def _values_at(attributions: Attributions, stretches: Sequence[_Stretch]) -> list[Array]:
    return [values[stretch.features] for values, stretch in zip(attributions.values, stretches, strict=True)]


def _stretches(detail: ExampleDetail, aligned: bool) -> list[_Stretch]:
    """Find the features of each input that lies on a grid."""
    regridding = Regridding.of(detail, aligned)
    is_irregular = regridding.side is None and regridding.split.startswith("Superpixels")
    stretches = []
    first = 0
    for part in drawings_of(detail.drawing):
        count = regridding.count_of(part)
        axes = next((axes for key, axes in _AXES.items() if key in part), None)
        if axes and not (axes == 2 and is_irregular):
            shape = (round(count ** (1 / axes)),) * axes
            if math.prod(shape) == count:
                stretches.append(_Stretch(part.get("name"), shape, slice(first, first + count)))
        first += count
    return stretches
