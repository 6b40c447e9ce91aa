"""What lies around a region of a picture, mirrored into it."""

import numpy as np

from icswidget.support.statistics import Array


def mirrored(planes: Array, mask: Array) -> Array:
    """Give a copy of the floats (C, H, W) in which the boolean mask (H, W) is filled from the rest.

    The rest is mirrored into the mask from the left, the right, above and below, and each value is the median of those
    four and the rest's mean. So the ground goes on with its texture, and a thing that lies on one side is outvoted. A
    mask that leaves nothing gets the mean of the whole.
    """
    filled = np.array(planes, order="C")
    pixels = filled.reshape(len(filled), -1)
    rest = pixels if mask.all() else pixels.compress(~mask.ravel(), axis=1)
    mean = rest.mean(1, dtype=np.float64, keepdims=True).astype(pixels.dtype)
    if mask.all():
        pixels[:] = mean
        return filled

    empty = mask.copy()
    while empty.any():  # a second round fills the pixels whose whole row and whole column were masked
        places, sources = _sources(empty)
        left, right, above, below = (pixels.take(source, axis=1) for source in sources)
        low = np.maximum(np.minimum(left, right), np.minimum(above, below))
        high = np.minimum(np.maximum(left, right), np.maximum(above, below))
        medians = np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), mean))
        for channel, values in zip(pixels, medians, strict=True):
            channel[places] = values
        empty.flat[places] = False
    return filled


def _sources(mask: Array) -> tuple[Array, list[Array]]:
    """Give the masked pixels that can be reached, and the four that are mirrored onto each, as flat positions.

    Where a whole row is masked, the column stands in for it, and the other way round.
    """
    width = mask.shape[1]
    places = np.flatnonzero(mask)
    in_rows = _steps(mask)
    in_columns = []
    spread = np.empty(mask.shape, np.int32)  # it turns the order of the columns into that of the rows
    for steps in _steps(mask.T):
        spread.T[mask.T] = steps * width
        in_columns.append(spread.take(places))
    reached = (in_rows[0] != 0) | (in_columns[0] != 0)
    pairs = zip([*in_rows, *in_columns], [*in_columns, *in_rows], strict=True)
    return places[reached], [(places + np.where(own != 0, own, other))[reached] for own, other in pairs]


def _steps(mask: Array) -> tuple[Array, Array]:
    """For each masked pixel, give the steps along its row to its mirror images on the left and on the right.

    Where the mask reaches the edge, the other side stands in. Both are 0 if the whole row is masked.
    """
    width = mask.shape[1]
    edges = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False)).astype(np.int32)
    starts, stops = edges[::2], edges[1::2]  # of the masked runs, in rows that are one longer than the mask's
    row_starts = starts - starts % (width + 1)
    room_left = starts - np.maximum(row_starts, np.insert(stops[:-1], 0, 0))
    room_right = np.minimum(row_starts + width, np.append(starts[1:], row_starts[-1:] + width)) - stops

    lengths = stops - starts
    run_ends = np.repeat(lengths.cumsum(dtype=np.int32), lengths)
    from_right = run_ends - 1 - np.arange(len(run_ends), dtype=np.int32)
    from_left = np.repeat(lengths, lengths) - 1 - from_right
    left = -_reflected(from_left, np.repeat(room_left, lengths))
    right = _reflected(from_right, np.repeat(room_right, lengths))
    return np.where(left != 0, left, right), np.where(right != 0, right, left)


def _reflected(depth: Array, room: Array) -> Array:
    """How far a pixel at this depth in a run is from its image, which goes to and fro in the `room` beside the run."""
    period = np.maximum(2 * room, 1)
    phase = depth % period
    return (depth + 1 + np.minimum(phase, period - 1 - phase)) * (room > 0)
