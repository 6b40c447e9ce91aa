"""One method at one setting on one example: its repeats, and their scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from icswidget.revel import metrics
from icswidget.revel.explanation import Explanation
from icswidget.revel.game import Asking, Game
from icswidget.revel.methods import Method
from icswidget.revel.metrics import Score
from icswidget.support.statistics import Array


@dataclass
class Trial:
    game: Game
    label: str
    method: Method
    budget: int
    norm: float
    leaf_k: int | None
    explanations: list[Explanation] = field(default_factory=list)
    _nulls: list[Explanation] = field(default_factory=list)
    _scores: list[tuple[dict[str, Score], dict[str, Score]]] = field(default_factory=list)
    _asked: list[int] = field(default_factory=list)
    _own_seconds: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._whole = np.ones((1, self.game.masked.count), dtype=bool)
        self._neighbours = ~np.eye(self.game.masked.count, dtype=bool)

    def repeat(self, seed: int, ran: Callable[[int], None]) -> None:
        game, count = self.game, self.game.masked.count
        asking, began, before = Asking(game, ran), perf_counter(), game.seconds
        weights, intercept = self._checked(self.method.explain(asking, count, self.budget, seed))
        self._own_seconds.append(perf_counter() - began - (game.seconds - before))
        asked = asking._distinct()
        self._asked.append(len(asked))
        warning = None
        seen = game(np.concatenate([self._whole, self._neighbours, asked]), ran)
        if len(asked) and np.ptp(seen, axis=0).max() <= 1e-6 * np.abs(seen).max():
            # Weights fitted to rounding noise would be scaled up and drawn as if they meant something.
            weights, intercept = np.zeros_like(weights), seen[0]
            warning = "The model's output is constant, whichever features are removed. Check the model and the fill."
        elif len(asked) > self.budget + 2:
            warning = (
                f"{self.label} asked for more masks than the budget of {self.budget:,}, so the comparison is unfair."
            )
        elif len(asked) and not _determine(asked):
            warning = (
                f"The masks that {self.label} drew in {self.budget:,} evaluations do not determine its {count} "
                "weights, "
                f"which may be far off. Try evaluations={max(2 * self.budget, 4 * count)}."
            )
        explanation = Explanation(weights, intercept, seed, warning)
        null = Explanation(weights[np.random.default_rng([seed, 3]).permutation(count)], intercept)
        self._scores.append((self._score(explanation, seen, asked), self._score(null, seen, asked)))
        self.explanations.append(explanation)
        self._nulls.append(null)

    def _checked(self, answer: Any) -> tuple[Array, Array]:
        shape = self.game.masked.count, self.game.box.classes
        if isinstance(answer, tuple | list) and len(answer) == 2:
            weights, intercept = (np.array(part, dtype=np.float64) for part in answer)
            if (weights.shape, intercept.shape) == (shape, shape[1:]) and np.isfinite(weights.sum() + intercept.sum()):
                return weights, intercept
        raise ValueError(f"The method {self.label!r} must return finite weights {shape} and an intercept {shape[1:]}.")

    def _prescription(self, g: Explanation) -> Array | str:
        return metrics.prescription(g.weights, g.intercept, g.importance, self._class)

    @property
    def _class(self) -> int:
        return int(self.game(self._whole).argmax())

    def _score(self, g: Explanation, seen: Array, asked: Array) -> dict[str, Score]:
        """`seen` holds the model's logits for the whole example, for each feature removed, and for `asked`."""
        f, norm, first = self.game, self.norm, 1 + len(self._neighbours)
        mask = self._prescription(g)
        scores: dict[str, Score] = {
            "local_concordance": metrics.agreement(seen[:1], g(self._whole), norm),
            "local_fidelity": metrics.agreement(seen[1:first], g(self._whole) - g.weights, norm),
            "prescriptivity": mask if isinstance(mask, str) else metrics.agreement(f(mask[None]), g(mask), norm),
            "conciseness": metrics.conciseness(g.importance, norm),
        }
        if self.leaf_k:
            c = self._class
            mask = metrics.leaf_boundary(g.weights, g.intercept, g.importance, c, self.leaf_k)
            scores |= {
                "leaf_concordance": metrics.leaf_concordance(seen[0], g(self._whole[0]), c),
                "leaf_fidelity": metrics.leaf_fidelity(seen[first:], g(asked), c),
                "leaf_prescriptivity": mask
                if isinstance(mask, str)
                else metrics.leaf_prescriptivity(f(mask[None])[0], c),
            }
        return scores

    def scores(self, null: bool) -> list[dict[str, Score]]:
        """A row for each repeat. What is measured across the repeats stands in every row."""
        importances = [g.importance for g in (self._nulls if null else self.explanations)]
        across = {"robustness": metrics.robustness(importances, self.norm)}
        if self.leaf_k:
            across["leaf_reiteration"] = metrics.leaf_reiteration(importances, self._class, self.leaf_k)
        return [{**pair[null], **across} for pair in self._scores]

    def cost(self) -> dict[str, float]:
        """For one repeat run alone: masks that another method had already paid for count in full."""
        masks = float(np.mean(self._asked))
        # The median, since the first repeat may have imported the method's package.
        return {
            "masks": masks,
            "seconds": float(np.median(self._own_seconds)) + masks * self.game.seconds / self.game.passes,
        }

    def record(self) -> dict[str, Any]:
        mask = self._prescription(self.explanations[0])
        return {
            "weights": np.array([g.weights for g in self.explanations]),
            "intercepts": np.array([g.intercept for g in self.explanations]),
            "seeds": [g.seed for g in self.explanations],
            "warnings": [g.warning for g in self.explanations],
            "prescription": mask,
            "prescribed_logits": None if isinstance(mask, str) else self.game(mask[None])[0],
        }


def _determine(masks: Array) -> bool:
    design = np.column_stack([masks, np.ones(len(masks))])
    return bool(np.linalg.matrix_rank(design.T @ design, hermitian=True) == design.shape[1])
