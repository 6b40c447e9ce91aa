"""The shams of the ready-made picture edits, and the second way to take off a border. All work on (C, H, W) floats.

A sham disturbs a picture as much as its edit does, and leaves in it what the edit takes out.
"""

from itertools import product

import numpy as np
import torch

from icswidget.support.statistics import Array

_SLIP = 4  # a tile slips by one part in so many of its side


def with_colour_doubled(planes: Array, grey: Array) -> Array:
    """Move each pixel as far from grey as turning it grey moves it towards grey."""
    return _in_range(2 * planes - grey, planes)


def with_texture_added(planes: Array, blurred: Array) -> Array:
    """Lay what the blur takes out over the picture, upside down."""
    return _in_range(planes + (planes - blurred)[:, ::-1, ::-1], planes)


def with_tiles_slipped(planes: Array, n: int) -> Array:
    """Slide each tile's content a little, and its neighbours' the other way, which gives a shuffle's seams."""
    height, width = (side // n for side in planes.shape[1:])
    down, across = (max(1, side // _SLIP) for side in (height, width))
    padded = np.pad(planes, ((0, 0), (down, down), (across, across)), "symmetric")
    slipped = planes.copy()
    for row, column in product(range(n), repeat=2):
        top, left = row * height, column * width
        source = padded[:, top + 2 * down * (column % 2) :, left + 2 * across * (row % 2) :]
        slipped[:, top : top + height, left : left + width] = source[:, :height, :width]
    return slipped


def cropped(planes: Array, down: int, across: int) -> Array:
    """Cut so many pixels off each edge, and enlarge what is left to the old size."""
    height, width = planes.shape[1:]
    down, across = min(down, (height - 1) // 2), min(across, (width - 1) // 2)
    middle = planes[:, down : height - down, across : width - across]
    enlarged = torch.nn.functional.interpolate(torch.from_numpy(middle.copy())[None], (height, width), mode="bicubic")
    return _in_range(enlarged[0].numpy(), middle)


def _in_range(changed: Array, planes: Array) -> Array:
    """The picture's own range of values is the only one that the model is known to take."""
    return changed.clip(planes.min(), planes.max())
