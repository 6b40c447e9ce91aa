"""`repair`, which gives a model a last layer that does not respond to some shortcuts, and its result."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import nn

from icswidget.models.module_copy import plain_torch
from icswidget.models.setup import set_up
from icswidget.repairing.last_layer import refusal
from icswidget.repairing.outcome import RepairRecord
from icswidget.repairing.repairing import UnusableError, repair_model
from icswidget.repairing.shortcuts import read_shortcuts
from icswidget.repairing.trial import Trial
from icswidget.report.notes import note_sentences
from icswidget.report.printing import Printed, Printout
from icswidget.report.repairs import repair_sentences, repair_table, repair_verdict, short_repair_table, unusable_words
from icswidget.storage.files import PathLike
from icswidget.storage.repairs import REPAIR
from icswidget.support.checks import integer
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noted, noting, warn
from icswidget.support.workers import check_executor


class RepairResult(Printed):
    """A mended model, with what it gains and what that costs. `ics.repair` returns it.

    Attributes:
        model: A new module of your model's class, in which only the last linear layer differs. Save it as you would
            any other, such as with `torch.save(mended.model.state_dict(), path)`. For a pipeline, it is a new pipeline.
        helped: Whether accuracy with the cues swapped rises beyond chance, and by more than accuracy as given falls,
            and the new model does better than guessing.
        summary: A DataFrame of the accuracy `before` and `after`, and its `change`, with a 95% interval from
            `change_low` to `change_high`. The rows are "as given" and "cues swapped", then each shortcut swapped alone,
            and then each class as given. `examples` counts those that a row is of. Each answer comes from a layer that
            was fitted without that example, and `model` is then fitted to all of them.
        weights: The entries of the state dict that changed. `load_state_dict(mended.weights, strict=False)` makes the
            same repair in another copy of your model.
        settings: A mapping of what the repair was made with, such as the name of the "layer".
        notes: Sentences on anything to keep in mind when reading the numbers.

    Example:
        >>> mended = ics.repair(model, "val/", {"colour": ics.edits.Greyscale()}, preprocess=processor)
        >>> mended.summary.loc[["as given", "cues swapped"]]
    """

    helped: bool
    summary: pd.DataFrame
    weights: dict[str, torch.Tensor]
    settings: Mapping[str, Any]
    notes: Sequence[str]

    def __init__(self, _record: RepairRecord, _model: Any = None) -> None:
        self._record = _record
        self._model = _model
        self.helped = _record.outcome.helped
        self.summary = repair_table(_record.outcome)
        self.weights = {key: torch.tensor(values) for key, values in _record.weights.items()}
        self.settings = _record.settings
        self.notes = note_sentences(_record.notes, {})

    @property
    def model(self) -> Any:
        """The new module. A result that was opened from a file has only its `weights`."""
        if self._model is None:
            raise AttributeError(
                "A saved repair holds the last layer's weights, and no model. Build the model that was repaired, and "
                "call model.load_state_dict(mended.weights, strict=False)."
            )
        return self._model

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds the summary and `weights`, and not the model.

        Args:
            {path}

        Example:
            >>> mended.save("repair.ics")
        """
        REPAIR.save(path, self._record)

    def _printed(self) -> Printout:
        outcome = self._record.outcome
        return repair_verdict(outcome), short_repair_table(outcome), self.notes, repair_sentences(outcome)


@noting()
@with_shared_docs
def repair(
    model: Any,
    examples: Any,
    shortcuts: Any,
    labels: Any = None,
    *,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    modality: Any = None,
    seed: int = 0,
    batch_size: int | None = None,
    precision: str = "auto",
    executor: Any = None,
    progress: bool = True,
) -> RepairResult:
    """Make a copy of a PyTorch model whose last linear layer no longer responds to some shortcuts.

    An example with a cue and the same example without it should get the same answer, and the layer is fitted to such
    pairs. So labelled examples are enough, even if every one of them agrees with the shortcut. Your model is not
    changed.

    The layer may also be a 1x1 convolution, and a softmax, a sigmoid or a temperature may follow it. Classes that have
    no example keep their weights, and of the others, the 30 that shift most are refitted. A multi-label model is
    repaired label by label. If the features of all the inputs come to over 25 million numbers, the repair uses a random
    sample of the examples, and a note says so.

    Args:
        model: A `torch.nn.Module` whose logits come from an `nn.Linear`, or a Hugging Face pipeline that holds one.
        {examples, shortcuts, labels, model_options, seed, batch_size, precision.exact, executor, progress}

    Returns:
        A `RepairResult`, with the new `model` and a `summary`. If the repair does not help, there is a warning too.

    Example:
        >>> mended = ics.repair(model, "val/", {"colour": ics.edits.Greyscale()}, preprocess=processor)
        >>> new = mended.model
    """
    named = read_shortcuts(shortcuts)
    seed = integer("seed", seed, 0, 2**32 - 1)
    check_executor(executor)
    setup = set_up(model, preprocess, class_names, output, batch_size, modality, precision)
    if not isinstance(setup.module, nn.Module):
        raise refusal(f"this is a {type(model).__name__}")
    try:
        with plain_torch():
            trial = Trial.of(setup, examples, labels, seed)
            with trial.examples.decoding_once():
                module, record = repair_model(trial, named, executor, progress)
    except UnusableError as error:
        raise ValueError(unusable_words(error.name, error.obstacle)) from error.__cause__
    record = record.replace(notes=[*record.notes, *noted()])
    if not record.outcome.helped:
        warn(repair_verdict(record.outcome))
    if setup.module is model:
        return RepairResult(record, module)
    pipeline = copy.copy(model)
    pipeline.model = module
    return RepairResult(record, pipeline)
