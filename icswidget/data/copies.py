"""Finding near-copies among a concept's items, such as the frames of one video.

A probe that has seen one of them knows them all, so they must be held out together. They are looked for among the
model's inputs and not its activations, where the items of a true concept can be very close.

A group counts if its members are within a tenth of the distance between far-apart items, all other items are four times
further off, and they differ in most of their values or by almost nothing. Groups are merged only if that removes over a
tenth of the items. Texts, and inputs with under four values, are checked for exact copies only.

Frames between which the camera has moved are further apart than that, so pictures are also compared by their edges.
Each is shrunk to at most 32 x 32 grey cells, of which only the signs of the differences between neighbours are kept.
Two pictures show one scene if, at some shift of up to three cells, those signs correlate by over 0.4. That must also be
0.25 more than either picture correlates with itself at a shift of four to six cells, so that stripes and smooth shading
are not taken for copies. Pictures are compared in runs of 256, in the order in which they were given.

Very smooth frames escape that test, and cannot be told from a true concept that holds a few kinds of thing. If the
items fall into a few such looser groups, the scores stay as they are, and a note says so.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from icswidget.data.samples import Sample, as_planes, chunks, main_input
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array


class _Closeness(NamedTuple):
    near: float  # the furthest that a member lies, as a share of the distance between items that are far apart
    gap: float  # the nearest other item is this many times further away than any member


_COPIES = _Closeness(near=0.1, gap=4)
_CLUMPS = _Closeness(near=0.6, gap=1.5)
_TOUCHING = 0.002  # of the distance between items that are far apart; so close, any item is a copy
_FAR_QUANTILE = 0.9  # of the distances between items
_SAMPLED_FOR_DISTANCE = 300  # items, which are enough for that quantile
_SAMPLED_FOR_CLUMPS = 500  # items, which are enough to show a few groups
_MOST_CLUMPS = 12  # more groups than this are variety enough
_SMALLEST_CLUMP = 3  # items, on average
_FEWEST_ITEMS = 3  # a pair has no third item to be apart from
_FEWEST_VALUES = 4  # with fewer, different items are often this close by chance
_MATERIAL = 0.1  # a smaller share of near-copies is left alone
_DISTANCES_AT_ONCE = 2**22  # 32 MB

_EDGE_SIDE = 32  # cells of the small grey copy in which edges are found
_SHORTEST_SIDE = 12  # pixels; a smaller picture has too few edges to be recognised by
_LONGEST = 4  # times the shorter side; a longer array is no picture, but may be the leads of an ECG
_FLAT = 1e-5  # of the picture's range; a smaller step is no edge
_REACH = 3  # cells by which one frame may have moved against another
_BLOCK = 256  # pictures that are compared with one another; frames stand close together in a folder
_AGREEMENT = 0.4  # between the edges of two frames, from -1 to 1
_MARGIN = 0.25  # by which that must exceed the agreement of either with itself, once it is moved further
_BY_CHANCE = 7  # standard deviations


class Kinship(NamedTuple):
    families: list[str]  # for each item, the identity of the first of which it is a copy or a near-copy, or its own
    clumps: int | None  # if the items fall into a few looser groups, how many


def kinship(
    identities: Sequence[str], sketches: Sequence[torch.Tensor | None], edges: Sequence[Array | None] = ()
) -> Kinship:
    """Group the near-copies. Looser groups may be the kinds of thing in the concept, so they are only counted."""
    sketch_of = dict(zip(identities, sketches, strict=True))
    rows = [sketch for sketch in sketch_of.values() if sketch is not None]
    if len(rows) < max(_FEWEST_ITEMS, len(sketch_of)) or len({row.shape for row in rows}) > 1:
        return Kinship(list(identities), None)
    points = _standardised(torch.stack(rows).double())
    leaders = _leaders(points, _COPIES)

    edges_of = dict(zip(identities, edges, strict=False))
    pictures = [signs for signs in edges_of.values() if signs is not None]
    if len(pictures) == len(rows) and len({signs.shape for signs in pictures}) == 1:
        scene_leaders = _scene_leaders(pictures)
        leaders = [scene_leaders[leader] for leader in leaders]

    if len(set(leaders)) > (1 - _MATERIAL) * len(leaders):
        return Kinship(list(identities), _count_clumps(points))
    distinct = list(sketch_of)
    family_of = {identity: distinct[leader] for identity, leader in zip(distinct, leaders, strict=True)}
    return Kinship([family_of[identity] for identity in identities], None)


# By the distance between sketches.


def _standardised(points: torch.Tensor) -> torch.Tensor:
    spread = points.std(0)
    return ((points - points.mean(0)) / spread)[:, spread > 0]


def _thinned(points: torch.Tensor, most: int) -> torch.Tensor:
    return points[:: 1 + len(points) // most]


def _count_clumps(points: torch.Tensor) -> int | None:
    count = len(set(_leaders(_thinned(points, _SAMPLED_FOR_CLUMPS), _CLUMPS)))
    return count if count <= min(_MOST_CLUMPS, len(points) / _SMALLEST_CLUMP) else None


def _leaders(points: torch.Tensor, closeness: _Closeness) -> list[int]:
    """Give, for each point, the position of the first in its group."""
    leaders = np.arange(len(points))
    if points.shape[1] < _FEWEST_VALUES:
        return leaders.tolist()
    far = float(torch.pdist(_thinned(points, _SAMPLED_FOR_DISTANCE)).quantile(_FAR_QUANTILE))
    for part in chunks(len(points), max(1, _DISTANCES_AT_ONCE // len(points))):
        distances = torch.cdist(points[part.start : part.stop], points)
        has_neighbour = (distances < closeness.near * far).sum(1) > 1
        for row in has_neighbour.nonzero()[:, 0].tolist():
            index = part[row]
            if leaders[index] == index:
                group = _group_around(points, index, distances[row], far, closeness)
                leaders[group[group > index]] = index
    return leaders.tolist()


def _group_around(
    points: torch.Tensor, index: int, distances: torch.Tensor, far: float, closeness: _Closeness
) -> np.ndarray:
    """Find the largest group around this point that is near it, and well apart from all the others."""
    near_count = int((distances < closeness.near * far).sum())
    nearest, order = distances.topk(min(len(points), near_count + 1), largest=False)
    gaps = (nearest[1:] > closeness.gap * nearest[:-1]).nonzero()[:, 0]
    size = int(gaps[-1]) + 1 if len(gaps) else 0
    group = order[:size]
    # Noise touches most values. Two rows of a table that agree in most columns are merely alike.
    noisy = (points[group] != points[index]).double().mean(1) > 0.5
    return group[noisy | (distances[group] < _TOUCHING * far)].numpy()


# By the edges of pictures, which are recognised after the view has moved a little.


def edge_signs(sample: Sample) -> Array | None:
    """Mark where a small grey copy gets lighter or darker, downwards and to the right: (2, H, W). None if no picture.

    Every place has one vote, so a bright mark that two pictures share counts for no more than its area.
    """
    values = main_input(sample)
    planes = as_planes(values) if values.is_floating_point() else None
    if planes is None:
        return None
    height, width = planes.shape[1:]
    if min(height, width) < _SHORTEST_SIDE or max(height, width) > _LONGEST * min(height, width):
        return None
    sides = (min(_EDGE_SIDE, height), min(_EDGE_SIDE, width))
    grey = torch.nn.functional.adaptive_avg_pool2d(planes.detach().float(), sides).mean(0).cpu().numpy()
    steps = np.stack([np.diff(grey, axis=0)[:, 1:], np.diff(grey, axis=1)[1:]])
    return (np.sign(steps) * (np.abs(steps) > _FLAT * np.ptp(grey))).astype(np.int8)


def _scene_leaders(edges: Sequence[Array]) -> list[int]:
    """Give, for each picture, the position of the first of its scene. Frames are linked through their neighbours."""
    from scipy.sparse.csgraph import connected_components

    leaders: list[int] = []
    for part in chunks(len(edges), _BLOCK):
        checkpoint()
        block = np.stack(edges[part.start : part.stop]).astype(np.float32)
        _, scenes = connected_components(_show_one_scene(block))
        _, firsts = np.unique(scenes, return_index=True)
        leaders += (part.start + firsts[scenes]).tolist()
    return leaders


def _show_one_scene(edges: Array) -> Array:
    """Tell, for each pair of pictures, whether their edges agree once one is moved a little."""
    count = len(edges)
    size = edges[0].size
    flat = edges.reshape(count, size)
    agreement = np.zeros((count, count), np.float32)
    for shift in product(range(_REACH + 1), range(-_REACH, _REACH + 1)):
        moved = np.roll(edges, shift, (2, 3)).reshape(count, size)
        agreement = np.maximum(agreement, flat @ moved.T / size)
    agreement = np.maximum(agreement, agreement.T)
    regularity = _regularity(edges)
    of_pairs = np.maximum(regularity[:, None], regularity)
    return agreement > np.maximum(of_pairs + _MARGIN, max(_AGREEMENT, _BY_CHANCE / size**0.5))


def _regularity(edges: Array) -> Array:
    """Measure how well each picture agrees with itself at a distance.

    Stripes, checks and smooth shading do, and so they also agree with others of their kind.
    """
    height, width = edges.shape[2:]
    padded = (2 * height, 2 * width)
    products = np.fft.irfft2(np.abs(np.fft.rfft2(edges, padded)) ** 2, padded).sum(1)
    rows, columns = (np.minimum(np.arange(side), side - np.arange(side)) for side in padded)
    distance = np.maximum(rows[:, None], columns)
    further = (distance > _REACH) & (distance <= 2 * _REACH)
    overlap = 2 * (height - rows[:, None]) * (width - columns)
    return np.abs(products[:, further] / overlap[further]).max(1)
