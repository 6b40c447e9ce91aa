"""The concept baselines, where ICS is h(a) - h(a') and needs no integral."""

from collections.abc import Callable, Sequence

import torch

from icswidget.concepts.probes import Cavs
from icswidget.concepts.space import Space
from icswidget.models.affine import AffineHead
from icswidget.models.head import Head
from icswidget.models.recording import Record


def logit_directions(affine: AffineHead, space: Space, cavs: Cavs) -> torch.Tensor:
    """(K, C): how a linear head's logits move along each CAV."""
    rows = space.features(affine.matrix.reshape(-1, *affine.shape))
    return cavs.project(rows).T * space.gain(affine.shape)


def removed_linear(
    head: Head, logits: torch.Tensor, directions: torch.Tensor, amounts: torch.Tensor, target: int
) -> torch.Tensor:
    """(m, K): the output once each of m examples has moved back by `amounts` (m, K) along each CAV."""
    value = head.network.reader.value
    return torch.stack(
        [value(row - amount[:, None] * directions, target) for row, amount in zip(logits, amounts, strict=True)]
    )


def removed(
    head: Head,
    space: Space,
    cavs: Cavs,
    a: torch.Tensor,
    records: Sequence[Record],
    amounts: torch.Tensor,
    target: int,
    advance: Callable[[int], None],
) -> torch.Tensor:
    """The same for any head: a pass of it for each example and CAV, in batches over the CAVs."""

    def work(part: slice) -> torch.Tensor:
        vectors = space.spread(cavs.vectors(part).to(a), a.shape[1:])
        owners, values = torch.zeros(len(vectors), dtype=torch.long), []
        for row, record in enumerate(records):
            moved = a[row] - amounts[row, part].to(a).reshape(-1, *[1] * (a.ndim - 1)) * vectors
            values.append(head.network.reader.value(head(moved, [record], owners), target))
            advance(len(vectors))
        return torch.stack(values)

    return torch.cat(list(head.network.batches.run(amounts.shape[1], lambda: head.rows(records[0]), work)), 1)
