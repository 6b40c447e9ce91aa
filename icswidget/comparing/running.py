"""Running a study over many examples. Whatever stops one of them, those that are finished are kept."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from icswidget.comparing.assembly import FinishedExample, assemble, finish, warnings_of
from icswidget.comparing.game import Advance, no_progress
from icswidget.comparing.result import MethodComparison
from icswidget.comparing.study import Outcome, Study
from icswidget.data.dataset import Dataset
from icswidget.effects.result import Note
from icswidget.models.module_copy import plain_torch
from icswidget.support.progress import Cancelled, track, warn
from icswidget.support.spool import Spool
from icswidget.support.wording import error_words, listed, without_folders
from icswidget.support.workers import check_executor, spread

_STEPS = 100  # of the progress bar, for each example
_FAILURES_IN_A_ROW = 10  # after so many, the fault is taken not to lie with the examples
_NOT_DETERMINISTIC = (
    "The model is not deterministic in eval mode, so the scores include its own noise. "
    "Look for dropout that ignores self.training."
)

ComparisonListener = Callable[[Callable[[], MethodComparison]], None]  # gets a function that builds the record so far


class _FailedExample(NamedTuple):
    example: int
    error: Exception


_Attempts = Generator[Outcome | _FailedExample, None, None]


@dataclass(frozen=True)
class CompletedStudy:
    """A comparison, and what it was assembled from."""

    comparison: MethodComparison
    finished: Sequence[FinishedExample]
    missing: Mapping[int, str]  # for each example that was asked for and is not finished, why


@dataclass(frozen=True)
class _ExampleTask:
    """A worker's job. It returns an example's error, so that the other examples go on."""

    study: Study

    def __call__(self, task: tuple[int, Dataset]) -> Outcome | _FailedExample:
        index, example = task
        try:
            with plain_torch():
                return self.study.run(index, example, no_progress, None)
        except Exception as error:
            return _FailedExample(index, error)


@dataclass
class _StudyRun:
    study: Study
    dataset: Dataset
    indices: Sequence[int]
    earlier: CompletedStudy | None
    listener: ComparisonListener | None
    notes: list[Note]
    finished: list[FinishedExample] = field(default_factory=list)
    failures: list[_FailedExample] = field(default_factory=list)

    @property
    def all_finished(self) -> list[FinishedExample]:
        earlier = self.earlier.finished if self.earlier else ()
        return [*earlier, *self.finished]

    def comparison(self, *unfinished: FinishedExample, first_notes: Sequence[str] = ()) -> MethodComparison:
        notes = list(dict.fromkeys([*first_notes, *self.notes, *self.dataset.notes]))
        return assemble(self.study, [*self.all_finished, *unfinished], notes)

    def _tell_listener(self, outcome_so_far: Callable[[], Outcome]) -> None:
        def comparison_so_far() -> MethodComparison:
            outcome = outcome_so_far()
            return self.comparison(finish(outcome, self.dataset.names[outcome.example], Spool()))

        if self.listener:
            self.listener(comparison_so_far)

    def here(self, advance: Advance) -> _Attempts:
        for index in self.indices:
            try:
                yield self.study.run(index, self.dataset.take([index]), advance, self._tell_listener)
            except Exception as error:
                yield _FailedExample(index, error)

    def on_workers(self, advance: Advance, executor: Any) -> _Attempts:
        def tasks() -> Iterator[tuple[int, Dataset]]:
            for index in self.indices:
                try:
                    yield index, self.dataset.take([index]).portable()
                except Exception as error:
                    self.failures.append(_FailedExample(index, error))

        with closing(spread(_ExampleTask(self.study), tasks(), executor)) as attempts:
            for attempt in attempts:
                yield attempt
                advance(1)

    def collect(self, attempts: _Attempts) -> str:
        """Keep the outcomes and the failures, and return why any examples that are left were not run."""
        spool = Spool()
        failures_in_a_row = 0
        try:
            for attempt in attempts:
                if isinstance(attempt, _FailedExample):
                    self.failures.append(attempt)
                    failures_in_a_row += 1
                    if failures_in_a_row == _FAILURES_IN_A_ROW:
                        break
                    continue
                failures_in_a_row = 0
                self.finished.append(finish(attempt, self.dataset.names[attempt.example], spool))
                if self.listener and len(self.finished) < len(self.indices):
                    self.listener(self.comparison)
        except (KeyboardInterrupt, Cancelled, Exception) as stop:
            if not self.finished:
                raise
            return _why_stopped(stop)
        if not self.finished:
            raise min(self.failures, key=lambda failure: failure.example).error
        return f"The run was stopped after {_FAILURES_IN_A_ROW} examples in a row had failed."

    def missing(self, why_stopped: str) -> dict[int, str]:
        """Give the reason for each example that was asked for and is not finished."""
        reasons = dict(self.earlier.missing) if self.earlier else {}
        reasons.update(dict.fromkeys(self.indices, why_stopped))
        for index, error in self.failures:
            reasons[index] = _without_path(_as_sentence(error), self.dataset, index)
        done = {finished.example for finished in self.finished}
        return {index: reasons[index] for index in sorted(reasons) if index not in done}


def run_study(
    study: Study,
    dataset: Dataset,
    indices: Sequence[int],
    *,
    executor: Any,
    progress: bool,
    earlier: CompletedStudy | None = None,
    listener: ComparisonListener | None = None,
) -> CompletedStudy:
    """Explain these examples, and join them with the `earlier` ones. If none of these finishes, the cause is raised.

    `listener` is called after each repeat but the last, or with an executor after each example.
    """
    check_executor(executor)
    run = _StudyRun(study, dataset, indices, earlier, listener, list(study.notes))
    if not study.model.deterministic:
        run.notes.append(warn(_NOT_DETERMINISTIC))
    with plain_torch(), track("Explaining", _STEPS * len(indices), progress) as advance_steps:
        inputs = _inputs_per_example(study, dataset, indices) * len(indices)
        study.model.expect(study.model.choose_precision(inputs, executor))
        advance = _in_shares(advance_steps)
        attempts = run.here(advance) if executor is None else run.on_workers(advance, executor)
        with closing(attempts):
            why_stopped = run.collect(attempts)
    missing = run.missing(why_stopped)
    on_missing = _warnings_on_missing(missing, len(run.all_finished))
    for warning in [*on_missing, *warnings_of(study, run.finished)]:
        warn(warning)
    return CompletedStudy(run.comparison(first_notes=on_missing), run.all_finished, missing)


def _inputs_per_example(study: Study, dataset: Dataset, indices: Sequence[int]) -> int:
    """Count the first example's inputs. Where examples differ in length, check each against the budget beforehand."""
    inputs: list[int] = []
    errors: list[Exception] = []
    for index in indices:
        example = dataset.take([index])
        try:
            if not dataset.modality.functions_take_raw:
                study.model.preprocessor.sample(example, 0)
        except Exception as error:  # it is reported in its turn
            errors.append(error)
            continue
        inputs.append(study.workload(example).inputs)
        if not dataset.modality.varies_in_length:
            break
    if not inputs:
        raise errors[0]
    return inputs[0]


