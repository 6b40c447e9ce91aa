"""All the work on one example: every method, setting and repeat, over one cache of masks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from icswidget.inputs.fill import Fill
from icswidget.inputs.masking import Features, Grid, Masked
from icswidget.inputs.sources import Source
from icswidget.models.boxes.base import BlackBox
from icswidget.models.outputs import Zeros
from icswidget.models.private import plain_torch
from icswidget.revel.details import ExampleDetail
from icswidget.revel.game import Game
from icswidget.revel.methods import Method
from icswidget.revel.metrics.base import Metric, Score
from icswidget.revel.trial import Trial
from icswidget.support import limits

_HEAVY, _MEDIUM = 1e9, 5e7  # multiply-adds in one pass
_UNDERFLOW = (
    "The model gives probabilities of exactly 0 beside others below 1e-6, so 0 is read as half the smallest of those. "
    "For exact weights, make it return logits or log-probabilities."
)
_CERTAIN = (
    "The model gives probabilities of exactly 0, as forests do, and 0 is read as 1e-6. The logits of those rows "
    "outweigh the rest of the background, and can change the attributions' sizes and signs. For steadier ones, explain "
    "a function that keeps away from 0, such as lambda rows: 0.99 * model.predict_proba(rows) + 0.01 / C for C classes."
)


def default_features(source: Source, box: BlackBox, fill: Fill) -> Features:
    """By the model's arithmetic, never by the clock, so that a call gives the same result everywhere."""
    divisions = 3 if box.multiply_adds >= _HEAVY else 6 if box.multiply_adds >= _MEDIUM else 8
    return source.modality.default_features(source, fill, divisions)


def finer_grid(source: Source, box: BlackBox, fill: Fill) -> Grid | None:
    """For a large model, the grid that a smaller one would get."""
    features = source.modality.default_features(source, fill, 6) if box.multiply_adds >= _HEAVY else None
    return features if isinstance(features, Grid) else None


def default_budget(count: int, box: BlackBox) -> int:
    return max(100, 8 * count) if box.multiply_adds >= _MEDIUM else max(200, math.ceil(12.5 * count))


@dataclass(frozen=True)
class Outcome:
    """The lists have an entry for each of the detail's runs."""

    example: int
    detail: ExampleDetail
    scores: list[list[dict[str, Score]]]  # and within that, for each repeat
    null_scores: list[list[dict[str, Score]]]
    costs: list[tuple[float, float]]
    warnings: list[str]


