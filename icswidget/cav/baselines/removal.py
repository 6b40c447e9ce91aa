"""The concept baselines, where ICS is h(a) - h(a') and needs no integral."""

import math
from dataclasses import dataclass

from icswidget.cav.baselines.base import Baseline, ConceptRemoval
from icswidget.cav.engine import Engine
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


def _removing(name: str, label: str, removal: ConceptRemoval) -> Baseline:
    def obstacle(engine: Engine) -> str | None:
        if removal.fixed is not None:
            return None
        if all(directions.probes for directions in engine.bank.scored(engine.layers[-1], progress=False).values()):
            return None
        return "measures from a probe's plane, and some concept has no probes. Use ConceptForgetting(strength)"

    return Baseline(name, label, lambda *_: removal, obstacle, has_map=False)


def forgetting(strength: float | None) -> Baseline:
    amount = "" if strength is None else f"({strength:g})"
    return _removing(f"concept_forgetting{amount}", f"concept forgotten {amount}".strip(), ConceptRemoval(2, strength))


OCCLUDING = _removing("concept_occluding", "concept occluded", ConceptRemoval(1))
FORGETTING = forgetting(None)
