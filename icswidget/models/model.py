"""What all models have in common when they are seen from outside."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from icswidget.data.dataset import Dataset
from icswidget.data.masking import Inputs
from icswidget.data.modalities.base import Modality
from icswidget.data.modalities.tables import TABLES, as_table
from icswidget.data.preprocessor import Preprocessor, blaming_preprocess
from icswidget.data.samples import Sample, grouped, main_input, signature, stack
from icswidget.models.batches import BatchRunner
from icswidget.models.devices import CPU
from icswidget.models.estimators import coded_columns
from icswidget.models.network import close
from icswidget.models.outputs import OutputAdapter
from icswidget.models.version import ModelVersion
from icswidget.support.randomness import seeded_draws
from icswidget.support.statistics import Array
from icswidget.support.versions import Runtime

_MOST_DRIFT = 0.05  # with the rest of the batch, as a share of the largest logit: quantization moves it less


class Prediction(NamedTuple):
    """What a model says of a few items."""

    logits: torch.Tensor  # (items, classes), in float64 on the CPU
    classes: Array  # the likeliest, unless the model has a rule of its own, such as a tuned threshold


class Model:
    """What a torch module and a plain function have in common."""

    adapter: OutputAdapter
    batches: BatchRunner
    class_names: list[str]
    classes: int
    multiply_adds: float
    deterministic = True
    output_names: list[Any] | None = None  # the classes, if the model's output itself names them
    home = CPU  # where masked batches are made
    label: int | None = None  # the one label of a multi-label model that stands for a model of two classes

    def __init__(self, preprocessor: Preprocessor, modality: Modality) -> None:
        self.preprocessor, self.modality = preprocessor, modality
        self.coded = coded_columns(preprocessor.preprocess)  # the columns known to hold categories
        self._calls, self._running = 0, "an example"

    def _run(self, inputs: Inputs) -> torch.Tensor:
        raise NotImplementedError

    def check_repeatable(self, dataset: Dataset, batch_size: int | None) -> None:
        """Finds out whether the model gives an input the same logits again, and beside another input."""
        raise NotImplementedError

    def _agree(self, logits: torch.Tensor, others: torch.Tensor, tolerance: float) -> bool:
        """Logits near 0 are compared on a scale of 1, and those of probabilities near 1 have lost their digits."""
        logits, others = logits.detach().cpu(), others.detach().cpu()
        if logits.shape != others.shape:
            return False
        if close(logits, others, tolerance) or (logits - others).abs().max() <= tolerance:
            return True
        rounded = self.adapter.bounded and not self.adapter.squashed
        return rounded and close(self.adapter.values(logits), self.adapter.values(others), 1e-6)

    def _run_alone(self, alone: torch.Tensor, in_batch: torch.Tensor, batch_size: int | None) -> None:
        """For a model whose logits for an input change with the rest of the batch."""
        if batch_size != 1 and not self._agree(in_batch, alone, _MOST_DRIFT):
            raise ValueError(
                "The model's output for one input changes with the rest of the batch, so no result would mean "
                "anything. Look for batch norm in training mode or with track_running_stats=False, and for a softmax, "
                "a scaling or an encoding that is taken over the batch. "
                "To explain what it gives each input alone, pass batch_size=1."
            )
        self.batches = BatchRunner(self.batches.device, 1)

    def predict(self, dataset: Dataset) -> Prediction:
        """For a few whole items, which `batch_size` bounds."""
        logits = torch.from_numpy(self.logits_of(dataset))
        own = self.predictions_of(dataset)
        return Prediction(logits, logits.argmax(1).numpy() if own is None else own)

    def predictions_of(self, dataset: Dataset) -> Any:
        """The classes that the model itself predicts for a few whole items, or None if it only gives scores."""
        return None

    def size(self, one: Inputs) -> float:
        """How many values the model holds in memory for one such input."""
        raise NotImplementedError

    def rows(self, size: float, plenty: bool = False) -> int:
        """How many inputs of this size to run at once. With `plenty` to come, batches of small ones may be longer."""
        return self.batches.rows(size, 4096) if plenty else self.batches.rows(size)

    def batch_size(self, dataset: Dataset) -> int:
        """How many whole items of this source to run at once."""
        if dataset.modality.functions_take_raw:
            return self.rows(self.size(dataset.load(0) if dataset.modality is TABLES else [dataset.load(0)]))
        return self.rows(self.size(stack([self.preprocessor.sample(dataset, 0)])))

    def expect(self, passes: int) -> None:
        """Say how many inputs are coming."""

    @property
    def runtime(self) -> Runtime:
        return {"runtime": "function", "runtime_note": "The model was called as it was given."}

    def version(self, dataset: Dataset) -> ModelVersion:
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
        name = self.class_names[label] if not self.class_names[label].isdigit() else f"label {label}"
        self.label, self.classes, self.class_names = label, 2, [f"not {name}", name]

    def logits_of(self, dataset: Dataset) -> Any:
        """(n, C) for a few whole items."""
        logits = np.empty((len(dataset), self.classes))
        for rows, inputs in self._inputs_of(dataset):
            logits[rows] = self.logits(inputs, dataset.describe(0))
        return logits

    def _inputs_of(self, dataset: Dataset) -> list[tuple[list[int], Inputs]]:
        """Whole items in the form that `logits` takes, with their positions."""
        items = list(range(len(dataset)))
        if dataset.modality is TABLES:
            return [(items, self.preprocessor.align(as_table(dataset), dataset.describe(0)))]
        if dataset.modality.functions_take_raw:
            return [(items, [dataset.load(index) for index in items])]
        samples = [self.preprocessor.sample(dataset, index) for index in items]
        return [(group, stack([samples[index] for index in group])) for group in grouped(map(signature, samples))]

    def _batches(self, inputs: Inputs) -> list[tuple[list[int], Sample]]:
        """Model-ready batches of one shape each, with the positions of their rows."""
        preprocessor, name = self.preprocessor, self._running
        if isinstance(inputs, dict):
            return [(list(range(len(main_input(inputs)))), inputs)]
        if isinstance(inputs, pd.DataFrame) and not callable(preprocessor.preprocess):
            with blaming_preprocess(name, inputs) if preprocessor.preprocess is not None else nullcontext():
                rows = (
                    preprocessor.numbers(inputs, name)
                    if preprocessor.preprocess is None
                    else preprocessor.transformed(inputs)
                )
            return [(list(range(len(rows))), {"": rows})]
        items = inputs if isinstance(inputs, list) else [inputs.iloc[i : i + 1] for i in range(len(inputs))]
        samples = [preprocessor.prepare(self.modality, item, name) for item in items]
        return [(group, stack([samples[i] for i in group])) for group in grouped(map(signature, samples))]

    def _through(self, inputs: Inputs, run: Callable[[Sample], torch.Tensor]) -> torch.Tensor:
        batches = self._batches(inputs)
        order = np.argsort(np.concatenate([rows for rows, _ in batches]))
        return torch.cat([run(batch) for _, batch in batches])[order]


def guess_cost(values: int) -> float:
    """The multiply-adds of a model whose layers cannot be seen: those of a ResNet on an input of this size."""
    return 25_000.0 * values if values >= 3 * 128 * 128 else 0.0