def _in_shares(advance_steps: Callable[[int], None]) -> Advance:
    """Turn a bar that counts steps into one that hears of shares of an example."""
    done = 0.0
    shown = 0

    def advance(share: float) -> None:
        nonlocal done, shown
        done += _STEPS * share
        advance_steps(round(done) - shown)
        shown = round(done)

    return advance


def _as_sentence(error: BaseException) -> str:
    return f"{error_words(error).strip().rstrip('.')}."


def _why_stopped(stop: BaseException) -> str:
    if isinstance(stop, KeyboardInterrupt):
        return "The run was interrupted."
    if isinstance(stop, Cancelled):
        return "The run was cancelled."
    return f"The run was stopped by an error. {_as_sentence(stop)}"


def _without_path(reason: str, dataset: Dataset, index: int) -> str:
    """Take the user's folders out of a reason, since notes go into pages and files."""
    if file := dataset.file(index):
        reason = reason.replace(str(file), dataset.names[index])
    return without_folders(reason)


def _warnings_on_missing(missing: Mapping[int, str], finished: int) -> list[str]:
    if not missing:
        return []
    by_reason: dict[str, list[int]] = {}
    for index, reason in missing.items():
        by_reason.setdefault(reason, []).append(index)
    warnings = []
    for reason, indices in by_reason.items():
        subject = f"Example {indices[0]} is" if len(indices) == 1 else f"Examples {_as_ranges(indices)} are"
        warnings.append(f"{subject} missing. {reason}")
    asked = finished + len(missing)
    warnings[0] = f"This result holds the {finished:,} of {asked:,} examples that were finished. {warnings[0]}"
    return warnings


def _as_ranges(indices: Sequence[int]) -> str:
    words: list[str] = []
    for _, pairs in groupby(enumerate(indices), key=lambda pair: pair[1] - pair[0]):
        stretch = [index for _, index in pairs]
        if len(stretch) > 2:
            words.append(f"{stretch[0]} to {stretch[-1]}")
        else:
            words += map(str, stretch)
    return listed(words)
