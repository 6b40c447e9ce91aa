"""Finding near-copies among a concept's items, such as the frames of one video.

A probe that has seen one of them knows them all, so they must be held out together. They are looked for among the
model's inputs and not its activations, where the items of a true concept can be very close.
"""

from collections.abc import Sequence

import numpy as np
import torch

from icswidget.inputs.samples import chunks

_NEAR, _TOUCHING = 0.1, 0.002  # of the distance between items that are far apart
_GAP = 4  # the nearest other item is this many times further away than any copy
_FEWEST_VALUES = 4  # with fewer, different items are often this close by chance
_MATERIAL = 0.1  # a smaller share of near-copies is left alone


def families(identities: Sequence[str], sketches: Sequence[torch.Tensor | None]) -> list[str]:
    """For each item, the identity of the first item of which it is a copy or a near-copy, or else its own."""
    distinct = dict(zip(identities, sketches, strict=True))
    rows = [sketch for sketch in distinct.values() if sketch is not None]
    if len(rows) < max(3, len(distinct)) or len({row.shape for row in rows}) > 1:
        return list(identities)
    x = torch.stack(rows).double()
    spread = x.std(0)
    leaders = _leaders(((x - x.mean(0)) / spread)[:, spread > 0])
    if len(set(leaders)) > (1 - _MATERIAL) * len(leaders):
        return list(identities)
    names = list(distinct)
    family = {name: names[leader] for name, leader in zip(names, leaders, strict=True)}
    return [family[identity] for identity in identities]


def _leaders(x: torch.Tensor) -> list[int]:
    leaders = np.arange(len(x))
    if x.shape[1] < _FEWEST_VALUES:
        return leaders.tolist()
    far = float(torch.pdist(x[:: 1 + len(x) // 300]).quantile(0.9))
    for part in chunks(len(x), max(1, 2**22 // len(x))):
        distances = torch.cdist(x[part.start : part.stop], x)
        for row in ((distances < _NEAR * far).sum(1) > 1).nonzero()[:, 0].tolist():
            if leaders[index := part[row]] == index:
                copies = _copies(x, index, distances[row], far)
                leaders[copies[copies > index]] = index
    return leaders.tolist()


def _copies(x: torch.Tensor, index: int, distances: torch.Tensor, far: float) -> np.ndarray:
    """The largest group around this item that is near it, and well apart from all the others."""
    nearest, order = distances.topk(min(len(x), int((distances < _NEAR * far).sum()) + 1), largest=False)
    gaps = (nearest[1:] > _GAP * nearest[:-1]).nonzero()[:, 0]
    group = order[: int(gaps[-1]) + 1 if len(gaps) else 0]
    # Noise touches most values. Two rows of a table that agree in most columns are merely alike.
    noisy = (x[group] != x[index]).double().mean(1) > 0.5
    return group[noisy | (distances[group] < _TOUCHING * far)].numpy()
