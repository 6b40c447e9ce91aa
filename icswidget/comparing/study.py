"""All the work on one example: every method, setting and repeat, over one cache of masks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from icswidget.comparing.budgets import default_budget
from icswidget.comparing.details import ExampleDetail
from icswidget.comparing.floors import Floor, FlooredZeros
from icswidget.comparing.game import Game
from icswidget.comparing.methods import Method
from icswidget.comparing.metrics.base import Metric, Score
from icswidget.comparing.trial import Trial
from icswidget.data.dataset import Dataset
from icswidget.data.fill import Fill
from icswidget.data.masking import Features, Masked
from icswidget.interventions import splitting
from icswidget.models.model import Model
from icswidget.support import limits


@dataclass(frozen=True)
class Outcome:
    """The lists have an entry for each of the detail's runs."""

    example: int
    detail: ExampleDetail
    scores: list[list[dict[str, Score]]]  # and within that, for each repeat
    null_scores: list[list[dict[str, Score]]]
    costs: list[tuple[float, float]]
    warnings: list[str]
    floor: Floor | None = None  # if the model gave a probability of 0
    predicted: int | None = None  # the model's own class, which with a tuned threshold need not be the likeliest


@dataclass(frozen=True)
class Study:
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
    notes: Sequence[str] = ()  # of how the inputs and the output are read
    swept: bool = False

    def masked(self, example: Dataset, features: Features) -> Masked:
        if masked := splitting.split(example, features, self.fill):
            return masked
        advice = splitting.splitting_advice(example, self.model.preprocessor)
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
        budget = default_budget(count, self.model) if evaluations is None else evaluations
        if budget <= count:
            raise ValueError(
                f"A budget of {budget} evaluations cannot determine the weights of the {count} features of {name}. "
                f"It must be above {count}: try evaluations={4 * count}, or fewer features."
            )
        # Once every mask has surely been drawn, more draws change next to nothing.
        budget = min(budget, max(2 ** min(count, 40), 10_000))
        if budget > limits.EVALUATIONS:
            raise ValueError(f"evaluations is {evaluations:,}, over the limit of {limits.EVALUATIONS:,}. Use fewer.")
        kept = 5 * self.repeats * len(self.methods) * len(self.evaluations) * count * self.model.classes
        needed = 8 * (5 * budget * (count + self.model.classes) + kept)
        limits.require_memory(needed, f"{budget:,} evaluations of {count} features", "Use fewer of either.")
        return budget

    def passes(self, example: Dataset) -> tuple[int, int]:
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

    def run(
        self,
        index: int,
        example: Dataset,
        advance: Callable[[float], None],
        partial: Callable[[Callable[[], Outcome]], None] | None,
    ) -> Outcome:
        """`advance` hears of shares of this example's work; after each repeat, `partial` can ask for the outcome."""
        outcome = self._play(index, example, self.floor, advance, partial)
        zeros = self.model.adapter.zeros
        assert isinstance(zeros, FlooredZeros)
        if floor := zeros.better_floor():
            outcome = self._play(index, example, floor, lambda _: None, None)
        return replace(outcome, floor=floor or self.floor) if zeros.met else outcome

    def game(self, example: Dataset, features: Features) -> Game:
        return Game(self.model, example, self.masked(example, features), self.center)

    def read_zeros_as(self, floor: Floor) -> None:
        self.model.adapter.zeros = FlooredZeros(floor=floor)

    def _play(
        self,
        index: int,
        example: Dataset,
        floor: Floor,
        advance: Callable[[float], None],
        partial: Callable[[Callable[[], Outcome]], None] | None,
    ) -> Outcome:
        self.read_zeros_as(floor)
        outcome = None
        share = 1 / (len(self.features) * len(self.evaluations) * len(self.methods) * self.repeats)
        for features in self.features:
            game = self.game(example, features)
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
        predicted = self.model.predictions_of(example)
        return outcome if predicted is None else replace(outcome, predicted=int(predicted[0]))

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
    masked = game.masked
    _, logits, probabilities = game.answer(np.ones(masked.count, dtype=bool))
    earlier = earlier or Outcome(index, ExampleDetail(logits, probabilities, {}, []), [], [], [], [])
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
        ExampleDetail(logits, probabilities, {**earlier.detail.drawings, features: drawing}, runs, masked.withheld),
        earlier.scores + [trial.scores(null=False) for _, trial in trials],
        earlier.null_scores + [trial.scores(null=True) for _, trial in trials],
        earlier.costs + [trial.cost() for _, trial in trials],
        earlier.warnings + warnings + [g.warning for _, trial in trials for g in trial.explanations if g.warning],
    )
