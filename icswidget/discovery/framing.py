"""Which part of a raw picture a model gets to see, so that a region can be moved to a model that sees another part."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from icswidget.data.layouts.base import Field
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.preprocessor import Preprocessor
from icswidget.support.statistics import Array

_SLACK = 0.02  # of a picture's side
_FINER = 3  # times as many cells, for a grid whose edges no longer fall on the old ones


class Frame(NamedTuple):
    """Down and across: where the model's input starts in the raw picture, and how far it reaches, as shares of that."""

    start: Array
    reach: Array
    sides: tuple[int, ...]


def frame_of(preprocessor: Preprocessor, key: str, size: tuple[int, int]) -> Frame | None:
    """Read off ramps of grey that go through `preprocess`. None if it does more than resize, crop, pad and scale."""

    def seen(levels: Array | float) -> Array:
        picture = Image.fromarray((255 * np.broadcast_to(levels, size[::-1])).round().astype(np.uint8))
        layout = PICTURES.layouts(
            preprocessor.prepare(PICTURES, picture.convert("RGB"), "a ramp of grey"), preprocessor
        )[key]
        assert isinstance(layout, Field)
        return layout.arranged(layout.values).cpu().double().numpy().mean(0)

    black, white, lines = seen(0.0), seen(1.0), []
    contrast = np.abs(white - black)
    if black.ndim != 2 or not contrast.max() > 0:
        return None
    inside = contrast > 0.99 * contrast.max()  # padding does not change with the picture
    for axis, ramp in enumerate((_centres(size[1])[:, None], _centres(size[0]))):
        at = _centres(black.shape[axis])[np.nonzero(inside)[axis]]
        shares = (seen(ramp) - black)[inside] / (white - black)[inside]
        reach, start = np.polyfit(at, shares, 1)
        straight = np.abs(start + reach * at - shares).mean() < (_SLACK + 1 / ramp.size) / 2  # give or take a pixel
        if not straight or abs(reach) < _SLACK:
            return None
        lines.append((start, reach))
    start, reach = np.transpose(lines)
    return Frame(start, reach, black.shape)


def _centres(count: int) -> Array:
    return (np.arange(count) + 0.5) / count


def reframed(labels: Array, old: Frame, new: Frame) -> Array:
    """The labels of a grid over `old`, on a grid over `new`. What lies outside the old frame gets -1."""
    if np.allclose([old.start, old.reach], [new.start, new.reach], rtol=0, atol=_SLACK):
        return labels
    cells = []
    for axis, count in enumerate(labels.shape):
        raw = new.start[axis] + new.reach[axis] * _centres(min(_FINER * count, new.sides[axis]))
        cells.append(np.floor((raw - old.start[axis]) / old.reach[axis] * count).clip(-1, count).astype(int) + 1)
    return np.pad(labels, 1, constant_values=-1)[np.ix_(*cells)]
