"""One class's cues: each finder's, swapped in every model, as rows of that class's result."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from icswidget.auditing.concept_tester import ConceptTester, Tested
from icswidget.auditing.flags import are_steered
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ConceptTest, Unswapped
from icswidget.auditing.rules import AuditRules
from icswidget.cues.answers import Answers, Swap
from icswidget.cues.cue import Kind
from icswidget.cues.finders import CUE_FINDERS, PICTURE_KINDS, AnyCue
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.swapping import Swapped, swap_cue
from icswidget.data.dataset import ChangedError
from icswidget.discovery.masks import is_numbered
from icswidget.effects.effect import Effect, EffectRow, Evidence, MissingReason
from icswidget.effects.experiment import Experiment
from icswidget.effects.measure import among_all
from icswidget.effects.result import Caveat
from icswidget.support.progress import track
from icswidget.support.sequential import falls_short
from icswidget.support.wording import without_folders

Obstacles = dict[Kind, Caveat]


class ClassCues(NamedTuple):
    """The cues of one class in one model."""

    tests: list[Tested]
    obstacles: Obstacles


def obstacle_from(error: Exception) -> Caveat:
    """Say why a test could not be made. Data that has changed is no fault of one test."""
    if isinstance(error, ChangedError):
        raise error
    if isinstance(error, UntestableError):
        return error.caveat
    return Obstacle.CUE_FAILED.of(cause=without_folders(str(error)))


def class_cues(plan: Plan, target: int, testers: Sequence[ConceptTester]) -> list[ClassCues]:
    """Every model gets the same cues in the same order. One that cannot be tested costs the audit nothing else."""
    cues, obstacles = _found(plan, target)
    by_model = [ClassCues([], obstacles) for _ in testers]
    with track("Swapping the cues", len(cues), plan.progress and bool(cues)) as advance:
        for place, cue in enumerate(cues):
            column = _overview_column(cue, cues[:place])
            for tester, of_model in zip(testers, by_model, strict=True):
                try:
                    of_model.tests.append(_tested(tester, cue, column))
                except (UntestableError, ValueError) as error:
                    of_model.tests.append(_untested(tester, cue, column, obstacle_from(error)))
            advance(1)
    return by_model


def _found(plan: Plan, target: int) -> tuple[list[AnyCue], Obstacles]:
    """Find the cues that go with a class. Those of a label's absence count as the label's too."""
    survey = plan.survey_for(target)
    absence = plan.truth.absence(target)
    models = [audited.swapped_in for audited in plan.models]
    obstacles: Obstacles = {}
    cues: dict[str, AnyCue] = {}
    with track("Looking for cues", len(plan.kinds), plan.progress and bool(plan.kinds)) as advance:
        for kind in plan.kinds:
            try:
                for find, side in product(CUE_FINDERS[kind], [target] if absence is None else [target, absence]):
                    for cue in find(survey, survey.contrast(side), models):
                        cues.setdefault(f"{kind} {cue.name}", cue)
            except (UntestableError, ValueError) as error:
                obstacles[kind] = obstacle_from(error)
            advance(1)
    taken = {*plan.found, *plan.models[0].concepts, *plan.edits}
    named = []
    for cue in cues.values():
        is_taken = cue.name in taken or is_numbered(cue.name)
        named.append(cue.replace(name=f"{cue.name} (the {cue.kind})") if is_taken else cue)
        taken.add(named[-1].name)
    return named, obstacles


def _overview_column(cue: AnyCue, earlier: Sequence[AnyCue]) -> str:
    """A table's column, or a format, is the same in every class. Of other cues, each class has its own first one."""
    if cue.kind in (Kind.COLUMN, Kind.FORMAT):
        return cue.name
    count = sum(other.kind is cue.kind for other in earlier)
    return f"{cue.kind} {count + 1}" if count else cue.kind.value


def _untested(tester: ConceptTester, cue: AnyCue, column: str, obstacle: Caveat) -> Tested:
    effect = Effect.missing(Evidence.NONE, len(tester.positions), MissingReason.NOT_SWAPPED.of())
    test = ConceptTest(column, False, effect.has, effect.has, unswapped=Unswapped(cue.kind, obstacle))
    return Tested(EffectRow(cue.name, effect), None, test)


