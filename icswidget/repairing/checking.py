"""The work of `check`: swapping each shortcut in a model, and counting the right answers that go wrong."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypedDict

import numpy as np

from icswidget.auditing.cue_tests import is_too_harsh, obstacle_from
from icswidget.auditing.rules import AuditRules
from icswidget.cues.cue import Kind
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.effects.result import Caveat, Result
from icswidget.effects.runner import Runner
from icswidget.interventions.edits.base import Edit
from icswidget.repairing.shortcuts import Shortcut
from icswidget.repairing.trial import FEWEST_CHANGED, Swaps, Trial, Version
from icswidget.support.progress import track
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array
from icswidget.support.versions import versions

_FEWEST_OF_LARGER_SIDE = 40
_MOST_LOST_TO_MOVING = 0.4  # of the right answers. A model that can make nothing of a moved subject loses half


class Flips(NamedTuple):
    """Of the examples that a change alters."""

    right: Index = 0  # before it
    flips: Index = 0  # those of them that are wrong after it

    @property
    def share(self) -> float:
        return self.flips / max(1, self.right)

    def plus(self, right: int, flips: int) -> "Flips":
        return Flips(self.right + int(right), self.flips + flips)


class Checked(Record, frozen=True):
    name: str
    kind: Kind
    swapped: Flips = Flips()
    control: Flips = Flips()
    obstacle: Caveat | None = None  # why it could not be tested

    @property
    def flipped(self) -> float:
        return np.nan if self.obstacle else self.swapped.share - self.control.share

    def is_over(self, at_most: float) -> bool:
        return bool(round(self.flipped, 12) > at_most)


class CheckSettings(TypedDict):
    at_most: float
    model: str
    seed: Index
    versions: dict[str, str]


class CheckRecord(Result, frozen=True):
    settings: CheckSettings
    shortcuts: Sequence[Checked]
    accuracy: float  # as given

    @property
    def limit(self) -> float:
        return self.settings["at_most"]

    def passes(self, checked: Checked) -> bool:
        return not checked.obstacle and not checked.is_over(self.limit)


def check_shortcuts(
    trial: Trial, shortcuts: Mapping[str, Shortcut | Edit], at_most: float, executor: Any, progress: bool
) -> CheckRecord:
    trial.model.expect(len(trial.examples) * (1 + len(shortcuts)))
    with track("Running the model", len(trial.examples), progress) as advance:
        everyone, before = _answers(
            trial, Runner(trial.model, executor, advance), trial.as_given(range(len(trial.examples)))
        )
    about_labels = trial.label_notes(everyone, before[:, 0])
    runner = Runner(trial.model, executor)
    checked = []
    with track("Swapping the cues", len(shortcuts), progress) as advance:
        for name, shortcut in shortcuts.items():
            ways = [_checked(trial, runner, before, name, way, at_most) for way in _ways(shortcut)]
            checked.append(next((way for way in ways if way.is_over(at_most)), ways[0]))
            advance(1)
    settings = CheckSettings(at_most=at_most, model=trial.model.kind, seed=trial.survey.seed, versions=versions())
    accuracy = float(trial.are_right(before, everyone, None)[trial.labelled].mean())
    return CheckRecord(settings, [*trial.notes, *about_labels], checked, accuracy)


def _ways(shortcut: Shortcut | Edit) -> list[Shortcut | Edit]:
    """A column may have a new scale or coding since the audit, so it is also swapped between the rows at hand."""
    if isinstance(shortcut, Shortcut) and shortcut.cue.kind is Kind.COLUMN:
        return [shortcut, shortcut.replace(cue=shortcut.cue.without_samples())]
    return [shortcut]


def _checked(
    trial: Trial, runner: Runner, before: Array, name: str, shortcut: Shortcut | Edit, at_most: float
) -> Checked:
    kind = shortcut.cue.kind if isinstance(shortcut, Shortcut) else Kind.EDIT
    try:
        swaps = trial.swaps(name, shortcut, _FEWEST_OF_LARGER_SIDE)
        checked = Checked(name, kind, *_flips(trial, runner, before, swaps))
    except (UntestableError, ValueError, TypeError) as error:
        return Checked(name, kind, obstacle=obstacle_from(error))
    if checked.swapped.right < FEWEST_CHANGED:
        return checked.replace(obstacle=Obstacle.FEW_CHANGED.of(right=checked.swapped.right, fewest=FEWEST_CHANGED))
    if not checked.is_over(at_most) and _control_may_hide(checked, at_most):
        return checked.replace(obstacle=Obstacle.CONTROL_FAILS.of())
    return checked


def _answers(trial: Trial, runner: Runner, version: Version) -> tuple[Array, Array]:
    """Run the examples that a change alters, and give their positions with the answers."""
    rows = []
    answers = [np.empty((0, len(trial.truth.by_problem)), int)]
    with closing(runner.stream(version.edited.dataset, version.edited.altered)) as batches:
        for positions, (logits, classes), *_ in batches:
            rows += positions
            answers.append(trial.answers(logits.numpy(), classes))
    return np.array(version.examples, int)[rows], np.concatenate(answers)


def _flips(trial: Trial, runner: Runner, before: Array, swaps: Swaps) -> tuple[Flips, Flips]:
    """Count the swap, and its control. Where a side has both, they are counted on the examples that the swap alters."""
    is_right = trial.are_right(before, np.arange(len(before)), swaps.problem)

    def run(version: Version) -> tuple[Array, int]:
        """Give the examples that it alters, and how many right answers it turns wrong."""
        altered, after = _answers(trial, runner, version)
        return altered, int((is_right[altered] & ~trial.are_right(after, altered, swaps.problem)).sum())

    swapped = control = Flips()
    for swap, its_control in swaps.sides:
        counted = None
        if swap:
            counted, flips = run(swap)
            swapped = swapped.plus(is_right[counted].sum(), flips)
        if its_control:
            altered, flips = run(its_control if counted is None else its_control.among(counted))
            control = control.plus(is_right[altered if counted is None else counted].sum(), flips)
    return swapped, control


def _control_may_hide(checked: Checked, at_most: float) -> bool:
    """Say whether the control flips so many answers that a small share beyond it shows nothing.

    The control of a column or of surroundings gives each side its own samples. A model that reads those as they were
    meant keeps its answers, and one that reads them otherwise can flip more under the control than under the swap.
    """
    rules = AuditRules()
    lost = checked.control.share
    if checked.kind is Kind.COLUMN:
        return lost > max(at_most, rules.least_flipped_by_column)
    if checked.kind is Kind.SURROUNDINGS:
        return lost > _MOST_LOST_TO_MOVING
    return checked.swapped.share > at_most and is_too_harsh(checked.kind, lost, checked.flipped, rules)
