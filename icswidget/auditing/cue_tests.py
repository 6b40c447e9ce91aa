"""One class's cues: each finder's, swapped in every model, as rows of that class's result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from icswidget.auditing.concept_tester import ConceptTester, Tested
from icswidget.auditing.flags import are_steered
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ConceptTest
from icswidget.auditing.screening import allowance
from icswidget.cues.cue import Kind
from icswidget.cues.finders import CUE_FINDERS, AnyCue
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.survey import Contrast
from icswidget.cues.swapping import swap_cue
from icswidget.data.dataset import ChangedError
from icswidget.effects.effect import Effect, EffectRow, Evidence, MissingReason, Outputs
from icswidget.effects.measure import Experiment
from icswidget.effects.result import Caveat
from icswidget.support.progress import track
from icswidget.support.statistics import Array
from icswidget.support.wording import without_folders

Obstacles = dict[Kind, Caveat]


class ClassCues(NamedTuple):
    """The cues of one class in one model."""

    tests: list[Tested]
    obstacles: Obstacles

    @property
    def passes(self) -> int:
        swaps = filter(None, (tested.test.swap for tested in self.tests))
        return sum(len(answers.after) for swap in swaps for answers in (swap.swapped, swap.control) if answers)


@contextmanager
def noting_obstacle(obstacles: Obstacles, kind: Kind) -> Iterator[None]:
    """A kind of cue that cannot be tested costs the audit nothing else."""
    try:
        yield
    except UntestableError as error:
        obstacles[kind] = error.caveat
    except ChangedError:
        raise
    except ValueError as error:
        obstacles[kind] = Obstacle.CUE_FAILED.of(cause=without_folders(str(error)))


def class_cues(plan: Plan, target: int, testers: Sequence[ConceptTester]) -> list[ClassCues]:
    """Every model gets the same cues in the same order."""
    obstacles: Obstacles = {}
    cues: list[AnyCue] = []
    models = [audited.model for audited in plan.models]
    with track("Looking for cues", len(CUE_FINDERS), plan.progress and plan.has_pictures) as advance:
        for kind, finders in CUE_FINDERS.items():
            with noting_obstacle(obstacles, kind):
                if not plan.has_pictures:
                    raise UntestableError(Obstacle.NOT_PICTURES)
                for find in finders:
                    cues += find(plan.survey, plan.survey.contrast(target), models)
            advance(1)
    given = {*plan.found, *plan.models[0].concepts}
    cues = [cue.replace(name=f"{cue.name} (as found)") if cue.name in given else cue for cue in cues]

    by_model = [ClassCues([], dict(obstacles)) for _ in testers]
    with track("Swapping the cues", len(cues), plan.progress and bool(cues)) as advance:
        for place, cue in enumerate(cues):
            same_kind = sum(other.kind is cue.kind for other in cues[: place + 1])
            column = cue.kind.value if same_kind == 1 else f"{cue.kind} {same_kind}"
            for tester, (tests, own_obstacles) in zip(testers, by_model, strict=True):
                tested = _untested(tester, cue, column)
                with noting_obstacle(own_obstacles, cue.kind):
                    tested = _tested(tester, cue, column, plan.survey.contrast(target))
                tests.append(tested)
            advance(1)
    return by_model


def _untested(tester: ConceptTester, cue: AnyCue, column: str) -> Tested:
    effect = Effect.missing(Evidence.NONE, len(tester.positions), MissingReason.NOT_SWAPPED.of())
    return Tested(EffectRow(cue.name, effect), None, ConceptTest(column, False, effect.has, effect.has))


def _tested(tester: ConceptTester, cue: AnyCue, column: str, contrast: Contrast) -> Tested:
    plan = tester.plan
    audited = tester.audited_model
    exchange = cue.exchange(plan.survey, audited.model, contrast.held_out)
    rows = {position: row for row, position in enumerate(tester.positions)}

    def experiment_on(positions: list[int]) -> Experiment:
        examples = plan.examples.part(positions)
        experiment = replace(tester.experiment.running(executor=plan.options.executor), coarse=True)
        if positions[0] in rows:
            return experiment.on(examples, experiment.before.at([rows[position] for position in positions]))
        return experiment.on(examples, experiment.outputs_of(audited.predict(examples)))

    is_cheap = allowance(plan, len(rows)) >= 2 * plan.rules.passes_each * len(rows)
    full = plan.thorough or is_cheap or len(plan.models) > 1 or cue.kind is Kind.MARK  # marks are few
    needs_control = None if full else partial(are_steered, rules=plan.rules)
    swap, taken = swap_cue(cue, exchange, experiment_on, plan.labels, needs_control)
    if swap.swapped.right < plan.rules.fewest_right:
        raise UntestableError(Obstacle.FEW_RIGHT)
    most_lost = max(plan.rules.most_lost_to_control, swap.flipped)
    if swap.lost_to_control > (plan.rules.most_lost_to_moving if cue.kind is Kind.SURROUNDINGS else most_lost):
        raise UntestableError(Obstacle.CONTROL_FAILS)
    effect = Effect.missing(Evidence.MEASURED, len(rows), MissingReason.ONLY_ADDED.of())
    if taken:
        effect = _over_the_class(taken, [rows[position] for position in exchange.own.examples], len(rows))
    if not swap.full:  # to stop at a first look that happens to be significant would flatter it
        effect = effect.replace(p=1.0)
    has = cue.presence(plan.survey, audited.model, tester.positions)
    test = ConceptTest(column, swap.full, has, np.full(len(rows), np.nan), swap=swap)
    return Tested(EffectRow(cue.name, effect), None, test)


def _over_the_class(effect: Effect, rows: list[int], count: int) -> Effect:
    """Put an effect on some of the class's examples in the places that they have among all."""

    def spread(values: Array, missing: float) -> Array:
        whole = np.full(count, missing, values.dtype)
        whole[rows] = values
        return whole

    assert effect.after is not None
    value, log_odds, predicted = effect.after
    after = Outputs(spread(value, np.nan), spread(log_odds, np.nan), spread(predicted, -1))
    return effect.replace(local=spread(effect.local, np.nan), has=spread(effect.has, np.nan), after=after)
