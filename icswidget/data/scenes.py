"""Finding pictures that show one scene from nearly the same place, as the frames of a video do."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from icswidget.data.samples import chunks
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array

_REACH = 3  # cells by which one frame may have moved against another
_BLOCK = 256  # pictures that are compared with one another; frames stand close together in a folder
_AGREEMENT = 0.4  # between the edges of two frames, from -1 to 1
_MARGIN = 0.25  # by which that must exceed the agreement of either with itself, once it is moved further
_BY_CHANCE = 7  # standard deviations


def scenes(edges: Sequence[Array]) -> list[int]:
    """For each picture, the position of the first that shows its scene. Frames are linked through their neighbours."""
    from scipy.sparse.csgraph import connected_components

    leaders: list[int] = []
    for part in chunks(len(edges), _BLOCK):
        checkpoint()
        scene = connected_components(_linked(np.stack(edges[part.start : part.stop]).astype(np.float32)))[1]
        firsts = np.unique(scene, return_index=True)[1]
        leaders += (part.start + firsts[scene]).tolist()
    return leaders


def _linked(edges: Array) -> Array:
    count, size = len(edges), edges[0].size
    flat = edges.reshape(count, size)
    agreement = np.zeros((count, count), np.float32)
    for shift in product(range(_REACH + 1), range(-_REACH, _REACH + 1)):
        agreement = np.maximum(agreement, flat @ np.roll(edges, shift, (2, 3)).reshape(count, size).T / size)
    agreement = np.maximum(agreement, agreement.T)
    regularity = _regularity(edges)
    of_pairs = np.maximum(regularity[:, None], regularity)
    return agreement > np.maximum(of_pairs + _MARGIN, max(_AGREEMENT, _BY_CHANCE / size**0.5))


def _regularity(edges: Array) -> Array:
    """Stripes, checks and smooth shading agree with themselves at a distance, and so with others of their kind."""
    height, width = edges.shape[2:]
    padded = 2 * height, 2 * width
    products = np.fft.irfft2(np.abs(np.fft.rfft2(edges, padded)) ** 2, padded).sum(1)
    rows, columns = (np.minimum(np.arange(side), side - np.arange(side)) for side in padded)
    distance = np.maximum(rows[:, None], columns)
    further = (distance > _REACH) & (distance <= 2 * _REACH)
    overlap = 2 * (height - rows[:, None]) * (width - columns)
    return np.abs(products[:, further] / overlap[further]).max(1)
