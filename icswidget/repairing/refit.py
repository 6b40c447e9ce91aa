"""The fit that a repair makes: a linear correction of the logits, from pairs that should get the same answer.

For the penalty on the weights, the features are scaled to a spread of 1 apart from the cues' directions, and of at most
1 along each of those. Fine-tuning can put nearly all of the spread in a cue's direction, and the faint rest must still
count.

The loss was chosen on other flaws than those of the validity tables. Projecting the mean shift out of the weights did
as well on photographs. But it left small text models at little better than guessing, since their cue and their subject
share a direction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array

# The terms of the loss, each against the cross-entropy of one input.
_STAYING = 0.3  # the squared change of the weights, for features that are scaled as `_Scaling` says
_STAYING_BIAS = 0.01
_MEAN_SHIFT = 3.0  # for each pair: the squared shift of the logits, averaged over the pairs of its sort
_OWN_SHIFT = 0.3  # and the same for that pair alone
_LEAST_SPREAD = 1e-3  # of the features' whole spread; less than that is taken for rounding
_STEPS = 100
_REMEMBERED_STEPS = 10
_MOST_CLASSES = 30  # whose weights change


class Readings(NamedTuple):
    """What a model makes of some inputs."""

    logits: Array
    features: Array  # what enters its last layer

    def at(self, rows: Array) -> "Readings":
        return Readings(self.logits[rows], self.features[rows])


class Pairs(NamedTuple):
    """Some examples after one change, which should not have changed their answers."""

    rows: Array  # of those examples
    changed: Readings

    def at(self, rows: Array) -> "Pairs":
        return Pairs(self.rows[rows], self.changed.at(rows))


class Correction(NamedTuple):
    weights: Array  # (classes, features)
    bias: Array

    def logits(self, readings: Readings) -> Array:
        return readings.logits + readings.features @ self.weights.T + self.bias


class _Scaling(NamedTuple):
    """It gives the features a spread of 1 apart from the cues' directions, and at most 1 along each of those.

    Fine-tuning can put nearly all of the spread in a cue's direction. What is left of the subject is then faint.
    """

    directions: torch.Tensor  # (features, cues)
    shrinking: torch.Tensor  # of each
    spread: torch.Tensor

    @classmethod
    def of(cls, features: torch.Tensor, shifts: torch.Tensor) -> "_Scaling":
        directions = torch.linalg.qr(shifts.T).Q
        along = features @ directions
        rest = torch.addmm(features, along, directions.T, alpha=-1)
        whole, spread = (values.var(0).sum().sqrt() for values in (features, rest))
        spread = torch.maximum(spread, _LEAST_SPREAD * whole).clamp(min=1e-12)
        return cls(directions, 1 - (spread / along.std(0)).clamp(max=1), spread)

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        shrunk = torch.addmm(rows, rows @ self.directions * self.shrinking, self.directions.T, alpha=-1)
        return shrunk.div_(self.spread)


def fit_correction(given: Readings, labels: Array, pairs: Sequence[Pairs], has_bias: bool) -> Correction:
    """Fit both halves of each pair to their class and to each other, and stay near the layer as it is.

    An example whose label is -1 is left out. The classes that have no example keep their weights.
    """
    known = np.flatnonzero(labels >= 0)
    pairs = [kept for pair in pairs if len((kept := pair.at(labels[pair.rows] >= 0)).rows)]
    weights = np.zeros((given.logits.shape[1], given.features.shape[1]))
    bias = np.zeros(len(weights))
    if not pairs:
        return Correction(weights, bias)

    # The inputs are the examples as given, and then the other half of each pair.
    examples = np.concatenate([known, *(pair.rows for pair in pairs)])
    firsts = torch.from_numpy(np.searchsorted(known, examples[len(known) :]))
    logits, features = (
        torch.from_numpy(np.concatenate(parts, dtype=np.float32))
        for parts in zip(given.at(known), *(pair.changed for pair in pairs), strict=True)
    )
    sizes = [len(pair.rows) for pair in pairs]
    middle = features.mean(0) * has_bias
    features -= middle
    means = zip(features[len(known) :].split(sizes), firsts.split(sizes), strict=True)
    scaling = _Scaling.of(features, torch.stack([changed.mean(0) - features[rows].mean(0) for changed, rows in means]))
    features = scaling(features)

    present, targets = map(torch.from_numpy, np.unique(labels[examples], return_inverse=True))
    free, shifts = _responding(logits[len(known) :] - logits[firsts], present)
    logits = logits[:, present]
    shares = torch.from_numpy(2 / np.bincount(examples)[examples]).float()  # so that no class gains by having pairs
    change = torch.zeros(len(free), features.shape[1], requires_grad=True)
    offset = torch.zeros(len(free), requires_grad=has_bias)
    optimiser = torch.optim.LBFGS(
        [change, offset], max_iter=_STEPS, history_size=_REMEMBERED_STEPS, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        checkpoint()
        optimiser.zero_grad()
        added = features @ change.T + offset
        left = shifts + added[len(known) :] - added[firsts]
        total = cross_entropy(logits.index_add(1, free, added), targets, reduction="none") @ shares
        total += _MEAN_SHIFT * sum(len(sort) * sort.mean(0).square().sum() for sort in left.split(sizes))
        total += _OWN_SHIFT * left.square().sum()
        total += _STAYING * change.square().sum() + _STAYING_BIAS * offset.square().sum()
        total.backward()
        return total.detach()

    optimiser.step(loss)
    classes = present[free].numpy()
    weights[classes] = scaling(change.detach()).numpy()
    bias[classes] = offset.detach().numpy() - weights[classes] @ middle.numpy()
    return Correction(weights, bias)


def _responding(shifts: torch.Tensor, present: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Choose those of the present classes whose logits shift most, and give their shifts against all the rest."""
    sizes = (shifts - shifts.mean(1, keepdim=True)).square().sum(0)
    free = sizes[present].argsort(descending=True)[:_MOST_CLASSES]
    is_fixed = torch.ones(len(sizes), dtype=torch.bool).index_fill(0, present[free], False)
    rest = shifts[:, is_fixed] if is_fixed.any() else shifts
    return free, shifts[:, present[free]] - rest.mean(1, keepdim=True)
