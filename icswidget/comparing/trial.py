"""One method at one setting on one example: its repeats, and their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from icswidget.comparing.details import Answer, MethodRun
from icswidget.comparing.explanation import Explanation
from icswidget.comparing.game import Game, RecordedGame
from icswidget.comparing.methods import Method
from icswidget.comparing.metrics.base import Evidence, Metric, Score
from icswidget.comparing.metrics.revel import OTHER_ORDER, fewest_removals, prescription
from icswidget.support.statistics import Array

_MANY_WEIGHTS = 2**20  # so many are rounded to float32, which halves a saved file


@dataclass
class Trial:
    game: Game
    label: str
    method: Method
    budget: int
    norm: float
    leaf_k: int | None
    metrics: Sequence[Metric]
    explanations: list[Explanation] = field(default_factory=list)
    _nulls: list[Explanation] = field(default_factory=list)
    _scores: list[tuple[dict[str, Score], dict[str, Score]]] = field(default_factory=list)
    _asked: list[int] = field(default_factory=list)
    _own_seconds: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._whole = np.ones((1, self.game.masked.count), dtype=bool)
        self._neighbours = ~np.eye(self.game.masked.count, dtype=bool)

    def repeat(self, seed: int, ran: Callable[[float], None]) -> None:
        game, count = self.game, self.game.masked.count
        recorded, began, before = RecordedGame(game, ran), perf_counter(), game.seconds
        weights, intercept = self._checked(self.method.explain(recorded, count, self.budget, seed))
        self._own_seconds.append(perf_counter() - began - (game.seconds - before))
        asked = recorded.distinct_masks()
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
        self._scores.append((self._measure([explanation], asked), self._measure([null], asked)))
        self.explanations.append(explanation)
        self._nulls.append(null)

    def _checked(self, answer: Any) -> tuple[Array, Array]:
        shape = self.game.masked.count, self.game.model.classes
        if isinstance(answer, tuple | list) and len(answer) == 2:
            weights, intercept = (np.array(part, dtype=np.float64) for part in answer)
            if (weights.shape, intercept.shape) == (shape, shape[1:]) and np.isfinite(weights.sum() + intercept.sum()):
                return weights, intercept
        raise ValueError(f"The method {self.label!r} must return finite weights {shape} and an intercept {shape[1:]}.")

    def _measure(self, explanations: Sequence[Explanation], asked: Array | None) -> dict[str, Score]:
        """The metrics of one repeat, which `asked` for these masks; or with None, those across the repeats."""
        masks = self._whole[:0] if asked is None else asked
        evidence = Evidence(self.game, explanations, masks, self.norm, self.leaf_k or 0)
        return {
            metric.key: metric.function(evidence) for metric in self.metrics if metric.across_repeats == (asked is None)
        }

    def scores(self, null: bool) -> list[dict[str, Score]]:
        """A row for each repeat. What is measured across the repeats stands in every row."""
        across = self._measure(self._nulls if null else self.explanations, None)
        return [{metric.key: (pair[null] | across)[metric.key] for metric in self.metrics} for pair in self._scores]

    def cost(self) -> tuple[float, float]:
        """The masks and seconds of one repeat run alone: masks that another method had paid for count in full."""
        masks = float(np.mean(self._asked))
        # The median, since the first repeat may have imported the method's package.
        return masks, float(np.median(self._own_seconds)) + masks * self.game.seconds / self.game.passes

    def record(self, features: str, evaluations: int | None) -> MethodRun:
        repeats = self.explanations
        weights = np.array([g.weights for g in repeats])
        return MethodRun(
            self.label,
            features,
            evaluations or self.budget,
            weights if weights.size < _MANY_WEIGHTS else weights.astype(np.float32).astype(np.float64),
            np.array([g.intercept for g in repeats]),
            [g.seed for g in repeats],
            [g.warning for g in repeats],
            self._prescription(repeats[0]),
        )

    def _prescription(self, explanation: Explanation) -> Answer | str:
        weights, intercept, top = explanation.weights, explanation.intercept, int(self.game(self._whole).argmax())
        mask = prescription(weights, intercept, explanation.importance, top)
        if isinstance(mask, str):
            fewest = fewest_removals(weights, intercept, top) if mask == OTHER_ORDER else None
            if fewest is None:
                return mask
            mask = fewest
        return self.game.answer(mask)


def _determine(masks: Array) -> bool:
    design = np.column_stack([masks, np.ones(len(masks))])
    return bool(np.linalg.matrix_rank(design.T @ design, hermitian=True) == design.shape[1])