@dataclass(frozen=True)
class Study:
    box: BlackBox
    fill: Fill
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
    notes: Sequence[str] = ()  # of how the inputs and the output are read
    swept: bool = False

    def masked(self, example: Source, features: Features) -> Masked:
        if masked := example.modality.mask(example, features, self.fill):
            return masked
        advice = example.modality.splitting_advice(example, self.box.feeder)
        raise (ValueError if isinstance(features, Features) else TypeError)(
            f"features={features!r} cannot split {example.describe(0)}. Use {advice}."
        )

    def budget(self, evaluations: int | None, masked: Masked, name: str) -> int:
        count = masked.count
        if count > limits.FEATURES:
            raise ValueError(
                f"There are {count:,} features in {name}, over the limit of {limits.FEATURES:,}. Use fewer"
                + (": features=revel.Grid(n) splits a signal into n windows." if masked.kind == "table" else ".")
            )
        budget = default_budget(count, self.box) if evaluations is None else evaluations
        if budget <= count:
            raise ValueError(
                f"A budget of {budget} evaluations cannot determine the weights of the {count} features of {name}. "
                f"It must be above {count}: try evaluations={4 * count}, or fewer features."
            )
        # Once every mask has surely been drawn, more draws change next to nothing.
        budget = min(budget, max(2 ** min(count, 40), 10_000))
        if budget > limits.EVALUATIONS:
            raise ValueError(f"evaluations is {evaluations:,}, over the limit of {limits.EVALUATIONS:,}. Use fewer.")
        kept = 5 * self.repeats * len(self.methods) * len(self.evaluations) * count * self.box.classes
        needed = 8 * (5 * budget * (count + self.box.classes) + kept)
        limits.require_memory(needed, f"{budget:,} evaluations of {count} features", "Use fewer of either.")
        return budget

    def passes(self, example: Source) -> tuple[int, int]:
        """At most how many distinct masks an example needs, and how many inputs the model must run for them."""
        masks = inputs = 0
        for features in self.features:
            masked = self.masked(example, features)
            budgets = [self.budget(evaluations, masked, example.describe(0)) for evaluations in self.evaluations]
            distinct = min(sum(budgets) * self.repeats * len(self.methods) + masked.count, 2**masked.count)
            masks, inputs = masks + distinct, inputs + distinct * masked.fills
        return masks, inputs

    def seed_of(self, example: int, repeat: int) -> int:
        if example == repeat == 0:
            return self.seed  # so that a direct call of lime or shap with this seed can be compared
        return int(np.random.SeedSequence([self.seed, example, repeat]).generate_state(1)[0])

    def __call__(self, task: tuple[int, Source]) -> Outcome:
        """A worker's task."""
        with plain_torch():
            return self.run(*task, lambda _: None, None)

    def run(
        self,
        index: int,
        example: Source,
        advance: Callable[[float], None],
        partial: Callable[[Callable[[], Outcome]], None] | None,
    ) -> Outcome:
        """`advance` hears of shares of this example's work; after each repeat, `partial` can ask for the outcome."""
        reader = self.box.reader
        reader.zeros = Zeros()
        outcome = self._play(index, example, advance, partial)
        if (zeros := reader.zeros.corrected()) is None:
            averaged = reader.zeros.met and self.fill.averages_any
            return replace(outcome, warnings=[*outcome.warnings, _CERTAIN]) if averaged else outcome
        reader.zeros = zeros
        outcome = self._play(index, example, lambda _: None, None)
        return replace(outcome, warnings=[*outcome.warnings, _UNDERFLOW])

    def _play(
        self,
        index: int,
        example: Source,
        advance: Callable[[float], None],
        partial: Callable[[Callable[[], Outcome]], None] | None,
    ) -> Outcome:
        outcome = None
        share = 1 / (len(self.features) * len(self.evaluations) * len(self.methods) * self.repeats)
        for features in self.features:
            game = Game(self.box, self.masked(example, features), self.center, example.describe(0))
            trials = [
                (budget, self._trial(game, label, budget)) for budget in self.evaluations for label in self.methods
            ]
            for repeat in range(self.repeats):
                for _, trial in trials:
                    self._repeat(trial, self.seed_of(index, repeat), share, advance)
                if partial and repeat + 1 < self.repeats:
                    partial(lambda: _outcome(index, repr(features), game, trials, None))  # noqa: B023
            outcome = _outcome(index, repr(features), game, trials, outcome)
        assert outcome is not None
        return outcome

    def _trial(self, game: Game, label: str, evaluations: int | None) -> Trial:
        budget = self.budget(evaluations, game.masked, game.name)
        return Trial(game, label, self.methods[label], budget, self.norm, self.leaf_k, self.metrics)

    @staticmethod
    def _repeat(trial: Trial, seed: int, share: float, advance: Callable[[float], None]) -> None:
        left = share

        def ran(masks: float) -> None:
            nonlocal left
            step = min(left, share * masks / trial.budget)
            left -= step
            advance(step)

        trial.repeat(seed, ran)
        advance(left)


def _outcome(
    index: int, features: str, game: Game, trials: list[tuple[int | None, Trial]], earlier: Outcome | None
) -> Outcome:
    """`earlier` holds the runs of a sweep's earlier features."""
    masked, logits = game.masked, game(np.ones((1, game.masked.count), dtype=bool))[0]
    earlier = earlier or Outcome(index, ExampleDetail(logits, {}, []), [], [], [], [])
    warnings = list(masked.notes)
    if masked.count == 1:
        warnings.append(
            "There is a single feature, so nothing to rank, and conciseness is undefined. Use more features."
        )
    runs = [*earlier.detail.runs, *(trial.record(features, budget) for budget, trial in trials)]
    drawing = masked.drawing.copy()
    if masked.at_fill:
        drawing["at_fill"] = masked.at_fill
    return Outcome(
        index,
        ExampleDetail(logits, {**earlier.detail.drawings, features: drawing}, runs),
        earlier.scores + [trial.scores(null=False) for _, trial in trials],
        earlier.null_scores + [trial.scores(null=True) for _, trial in trials],
        earlier.costs + [trial.cost() for _, trial in trials],
        earlier.warnings + warnings + [g.warning for _, trial in trials for g in trial.explanations if g.warning],
    )
