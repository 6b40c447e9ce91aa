"""All the work on one example: every method, setting and repeat, over one cache of masks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from icswidget.comparing.budgets import checked_budget
from icswidget.comparing.explanations import ClassPair, ExampleDetail
from icswidget.comparing.floors import Floor, FlooredZeros
from icswidget.comparing.game import Advance, Game, no_progress, require_faithful
from icswidget.comparing.methods import Method
from icswidget.comparing.metrics.base import Metric
from icswidget.comparing.rough_game import RoughGame
from icswidget.comparing.run_warnings import warnings_of_runs
from icswidget.comparing.trial import MethodTrial, ScoredRun
from icswidget.comparing.versus import Versus
from icswidget.data.dataset import Dataset
from icswidget.effects.result import Note
from icswidget.interventions import splitting
from icswidget.interventions.features import FeatureScheme, Masked
from icswidget.interventions.fill import Fill
from icswidget.models.backends.low_precision import ImpreciseError
from icswidget.models.model import Model

_FAR_FROM_ALL = 4  # times the budget; with fewer possible masks, a method may well be exact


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
    versus: Versus | None = None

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
        classes = self._classes(index, example, game)
        play = partial(self._play, index, repr(features), classes)
        lowered = self.model.lowered
        if lowered is None or 2**game.masked.count < _FAR_FROM_ALL * budget:
            return play(game, advance, listener)
        try:
            rough = RoughGame(game, lowered, example, classes or ())
            outcome = play(rough, advance, listener)
        except ImpreciseError:
            self.model.count_repeated(budget, budget)
            return play(game, no_progress, listener)
        self.model.count_repeated(budget, 0)
        return outcome

    def _classes(self, index: int, example: Dataset, game: Game) -> ClassPair | None:
        """Find the example's target and its versus."""
        if self.versus is None:
            return None
        predicted = self.model.predictions_of(example)
        if predicted is not None:
            return self.versus.of(index, int(predicted[0]))
        untouched = game.answer(np.ones(game.masked.count, dtype=bool))
        return self.versus.of(index, int(untouched.probabilities.argmax()))

    def _play(
        self,
        index: int,
        features: str,
        classes: ClassPair | None,
        game: Game,
        advance: Advance,
        listener: OutcomeListener | None,
    ) -> Outcome:
        share = 1 / (len(self.features) * len(self.evaluations) * len(self.methods) * self.repeats)
        trials = self._trials(game, classes)
        outcome_so_far = partial(_outcome, index, features, classes, game, trials)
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

    def _trials(self, game: Game, classes: ClassPair | None) -> list[MethodTrial]:
        pair = classes if classes and classes[0] != classes[1] else None
        trials = []
        for evaluations in self.evaluations:
            budget = self._budget(evaluations, game.masked, game.name)
            for label, method in self.methods.items():
                trials.append(
                    MethodTrial(
                        game, label, method, evaluations, budget, self.norm, self.leaf_k, self.metrics, pair, self.swept
                    )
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


def _outcome(
    index: int, features: str, classes: ClassPair | None, game: Game, trials: Sequence[MethodTrial]
) -> Outcome:
    masked = game.masked
    untouched = game.answer(np.ones(masked.count, dtype=bool))
    runs = [trial.record(features) for trial in trials]
    warnings = [*masked.notes, *warnings_of_runs(runs)]
    drawing = masked.drawing.copy()
    if masked.at_fill:
        drawing["at_fill"] = masked.at_fill
    detail = ExampleDetail(untouched.logits, untouched.probabilities, {features: drawing}, runs, masked.withheld)
    if classes:
        detail = detail.replace(target=classes[0], versus=classes[1])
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
