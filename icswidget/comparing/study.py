"""All the work on one example: every method, setting and repeat, over one cache of masks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from icswidget.comparing.budgets import checked_budget
from icswidget.comparing.explanations import ExampleDetail, Explanation, MethodRun, ModelAnswer
from icswidget.comparing.floors import Floor, FlooredZeros
from icswidget.comparing.game import Advance, Game, RecordedGame, no_progress, require_faithful
from icswidget.comparing.methods import Method
from icswidget.comparing.metrics.base import Metric, MetricInput, MissingReason, Score
from icswidget.comparing.metrics.revel import fewest_removals, prescription
from icswidget.comparing.rough_game import RoughGame
from icswidget.data.dataset import Dataset
from icswidget.effects.result import Note
from icswidget.interventions import splitting
from icswidget.interventions.features import FeatureScheme, Masked
from icswidget.interventions.fill import Fill
from icswidget.models.backends.low_precision import ImpreciseError
from icswidget.models.model import Model
from icswidget.support.statistics import Array

_MANY_WEIGHTS = 2**20  # so many are rounded to float32, which halves a saved file
_CONSTANT = 1e-6  # logits that vary by less than this share of the largest vary by rounding alone
_FREE_MASKS = 2  # the full mask and the empty one, which SHAP asks for beside its budget
_FAR_FROM_ALL = 4  # times the budget; with fewer possible masks, a method may well be exact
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
            return (
                f"The masks that {self.label} drew in {self.budget:,} evaluations do not determine its {self._count} "
                f"weights, which may be far off. Try evaluations={max(2 * self.budget, 4 * self._count)}."
            )
        return None

    def _measure(self, explanations: Sequence[Explanation], asked: Array, across_repeats: bool) -> Scores:
        judged = MetricInput(self.game, explanations, asked, self.norm, self.leaf_k or 0)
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
            prescription=self._prescription(explanations[0]),
        )

    def _prescription(self, explanation: Explanation) -> ModelAnswer | str:
        model_class = int(self.game(self._whole).argmax())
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


_SINGLE_FEATURE = "There is a single feature, so nothing to rank, and conciseness is undefined. Use more features."


@dataclass(frozen=True)
class Outcome:
    """What the work on one example gave."""

    example: int
    detail: ExampleDetail
    scored: list[ScoredRun]  # one for each of the detail's runs
    warnings: list[str]
    floor: Floor | None = None  # if the model gave a probability of 0
    predicted: int | None = None  # the model's own class, which with a tuned threshold need not be the likeliest


OutcomeListener = Callable[[Callable[[], Outcome]], None]  # gets a function that builds the outcome so far


class Workload(NamedTuple):
    """The most that one example can need."""

    masks: int  # distinct ones
    inputs: int  # that the model must run for them
    drawn: int  # the masks that the methods ask for, however many are alike


@dataclass(frozen=True)
class Study:
    """The model, the methods and the settings of a comparison."""

    model: Model
    fill: Fill
    floor: Floor  # to start each example with
    methods: Mapping[str, Method]
    features: Sequence[FeatureScheme]
    evaluations: Sequence[int | None]
    repeats: int
    norm: float
    center: bool
    leaf_k: int | None
    seed: int
    metrics: Sequence[Metric]
    count: int  # of the examples
    notes: Sequence[Note] = ()  # on how the inputs and the output are read
    swept: bool = False

    def masked(self, example: Dataset, features: FeatureScheme) -> Masked:
        if masked := splitting.split(example, features, self.fill):
            return masked
        advice = splitting.splitting_advice(example, self.model.preprocessor)
        error_type = ValueError if isinstance(features, FeatureScheme) else TypeError
        raise error_type(f"features={features!r} cannot split {example.describe(0)}. Use {advice}.")

    def game(self, example: Dataset, features: FeatureScheme) -> Game:
        masked = self.masked(example, features)
        require_faithful(self.model, example, masked)
        return Game(self.model, example, masked, self.center)

    def read_zeros_as(self, floor: Floor) -> FlooredZeros:
        zeros = FlooredZeros(floor=floor)
        self.model.adapter.zeros = zeros
        return zeros

    def workload(self, example: Dataset) -> Workload:
        masks = 0
        inputs = 0
        all_drawn = 0
        for features in self.features:
            masked = self.masked(example, features)
            budgets = [self._budget(evaluations, masked, example.describe(0)) for evaluations in self.evaluations]
            drawn = sum(budgets) * self.repeats * len(self.methods)
            distinct = min(drawn + masked.count, 2**masked.count)
            masks += distinct
            inputs += distinct * masked.fills
            all_drawn += drawn
        return Workload(masks, inputs, all_drawn)

    def run(self, index: int, example: Dataset, advance: Advance, listener: OutcomeListener | None) -> Outcome:
        """Explain one example. `advance` hears of shares of its work, and `listener` of each repeat but the last."""
        zeros = self.read_zeros_as(self.floor)
        outcome = self._explain(index, example, advance, listener)
        better_floor = zeros.better_floor()
        if better_floor:
            self.read_zeros_as(better_floor)
            outcome = self._explain(index, example, no_progress, None)
        if zeros.met:
            outcome = replace(outcome, floor=better_floor or self.floor)
        return outcome

    def _explain(self, index: int, example: Dataset, advance: Advance, listener: OutcomeListener | None) -> Outcome:
        outcome = _joined([self._explain_split(index, example, split, advance, listener) for split in self.features])
        predicted = self.model.predictions_of(example)
        return outcome if predicted is None else replace(outcome, predicted=int(predicted[0]))

    def _explain_split(
        self, index: int, example: Dataset, features: FeatureScheme, advance: Advance, listener: OutcomeListener | None
    ) -> Outcome:
        """Try low precision where the job allows it, and start again in float32 if that proves too coarse."""
        game = self.game(example, features)
        budget = max(self._budget(evaluations, game.masked, game.name) for evaluations in self.evaluations)
        lowered = self.model.lowered
        if lowered is None or 2**game.masked.count < _FAR_FROM_ALL * budget:
            return self._play(index, repr(features), game, advance, listener)
        try:
            rough = RoughGame(game, lowered, example)
            outcome = self._play(index, repr(features), rough, advance, listener)
        except ImpreciseError:
            self.model.count_repeated(budget, budget)
            return self._play(index, repr(features), game, no_progress, listener)
        self.model.count_repeated(budget, 0)
        return outcome

    def _play(
        self, index: int, features: str, game: Game, advance: Advance, listener: OutcomeListener | None
    ) -> Outcome:
        share = 1 / (len(self.features) * len(self.evaluations) * len(self.methods) * self.repeats)
        trials = self._trials(game)
        outcome_so_far = partial(_outcome, index, features, game, trials)
        for repeat in range(self.repeats):
            for trial in trials:
                _repeat(trial, self._seed(index, repeat), share, advance)
                if isinstance(game, RoughGame):
                    game.require_small_beside(trial.explanations, trial.budget)
            if listener and repeat + 1 < self.repeats:
                listener(outcome_so_far)
        return outcome_so_far()

    def _budget(self, evaluations: int | None, masked: Masked, name: str) -> int:
        explanations = self.repeats * len(self.methods) * len(self.evaluations)
        return checked_budget(evaluations, masked, name, self.model, explanations)

    def _trials(self, game: Game) -> list[MethodTrial]:
        trials = []
        for evaluations in self.evaluations:
            budget = self._budget(evaluations, game.masked, game.name)
            for label, method in self.methods.items():
                trials.append(
                    MethodTrial(game, label, method, evaluations, budget, self.norm, self.leaf_k, self.metrics)
                )
        return trials

    def _seed(self, example: int, repeat: int) -> int:
        if example == repeat == 0:
            return self.seed  # so that a direct call of lime or shap with this seed can be compared
        return int(np.random.SeedSequence([self.seed, example, repeat]).generate_state(1)[0])


def _repeat(trial: MethodTrial, seed: int, share: float, advance: Advance) -> None:
    """Run one repeat, which advances by `share` in all, however many masks it needs."""
    left = share

    def count_masks(masks: float) -> None:
        nonlocal left
        step = min(left, share * masks / trial.budget)
        left -= step
        advance(step)

    trial.repeat(seed, count_masks)
    advance(left)


def _outcome(index: int, features: str, game: Game, trials: Sequence[MethodTrial]) -> Outcome:
    masked = game.masked
    untouched = game.answer(np.ones(masked.count, dtype=bool))
    runs = [trial.record(features) for trial in trials]
    warnings = list(masked.notes)
    if masked.count == 1:
        warnings.append(_SINGLE_FEATURE)
    for run in runs:
        warnings += [warning for warning in run.warnings if warning]
    drawing = masked.drawing.copy()
    if masked.at_fill:
        drawing["at_fill"] = masked.at_fill
    detail = ExampleDetail(untouched.logits, untouched.probabilities, {features: drawing}, runs, masked.withheld)
    if isinstance(game, RoughGame):
        rounding = max(game.weight_error(trial.budget) for trial in trials)
        detail = detail.replace(precision=game.model.low_precision, rounding=rounding)
    return Outcome(index, detail, [trial.scored() for trial in trials], warnings)


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    """Join the outcomes of one example for each of a sweep's features."""
    drawings = {}
    runs = []
    scored = []
    warnings = []
    for outcome in outcomes:
        drawings.update(dict(outcome.detail.drawings))
        runs += list(outcome.detail.runs)
        scored += outcome.scored
        warnings += outcome.warnings
    roughest = max((outcome.detail for outcome in outcomes), key=lambda detail: detail.rounding)
    last = outcomes[-1]
    detail = last.detail.replace(drawings=drawings, runs=runs, precision=roughest.precision, rounding=roughest.rounding)
    return Outcome(last.example, detail, scored, warnings)
