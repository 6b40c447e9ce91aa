"""What all models have in common when they are seen from outside."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.inputs.feeder import Feeder, blaming_preprocess
from icswidget.inputs.masking import Inputs
from icswidget.inputs.modalities.base import Modality
from icswidget.inputs.modalities.tables import TABLES, as_table
from icswidget.inputs.samples import Sample, grouped, main_input, signature, stack
from icswidget.inputs.sources import Source
from icswidget.models.batches import BatchRunner
from icswidget.models.devices import CPU
from icswidget.models.estimators import coded_columns
from icswidget.models.outputs import Reader
from icswidget.models.version import ModelVersion
from icswidget.support.randomness import seeded_draws
from icswidget.support.versions import Runtime


class BlackBox:
    """What a torch module and a plain function have in common."""

    reader: Reader
    batches: BatchRunner
    names: list[str]
    classes: int
    multiply_adds: float
    deterministic = True
    home = CPU  # where masked batches are made
    label: int | None = None  # the one label of a multi-label model that stands for a model of two classes

    def __init__(self, feeder: Feeder, modality: Modality) -> None:
        self.feeder, self.modality = feeder, modality
        self.coded = coded_columns(feeder.preprocess)  # the columns known to hold categories
        self._calls, self._running = 0, "an example"

    def _run(self, inputs: Inputs) -> torch.Tensor:
        raise NotImplementedError

    def size(self, one: Inputs) -> float:
        """How many values the model holds in memory for one such input."""
        raise NotImplementedError

    def rows(self, size: float, plenty: bool = False) -> int:
        """How many inputs of this size to run at once. With `plenty` to come, batches of small ones may be longer."""
        return self.batches.rows(size, 4096) if plenty else self.batches.rows(size)

    def rows_of(self, source: Source) -> int:
        """How many whole items of this source to run at once."""
        if source.modality.functions_take_raw:
            return self.rows(self.size(source.load(0) if source.modality is TABLES else [source.load(0)]))
        return self.rows(self.size(stack([self.feeder.sample(source, 0)])))

    def expect(self, passes: int) -> None:
        """Say how many inputs are coming."""

    @property
    def runtime(self) -> Runtime:
        return {"runtime": "function", "runtime_note": "The model was called as it was given."}

    def version(self, source: Source) -> ModelVersion:
        """To notice when the user's model is no longer the one in this box."""
        raise NotImplementedError

    def logits(self, inputs: Inputs, name: str = "a masked example") -> Any:
        """(n, C) in float64. `name` says in messages what the inputs are."""
        self._calls, self._running = self._calls + 1, name
        # In inference mode dropout is one operation, which cannot be given a generator.
        with torch.inference_mode() if self.deterministic else seeded_draws(self._calls):
            logits = self._run(inputs).detach().cpu().double().numpy()
        return logits if self.label is None else logits[:, [self.label]] * [-0.5, 0.5]

    def keep_label(self, label: int) -> None:
        name = self.names[label] if not self.names[label].isdigit() else f"label {label}"
        self.label, self.classes, self.names = label, 2, [f"not {name}", name]

    def logits_of(self, source: Source) -> Any:
        """(n, C) for a few whole items."""
        items, name = range(len(source)), source.describe(0)
        if source.modality is TABLES:
            return self.logits(self.feeder.align(as_table(source), name), name)
        if source.modality.functions_take_raw:
            return self.logits([source.load(index) for index in items], name)
        samples, logits = [self.feeder.sample(source, index) for index in items], np.empty((len(source), self.classes))
        for group in grouped(map(signature, samples)):
            logits[group] = self.logits(stack([samples[index] for index in group]), name)
        return logits

    def _batches(self, inputs: Inputs) -> list[tuple[list[int], Sample]]:
        """Model-ready batches of one shape each, with the positions of their rows."""
        feeder, name = self.feeder, self._running
        if isinstance(inputs, dict):
            return [(list(range(len(main_input(inputs)))), inputs)]
        if isinstance(inputs, pd.DataFrame) and not callable(feeder.preprocess):
            with blaming_preprocess(name, inputs) if feeder.preprocess is not None else nullcontext():
                rows = feeder.numbers(inputs, name) if feeder.preprocess is None else feeder.transformed(inputs)
            return [(list(range(len(rows))), {"": rows})]
        items = inputs if isinstance(inputs, list) else [inputs.iloc[i : i + 1] for i in range(len(inputs))]
        samples = [feeder.prepare(self.modality, item, name) for item in items]
        return [(group, stack([samples[i] for i in group])) for group in grouped(map(signature, samples))]

    def _through(self, inputs: Inputs, run: Callable[[Sample], torch.Tensor]) -> torch.Tensor:
        batches = self._batches(inputs)
        order = np.argsort(np.concatenate([rows for rows, _ in batches]))
        return torch.cat([run(batch) for _, batch in batches])[order]


def guess_cost(values: int) -> float:
    """The multiply-adds of a model whose layers cannot be seen: those of a ResNet on an input of this size."""
    return 25_000.0 * values if values >= 3 * 128 * 128 else 0.0
