"""Finding near-copies among a concept's items, such as the frames of one video.

A probe that has seen one of them knows them all, so they must be held out together. They are looked for among the
model's inputs and not its activations, where the items of a true concept can be very close.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from icswidget.data.samples import chunks
from icswidget.data.scenes import scenes
from icswidget.support.statistics import Array

_NEAR, _TOUCHING = 0.1, 0.002  # of the distance between items that are far apart
_GAP = 4  # the nearest other item is this many times further away than any copy
_LOOSE, _LOOSE_GAP, _MOST_CLUMPS = 0.6, 1.5, 12
_FEWEST_VALUES = 4  # with fewer, different items are often this close by chance
_MATERIAL = 0.1  # a smaller share of near-copies is left alone


class Kinship(NamedTuple):
    families: list[str]  # for each item, the identity of the first of which it is a copy or a near-copy, or its own
    clumps: int | None  # if the items fall into a few looser groups, how many


def kinship(
    identities: Sequence[str], sketches: Sequence[torch.Tensor | None], edges: Sequence[Array | None] = ()
) -> Kinship:
    """`edges` are those of pictures. Looser groups may be the kinds of thing in the concept, so are only counted."""
    distinct = dict(zip(identities, sketches, strict=True))
    rows = [sketch for sketch in distinct.values() if sketch is not None]
    if len(rows) < max(3, len(distinct)) or len({row.shape for row in rows}) > 1:
        return Kinship(list(identities), None)
    x = torch.stack(rows).double()
    spread = x.std(0)
    x = ((x - x.mean(0)) / spread)[:, spread > 0]
    leaders = _leaders(x, _NEAR, _GAP)
    pictures = [signs for signs in dict(zip(identities, edges, strict=False)).values() if signs is not None]
    if len(pictures) == len(rows) and len({signs.shape for signs in pictures}) == 1:
        by_scene = scenes(pictures)
        leaders = [by_scene[leader] for leader in leaders]
    if len(set(leaders)) > (1 - _MATERIAL) * len(leaders):
        clumps = len(set(_leaders(x[:: 1 + len(x) // 500], _LOOSE, _LOOSE_GAP)))
        return Kinship(list(identities), clumps if clumps <= min(_MOST_CLUMPS, len(x) / 3) else None)
    names = list(distinct)
    family = {name: names[leader] for name, leader in zip(names, leaders, strict=True)}
    return Kinship([family[identity] for identity in identities], None)


def _leaders(x: torch.Tensor, near: float, gap: float) -> list[int]:
    leaders = np.arange(len(x))
    if x.shape[1] < _FEWEST_VALUES:
        return leaders.tolist()
    far = float(torch.pdist(x[:: 1 + len(x) // 300]).quantile(0.9))
    for part in chunks(len(x), max(1, 2**22 // len(x))):
        distances = torch.cdist(x[part.start : part.stop], x)
        for row in ((distances < near * far).sum(1) > 1).nonzero()[:, 0].tolist():
            if leaders[index := part[row]] == index:
                copies = _copies(x, index, distances[row], far, near, gap)
                leaders[copies[copies > index]] = index
    return leaders.tolist()


def _copies(x: torch.Tensor, index: int, distances: torch.Tensor, far: float, near: float, gap: float) -> np.ndarray:
    """The largest group around this item that is near it, and well apart from all the others."""
    nearest, order = distances.topk(min(len(x), int((distances < near * far).sum()) + 1), largest=False)
    gaps = (nearest[1:] > gap * nearest[:-1]).nonzero()[:, 0]
    group = order[: int(gaps[-1]) + 1 if len(gaps) else 0]
    # Noise touches most values. Two rows of a table that agree in most columns are merely alike.
    noisy = (x[group] != x[index]).double().mean(1) > 0.5
    return group[noisy | (distances[group] < _TOUCHING * far)].numpy()
