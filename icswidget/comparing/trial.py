"""One method at one setting on one example: its repeats, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from icswidget.comparing.explanations import ClassPair, Explanation, MethodRun, ModelAnswer, between, narrowed
from icswidget.comparing.game import Advance, Game, RecordedGame
from icswidget.comparing.methods import Method
from icswidget.comparing.metrics.base import Metric, MetricInput, MissingReason, Score
from icswidget.comparing.metrics.revel import fewest_removals, prescription
from icswidget.support.statistics import Array

_MANY_WEIGHTS = 2**20  # so many are rounded to float32, which halves a saved file
_CONSTANT = 1e-6  # logits that vary by less than this share of the largest vary by rounding alone
_FREE_MASKS = 2  # the full mask and the empty one, which SHAP asks for beside its budget
_SHUFFLE_STREAM = 3  # keeps the null's random draws apart from the method's, which come from the same seed

Scores = dict[str, Score]  # by the metric's key


class ScoredRun(NamedTuple):
    """The scores of one `MethodRun`, with a row for each repeat, and the cost of one repeat run alone."""

    scores: list[Scores]
    null_scores: list[Scores]
    masks: float
    own_seconds: float  # the method's
    mask_seconds: float  # the model's, for one mask


class _Repeat(NamedTuple):
    explanation: Explanation
    null: Explanation  # with the weights shuffled among the features
    scores: Scores
    null_scores: Scores
    masks: int  # the distinct ones that the method asked for
    seconds: float  # the method's own, without the model's


@dataclass
class MethodTrial:
    game: Game
    label: str
    method: Method
    evaluations: int | None  # as the user asked
    budget: int
    norm: float
    leaf_k: int | None
    metrics: Sequence[Metric]
    pair: ClassPair | None  # if the scores and the prescription are for two classes alone
    swept: bool
    _repeats: list[_Repeat] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._count = self.game.masked.count
        self._whole = np.ones((1, self._count), dtype=bool)
        self._neighbours = ~np.eye(self._count, dtype=bool)

    def repeat(self, seed: int, advance: Advance) -> None:
        """Explain the example once more, and score that explanation and its null."""
        recorded = RecordedGame(self.game, advance)
        began = perf_counter()
        model_seconds = self.game.seconds
        weights, intercept = self._checked(self.method.explain(recorded, self._count, self.budget, seed))
        seconds = perf_counter() - began - (self.game.seconds - model_seconds)

        asked = recorded.distinct_masks()
        logits = self.game(np.concatenate([self._whole, self._neighbours, asked]), advance)
        if len(asked) and np.ptp(logits, axis=0).max() <= _CONSTANT * np.abs(logits).max():
            # Weights fitted to rounding noise would be scaled up and drawn as if they meant something.
            warning = "The model's output is constant, whichever features are removed. Check the model and the fill."
            explanation = Explanation(np.zeros_like(weights), logits[0], seed, warning)
        else:
            explanation = Explanation(weights, intercept, seed, self._warning_on(asked))

        shuffle = np.random.default_rng([seed, _SHUFFLE_STREAM]).permutation(self._count)
        null = Explanation(explanation.weights[shuffle], explanation.intercept)
        scores = self._measure([explanation], asked, across_repeats=False)
        null_scores = self._measure([null], asked, across_repeats=False)
        self._repeats.append(_Repeat(explanation, null, scores, null_scores, len(asked), seconds))

    def _checked(self, answer: Any) -> tuple[Array, Array]:
        shape = (self._count, self.game.model.classes)
        if isinstance(answer, tuple | list) and len(answer) == 2:
            weights, intercept = (np.array(part, dtype=np.float64) for part in answer)
            fits = weights.shape == shape and intercept.shape == shape[1:]
            if fits and np.isfinite(weights.sum() + intercept.sum()):
                return weights, intercept
        raise ValueError(f"The method {self.label!r} must return finite weights {shape} and an intercept {shape[1:]}.")

    def _warning_on(self, asked: Array) -> str | None:
        if len(asked) > self.budget + _FREE_MASKS:
            return f"{self.label} asked for more masks than the budget of {self.budget:,}, so the comparison is unfair."
        if len(asked) and not _determine_weights(asked):
            remedy = "" if self.swept else f" Try evaluations={max(2 * self.budget, 4 * self._count)}."
            return (
                f"The masks that {self.label} drew in {self.budget:,} evaluations do not determine its {self._count} "
                f"weights, which may be far off.{remedy}"
            )
        return None

    def _judged_logits(self, masks: Array) -> Array:
        return between(self.game(masks), self.pair)

    def _measure(self, explanations: Sequence[Explanation], asked: Array, across_repeats: bool) -> Scores:
        explanations = [narrowed(explanation, self.pair) for explanation in explanations]
        judged = MetricInput(self._judged_logits, explanations, asked, self.norm, self.leaf_k or 0)
        metrics = [metric for metric in self.metrics if metric.across_repeats == across_repeats]
        return {metric.key: metric.function(judged) for metric in metrics}

    @property
    def explanations(self) -> list[Explanation]:
        return [repeat.explanation for repeat in self._repeats]

    def scored(self) -> ScoredRun:
        """Gather the repeats' scores and their cost. Masks that another method had paid for count in full."""
        repeats = self._repeats
        scores = self._rows(self.explanations, [repeat.scores for repeat in repeats])
        null_scores = self._rows([repeat.null for repeat in repeats], [repeat.null_scores for repeat in repeats])
        masks = float(np.mean([repeat.masks for repeat in repeats]))
        # The median, since the first repeat may have imported the method's package.
        method_seconds = float(np.median([repeat.seconds for repeat in repeats]))
        return ScoredRun(scores, null_scores, masks, method_seconds, self.game.seconds / self.game.passes)

    def _rows(self, explanations: Sequence[Explanation], scores: Sequence[Scores]) -> list[Scores]:
        """Add to each repeat's scores those that are measured across the repeats, all in the order of the metrics."""
        shared = self._measure(explanations, self._whole[:0], across_repeats=True)
        rows = [row | shared for row in scores]
        return [{metric.key: row[metric.key] for metric in self.metrics} for row in rows]

    def record(self, features: str) -> MethodRun:
        explanations = self.explanations
        weights = np.array([explanation.weights for explanation in explanations])
        if weights.size >= _MANY_WEIGHTS:
            weights = weights.astype(np.float32).astype(np.float64)
        return MethodRun(
            method=self.label,
            features=features,
            evaluations=self.evaluations or self.budget,
            weights=weights,
            intercepts=np.array([explanation.intercept for explanation in explanations]),
            seeds=[explanation.seed for explanation in explanations],
            warnings=[explanation.warning for explanation in explanations],
            prescription=self._prescription(narrowed(explanations[0], self.pair)),
        )

    def _prescription(self, explanation: Explanation) -> ModelAnswer | str:
        model_class = int(self._judged_logits(self._whole).argmax())
        mask = prescription(explanation.weights, explanation.intercept, explanation.importance, model_class)
        if not isinstance(mask, str):
            return self.game.answer(mask)
        if mask is MissingReason.OTHER_ORDER:
            fewest = fewest_removals(explanation.weights, explanation.intercept, model_class)
            if fewest is not None:
                return self.game.answer(fewest)
        return mask


def _determine_weights(masks: Array) -> bool:
    design = np.column_stack([masks, np.ones(len(masks))])
    return bool(np.linalg.matrix_rank(design.T @ design, hermitian=True) == design.shape[1])
