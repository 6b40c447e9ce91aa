"""Running a study over many examples. Whatever stops one of them, those that are finished are kept."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from icswidget.comparing.assembly import Finished, assemble, finish, warnings_of
from icswidget.comparing.result import RevelResult
from icswidget.comparing.study import Outcome, Study
from icswidget.data.dataset import Dataset
from icswidget.models.private import plain_torch
from icswidget.support.progress import Cancelled, track, warn
from icswidget.support.spool import Spool
from icswidget.support.wording import listed, without_folders
from icswidget.support.workers import check_executor, spread

_STEPS = 100  # of the progress bar, for each example
_FAILURES_IN_A_ROW = 10  # after so many, the fault is taken not to lie with the examples
_NOT_DETERMINISTIC = (
    "The model is not deterministic in eval mode, so the scores include its own noise. "
    "Look for dropout that ignores self.training."
)


class Failure(NamedTuple):
    example: int
    error: Exception


@dataclass(frozen=True)
class Completed:
    """A result, and what it was assembled from."""

    result: RevelResult
    finished: Sequence[Finished]
    missing: Mapping[int, str]  # for each example that was asked for and is not finished, why


@dataclass(frozen=True)
class _Task:
    """A worker's job. It returns an example's error, so that the other examples go on."""

    study: Study

    def __call__(self, task: tuple[int, Dataset]) -> Outcome | Failure:
        try:
            with plain_torch():
                return self.study.run(*task, lambda _: None, None)
        except Exception as error:
            return Failure(task[0], error)


@dataclass
class _Run:
    study: Study
    dataset: Dataset
    indices: Sequence[int]
    known: Completed | None
    partial: Callable[[Callable[[], RevelResult]], None] | None
    notes: list[str]
    finished: list[Finished] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def result(self, *unfinished: Finished, notes: Sequence[str] = ()) -> RevelResult:
        return assemble(
            self.study,
            [*self.all_finished, *unfinished],
            list(dict.fromkeys([*notes, *self.notes, *self.dataset.notes])),
        )

    @property
    def all_finished(self) -> list[Finished]:
        return [*(self.known.finished if self.known else ()), *self.finished]

    def _report(self, so_far: Callable[[], Outcome]) -> None:
        def result() -> RevelResult:
            outcome = so_far()
            return self.result(finish(outcome, self.dataset.names[outcome.example], Spool()))

        if self.partial:
            self.partial(result)

    def here(self, step: Callable[[float], None]) -> Generator[Outcome | Failure, None, None]:
        for index in self.indices:
            try:
                yield self.study.run(index, self.dataset.take([index]), step, self._report)
            except Exception as error:
                yield Failure(index, error)

    def on_workers(self, step: Callable[[float], None], executor: Any) -> Generator[Outcome | Failure, None, None]:
        def tasks() -> Iterator[tuple[int, Dataset]]:
            for index in self.indices:
                try:
                    yield index, self.dataset.take([index]).portable()
                except Exception as error:
                    self.failures.append(Failure(index, error))

        with closing(spread(_Task(self.study), tasks(), executor)) as answers:
            for answer in answers:
                yield answer
                step(1)

    def collect(self, answers: Iterator[Outcome | Failure]) -> str:
        """Returns why any examples that are left were not run."""
        spool, in_a_row = Spool(), 0
        try:
            for answer in answers:
                if isinstance(answer, Failure):
                    self.failures.append(answer)
                    in_a_row += 1
                    if in_a_row == _FAILURES_IN_A_ROW:
                        break
                    continue
                in_a_row = 0
                self.finished.append(finish(answer, self.dataset.names[answer.example], spool))
                if self.partial and len(self.finished) < len(self.indices):
                    self.partial(self.result)
        except (KeyboardInterrupt, Cancelled, Exception) as stop:
            if not self.finished:
                raise
            return _why_stopped(stop)
        if not self.finished:
            raise min(self.failures, key=lambda failure: failure.example).error
        return f"The run was stopped after {_FAILURES_IN_A_ROW} examples in a row had failed."

    def missing(self, stopped: str) -> dict[int, str]:
        reasons = dict(self.known.missing if self.known else {})
        reasons.update(dict.fromkeys(self.indices, stopped))
        for index, error in self.failures:
            reasons[index] = _without_path(_in_words(error), self.dataset, index)
        done = {example.example for example in self.finished}
        return {index: reasons[index] for index in sorted(reasons) if index not in done}


def run(
    study: Study,
    dataset: Dataset,
    indices: Sequence[int],
    *,
    executor: Any,
    progress: bool,
    known: Completed | None = None,
    partial: Callable[[Callable[[], RevelResult]], None] | None = None,
) -> Completed:
    """The result of these examples and of those already `known`. If none of these is finished, the cause is raised.

    After each repeat but the last, `partial` gets a function that builds the result so far. With an
    executor, that is after each example.
    """
    check_executor(executor)
    work = _Run(study, dataset, indices, known, partial, list(study.notes))
    if not study.model.deterministic:
        work.notes.append(warn(_NOT_DETERMINISTIC))
    with plain_torch(), track("Explaining", _STEPS * len(indices), progress) as advance:
        study.model.expect(_inputs_of_one(study, dataset, indices) * len(indices))
        step = _in_shares(advance)
        answers = work.here(step) if executor is None else work.on_workers(step, executor)
        with closing(answers):
            stopped = work.collect(answers)
    missing = work.missing(stopped)
    notes = _notes_on_missing(missing, len(work.all_finished))
    for warning in [*notes, *warnings_of(study, work.finished)]:
        warn(warning)
    return Completed(work.result(notes=notes), work.all_finished, missing)


def _inputs_of_one(study: Study, dataset: Dataset, indices: Sequence[int]) -> int:
    """Where examples differ in length, each is checked against the budget before any work is done."""
    inputs, errors = list[int](), list[Exception]()
    for index in indices:
        example = dataset.take([index])
        try:
            if not dataset.modality.functions_take_raw:
                study.model.preprocessor.sample(example, 0)
        except Exception as error:  # it is reported in its turn
            errors.append(error)
            continue
        inputs.append(study.passes(example)[1])
        if not dataset.modality.varies_in_length:
            break
    if not inputs:
        raise errors[0]
    return inputs[0]


def _in_shares(advance: Callable[[int], None]) -> Callable[[float], None]:
    """From a bar that counts steps to one that hears of shares of an example."""
    done, shown = 0.0, 0

    def step(share: float) -> None:
        nonlocal done, shown
        done += _STEPS * share
        advance(round(done) - shown)
        shown = round(done)

    return step


def _in_words(error: BaseException) -> str:
    text = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    return f"{text.strip().rstrip('.')}."


def _why_stopped(stop: BaseException) -> str:
    if isinstance(stop, KeyboardInterrupt):
        return "The run was interrupted."
    if isinstance(stop, Cancelled):
        return "The run was cancelled."
    return f"The run was stopped by an error. {_in_words(stop)}"


def _without_path(reason: str, dataset: Dataset, index: int) -> str:
    """Notes go into pages and files, which should not show the user's folders."""
    if file := dataset.file(index):
        reason = reason.replace(str(file), dataset.names[index])
    return without_folders(reason)


def _notes_on_missing(missing: Mapping[int, str], finished: int) -> list[str]:
    if not missing:
        return []
    by_reason: dict[str, list[int]] = {}
    for index, reason in missing.items():
        by_reason.setdefault(reason, []).append(index)
    notes, asked = [], finished + len(missing)
    for reason, indices in by_reason.items():
        subject = f"Example {indices[0]} is" if len(indices) == 1 else f"Examples {_as_ranges(indices)} are"
        notes.append(f"{subject} missing. {reason}")
    notes[0] = f"This result holds the {finished:,} of {asked:,} examples that were finished. {notes[0]}"
    return notes


def _as_ranges(indices: Sequence[int]) -> str:
    words: list[str] = []
    for _, pairs in groupby(enumerate(indices), key=lambda pair: pair[1] - pair[0]):
        stretch = [index for _, index in pairs]
        words += [f"{stretch[0]} to {stretch[-1]}"] if len(stretch) > 2 else map(str, stretch)
    return listed(words)