def _swapped(tester: ConceptTester, cue: AnyCue) -> Swapped:
    plan = tester.plan
    audited = tester.audited_model
    target = tester.experiment.target
    survey = plan.survey_for(target)
    full = plan.is_cheap(target) or len(plan.models) > 1

    def experiment_on(positions: list[int]) -> Experiment:
        experiment = replace(plan.experiment(audited, target, positions), coarse=True)
        # Hashing a row for the cache would take longer than running it.
        cache = None if cue.kind is Kind.COLUMN and full else audited.model.cache
        return experiment.running(model=audited.swapped_in, executor=plan.options.executor, cache=cache)

    def is_hopeless(answers: Answers, right: int) -> bool:
        """A picture's cue matters only if it could be flagged. Others are listed if they flip fewer, in any way."""
        rules = plan.rules
        marks, level = answers.follows, rules.least_flipped
        if cue.kind not in PICTURE_KINDS:
            marks, level = answers.flips, rules.least_flipped / 2
        seen = marks[answers.before == answers.labels]
        return len(seen) >= rules.fewest_right and falls_short(seen, right, level, rules.cue_risk)

    def needs_control(answers: Answers) -> bool:
        if cue.kind in PICTURE_KINDS:
            return full or cue.kind is Kind.MARK or are_steered(answers, plan.rules)
        return plan.thorough or answers.share(answers.flips) >= plan.rules.least_listed

    sides = cue.sides(survey, survey.contrast(cue.target))
    exchange = cue.exchange(survey, audited.model, sides)
    swap, falls = swap_cue(cue, exchange, experiment_on, survey.labels, None if full else is_hopeless, needs_control)
    if swap.control and are_steered(swap.swapped, plan.rules):  # it may be flagged
        swap = swap.replace(cue=cue.with_samples(survey, audited.model, sides))
    return Swapped(swap, falls)


def is_too_harsh(kind: Kind, lost_to_control: float, flipped: float, rules: AuditRules) -> bool:
    """A column's control draws real values, so it never is. It flips many where columns act together."""
    limits = {Kind.SURROUNDINGS: rules.most_lost_to_moving, Kind.COLUMN: 1.0}
    return lost_to_control > limits.get(kind, max(rules.most_lost_to_control, flipped))


def _require_sound(swap: Swap, rules: AuditRules) -> None:
    if swap.swapped.right < rules.fewest_right:
        raise UntestableError(Obstacle.FEW_RIGHT)
    if is_too_harsh(swap.cue.kind, swap.lost_to_control, swap.flipped, rules):
        raise UntestableError(Obstacle.CONTROL_FAILS)


def _tested(tester: ConceptTester, cue: AnyCue, column: str) -> Tested:
    plan = tester.plan
    target = tester.experiment.target
    swap, falls = _swapped(tester, cue)
    _require_sound(swap, plan.rules)
    rows = {position: row for row, position in enumerate(tester.positions)}
    effect = Effect.missing(Evidence.MEASURED, len(rows), MissingReason.ONLY_ADDED.of())
    for examples, fall in falls:
        if examples[0] in rows:
            effect = among_all(fall, [rows[position] for position in examples], len(rows))
    if not swap.full:
        effect = effect.replace(p=1.0)
    has = np.full(len(rows), np.nan)
    is_ordinary = cue.is_subject or cue.is_plain_column
    if plan.count or not is_ordinary:  # beside concepts of the user's own, such groups would only be in the way
        has = cue.presence(plan.survey_for(target), tester.audited_model.model, tester.positions)
    test = ConceptTest(column, swap.full, has, np.full(len(rows), np.nan), swap=swap)
    return Tested(_row(cue, effect, target), None, test)


def _row(cue: AnyCue, effect: Effect, target: int) -> EffectRow:
    """Say what was done to the class's own examples, where that is no removal."""
    if cue.kind is Kind.COLUMN:
        return EffectRow(cue.name, effect, f"{cue.name} drawn from other classes", removes=False)
    if cue.target != target:
        return EffectRow(cue.name, effect, f"{cue.name} added", removes=False)
    return EffectRow(cue.name, effect)
