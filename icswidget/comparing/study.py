"""All the work on one example: every method, setting and repeat, over one cache of masks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from icswidget.comparing.budgets import checked_budget
from icswidget.comparing.explanations import ExampleDetail
from icswidget.comparing.floors import Floor, FlooredZeros
from icswidget.comparing.game import Advance, Game, no_progress
from icswidget.comparing.methods import Method
from icswidget.comparing.metrics.base import Metric
from icswidget.comparing.trial import MethodTrial, ScoredRun
from icswidget.data.dataset import Dataset
from icswidget.effects.result import Note
from icswidget.interventions import splitting
from icswidget.interventions.fill import Fill
from icswidget.interventions.masking import Features, Masked
from icswidget.models.model import Model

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


@dataclass(frozen=True)
class Study:
    """The model, the methods and the settings of a comparison."""

    model: Model
    fill: Fill
    floor: Floor  # to start each example with
    methods: Mapping[str, Method]
    features: Sequence[Features]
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

    def masked(self, example: Dataset, features: Features) -> Masked:
        if masked := splitting.split(example, features, self.fill):
            return masked
        advice = splitting.splitting_advice(example, self.model.preprocessor)
        error_type = ValueError if isinstance(features, Features) else TypeError
        raise error_type(f"features={features!r} cannot split {example.describe(0)}. Use {advice}.")

    def game(self, example: Dataset, features: Features) -> Game:
        return Game(self.model, example, self.masked(example, features), self.center)

    def read_zeros_as(self, floor: Floor) -> FlooredZeros:
        zeros = FlooredZeros(floor=floor)
        self.model.adapter.zeros = zeros
        return zeros

    def workload(self, example: Dataset) -> Workload:
        masks = 0
        inputs = 0
        for features in self.features:
            masked = self.masked(example, features)
            budgets = [self._budget(evaluations, masked, example.describe(0)) for evaluations in self.evaluations]
            drawn = sum(budgets) * self.repeats * len(self.methods)
            distinct = min(drawn + masked.count, 2**masked.count)
            masks += distinct
            inputs += distinct * masked.fills
        return Workload(masks, inputs)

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
        share = 1 / (len(self.features) * len(self.evaluations) * len(self.methods) * self.repeats)
        outcomes = []
        for features in self.features:
            game = self.game(example, features)
            trials = self._trials(game)
            outcome_so_far = partial(_outcome, index, repr(features), game, trials)
            for repeat in range(self.repeats):
                for trial in trials:
                    _repeat(trial, self._seed(index, repeat), share, advance)
                if listener and repeat + 1 < self.repeats:
                    listener(outcome_so_far)
            outcomes.append(outcome_so_far())
        outcome = _joined(outcomes)
        predicted = self.model.predictions_of(example)
        return outcome if predicted is None else replace(outcome, predicted=int(predicted[0]))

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
    last = outcomes[-1]
    return Outcome(last.example, last.detail.replace(drawings=drawings, runs=runs), scored, warnings)
