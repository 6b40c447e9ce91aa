"""`check`, which tests a model against known shortcuts, and its result."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from icswidget.models.module_copy import plain_torch
from icswidget.models.setup import set_up
from icswidget.repairing.checking import CheckRecord, check_shortcuts
from icswidget.repairing.shortcuts import read_shortcuts
from icswidget.repairing.trial import Trial
from icswidget.report.notes import note_sentences
from icswidget.report.printing import Printed, Printout
from icswidget.report.repairs import check_table, check_verdict
from icswidget.storage.files import PathLike
from icswidget.storage.repairs import CHECK
from icswidget.support.checks import between, integer
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noted, noting
from icswidget.support.workers import check_executor


class CheckResult(Printed):
    """Whether a model is free of some shortcuts. `ics.check` returns it, and it is true only if it passed.

    Attributes:
        passed: Whether every shortcut was tested, and flips no more than `at_most`.
        summary: A DataFrame with a row for each shortcut. Its columns are these:

            - `kind` is the kind of cue, or "edit".
            - `tested` says whether it could be swapped in these examples and this model, and `passed` is the verdict.
            - `right` counts the right answers among the examples that the swap changes, and `flips` those that then go
              wrong. `control_right` and `control_flips` are the same under the cue's control. An edit has none.
            - `flipped` is the share that flips, less the control's. It is missing for what was not tested.
            - `reading` tells the row in sentences.
        settings: A mapping of what the check was run with, such as "at_most".
        notes: Sentences on anything to keep in mind when reading the numbers.

    Example:
        >>> gate = ics.check(model, "val/", {"blur": ics.edits.Blur()}, preprocess=processor)
        >>> gate.summary[["passed", "flipped"]]
    """

    passed: bool
    summary: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]

    def __init__(self, _record: CheckRecord) -> None:
        self._record = _record
        self.passed = all(map(_record.passes, _record.shortcuts))
        self.summary = check_table(_record)
        self.settings = _record.settings
        self.notes = note_sentences(_record.notes, {})

    def __bool__(self) -> bool:
        return self.passed

    def require(self) -> None:
        """Fail a test unless the check passed.

        Raises:
            AssertionError: With a sentence on each shortcut that failed or could not be tested.

        Example:
            >>> ics.check(table_model, rows, {"age": {"age": 40}}, rows["income"] > rows["debt"]).require()
        """
        __tracebackhide__ = True  # pytest then shows the caller's line
        if not self.passed:
            failed = check_table(self._record).query("not passed")["reading"]
            raise AssertionError("\n".join([check_verdict(self._record), *failed]))

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds the counts and the shortcuts' names.

        Args:
            {path}

        Example:
            >>> gate.save("check.ics")
        """
        CHECK.save(path, self._record)

    def _printed(self) -> Printout:
        table = self.summary[["kind", "tested", "passed", "flipped"]]
        return check_verdict(self._record), table, self.notes, self.summary["reading"]


@noting()
@with_shared_docs
def check(
    model: Any,
    examples: Any,
    shortcuts: Any,
    labels: Any = None,
    *,
    at_most: float = 0.1,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    modality: Any = None,
    seed: int = 0,
    batch_size: int | None = None,
    precision: str = "auto",
    executor: Any = None,
    progress: bool = True,
) -> CheckResult:
    """Test whether a model relies on known shortcuts, as a test suite would before each release.

    Each cue is taken from its class and given to the others, so the examples need not have it. What cannot be tested
    does not pass.

    A shortcut counts as not tested in these cases:

    - The swap changes fewer than 10 examples that the model gets right.
    - The cue would pass only thanks to its control, which itself turns too many answers wrong. The limit is 40% for
      surroundings, and for a column it is 20% or `at_most`, whichever is more.
    - The cue is of surroundings, and the model has no layer that shows where the subject is.
    - The model or the examples lack the cue's class, text or column. If you have dropped a column for good, drop its
      shortcut too.
    - The swap, or the model, raised an error.

    A column's scale or coding may have changed since the audit, so it is also swapped between the rows at hand, and
    must pass both ways. If you have both recoded a column and emptied it, take the cue from a new audit. Your own edits
    have no control, so all their flips count.

    Args:
        {model.any, examples, shortcuts, labels}
        at_most: The largest share of the right answers that a shortcut may turn wrong, beyond those that its control
            does. It is counted among the examples that the swap changes.
        {model_options, seed, batch_size, precision.exact, executor, progress}

    Returns:
        A `CheckResult`. Its `require()` raises an `AssertionError` unless it `passed`.

    Example:
        >>> gate = ics.check(model, "val/", {"blur": ics.edits.Blur()}, preprocess=processor)
        >>> gate.passed
    """
    named = read_shortcuts(shortcuts)
    at_most = 0.0 if at_most == 0 else between("at_most", at_most, 0, 1)
    seed = integer("seed", seed, 0, 2**32 - 1)
    check_executor(executor)
    setup = set_up(model, preprocess, class_names, output, batch_size, modality, precision)
    with plain_torch():
        trial = Trial.of(setup, examples, labels, seed)
        with trial.examples.decoding_once():
            record = check_shortcuts(trial, named, at_most, executor, progress)
    return CheckResult(record.replace(notes=[*record.notes, *noted()]))
