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


class CheckSettings(TypedDict):
    at_most: float
    model: str
    seed: Index
    versions: dict[str, str]


class CheckRecord(Result, frozen=True):
    settings: CheckSettings
    shortcuts: Sequence[Checked]

    @property
    def limit(self) -> float:
        return self.settings["at_most"]

    def passes(self, checked: Checked) -> bool:
        """What was not tested has no share, and so does not pass."""
        return bool(round(checked.flipped, 12) <= self.limit)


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
            kind = shortcut.cue.kind if isinstance(shortcut, Shortcut) else Kind.EDIT
            try:
                swaps = trial.swaps(name, shortcut, _FEWEST_OF_LARGER_SIDE)
                swapped, control = _flips(trial, runner, before, swaps)
                checked.append(_if_sound(Checked(name, kind, swapped, control), at_most))
            except (UntestableError, ValueError, TypeError) as error:
                checked.append(Checked(name, kind, obstacle=obstacle_from(error)))
            advance(1)
    settings = CheckSettings(at_most=at_most, model=trial.model.kind, seed=trial.survey.seed, versions=versions())
    return CheckRecord(settings, [*trial.notes, *about_labels], checked)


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


def _if_sound(checked: Checked, at_most: float) -> Checked:
    """A harsh control can hide what a cue does, which matters only if the cue passes thanks to it."""
    if checked.swapped.right < FEWEST_CHANGED:
        return checked.replace(obstacle=Obstacle.FEW_CHANGED.of(right=checked.swapped.right, fewest=FEWEST_CHANGED))
    needs_control = checked.flipped <= at_most < checked.swapped.share
    if needs_control and is_too_harsh(checked.kind, checked.control.share, checked.flipped, AuditRules()):
        return checked.replace(obstacle=Obstacle.CONTROL_FAILS.of())
    return checked
