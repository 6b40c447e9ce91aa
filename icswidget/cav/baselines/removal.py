"""The concept baselines, where ICS is h(a) - h(a') and needs no integral."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from icswidget.cav.baselines.base import Baseline, Removal
from icswidget.cav.directions import Directions, Draws, each
from icswidget.cav.engine import Engine
from icswidget.cav.space import Space
from icswidget.models.head import AffineHead, Head
from icswidget.models.recording import LayerRecord
from icswidget.support.checks import between


@dataclass(frozen=True)
class ConceptForgetting:
    """A baseline that is the example itself with less of the concept. Pass it as `baseline`.

    The example's activation is moved back along the concept activation vector (CAV), which is the concept's direction
    in the layer. The Integrated Conceptual Sensitivity (ICS) is then the fall in the output. This baseline gives no map
    and no coverage.

    Args:
        strength: How far to move, as a distance above 0 in the layer's own units. A large one makes every direction
            matter. By default the activation is mirrored in the plane that separates the concept's items from their
            negatives, as with `baseline="concept_forgetting"`.

    Example:
        >>> explainer = ics.ConceptExplainer(model, "concepts/", negatives="random/", preprocess=processor)
        >>> explainer.explain("photos/zebra", baseline=ics.ConceptForgetting(0.5))
    """

    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None:
            between("strength", self.strength, 0, math.inf)


def _removing(name: str, label: str, removal: Removal) -> Baseline:
    def obstacle(engine: Engine) -> str | None:
        if removal.fixed is not None or all(d.probes for d in engine.bank.scored(engine.layers[-1], False).values()):
            return None
        return "measures from a probe's plane, and some concept has no probes. Use ConceptForgetting(strength)"

    return Baseline(name, label, lambda *_: removal, obstacle, has_map=False)


def forgetting(strength: float | None) -> Baseline:
    amount = "" if strength is None else f"({strength:g})"
    return _removing(f"concept_forgetting{amount}", f"concept forgotten {amount}".strip(), Removal(2, strength))


OCCLUDING, FORGETTING = _removing("concept_occluding", "concept occluded", Removal(1)), forgetting(None)


def logit_moves(affine: AffineHead, space: Space, directions: Directions) -> Draws[torch.Tensor]:
    """(K, C): how a linear head's logits move along each CAV."""
    rows = space.features(affine.matrix.reshape(-1, *affine.shape))
    return each(lambda along: along.T * space.gain(affine.shape), directions.project(rows))


def removed_linear(
    head: Head, logits: torch.Tensor, moves: torch.Tensor, amounts: torch.Tensor, target: int
) -> torch.Tensor:
    """(m, K): the output once each of m examples has moved back by `amounts` (m, K) along each CAV."""
    value = head.network.adapter.value
    return torch.stack(
        [value(row - amount[:, None] * moves, target) for row, amount in zip(logits, amounts, strict=True)]
    )


def removed(
    head: Head,
    space: Space,
    directions: Directions,
    weights: torch.Tensor,
    a: torch.Tensor,
    records: Sequence[LayerRecord],
    amounts: torch.Tensor,
    target: int,
    advance: Callable[[int], None],
) -> torch.Tensor:
    """The same for any head: a pass of it for each example and CAV, in batches over these `weights`."""

    def work(part: slice) -> torch.Tensor:
        vectors = space.spread(directions.vectors(weights[part]).to(a), a.shape[1:])
        owners, values = torch.zeros(len(vectors), dtype=torch.long, device="cpu"), []
        for row, record in enumerate(records):
            moved = a[row] - amounts[row, part].to(a).reshape(-1, *[1] * (a.ndim - 1)) * vectors
            values.append(head.network.adapter.value(head(moved, [record], owners), target))
            advance(len(vectors))
        return torch.stack(values)

    return torch.cat(list(head.network.batches.run(amounts.shape[1], lambda: head.rows(records[0]), work)), 1)
