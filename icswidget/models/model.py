"""Any classifier, seen from outside: inputs in, logits out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from icswidget.data.dataset import Dataset
from icswidget.data.modalities.tables import TABLES, as_table
from icswidget.data.modality import Modality
from icswidget.data.preprocessor import Preprocessor, blaming_preprocess
from icswidget.data.samples import Inputs, Sample, grouped, main_input, signature, stack
from icswidget.models.devices import CPU, FLOAT32_ROUNDING, BatchRunner, close
from icswidget.models.estimators import coded_columns
from icswidget.models.outputs import OutputAdapter
from icswidget.models.version import ModelVersion
from icswidget.support.cache import Cache
from icswidget.support.randomness import seeded_draws
from icswidget.support.statistics import Array
from icswidget.support.versions import Runtime

_CACHE_BYTES = 64 * 2**20
_MOST_DRIFT = 0.05  # with the rest of the batch, as a share of the largest logit: quantization moves it less
_PROBABILITY_ROUNDING = 1e-6  # a few steps of float32 near 1
_MOST_SMALL_ROWS = 4096  # in a batch, when plenty of small inputs are coming
_LEAST_PICTURE_VALUES = 3 * 128 * 128  # a smaller input is taken to have a cheap model
_MULTIPLY_ADDS_PER_VALUE = 25_000.0  # of a ResNet, for each value of its input


class Prediction(NamedTuple):
    """What a model says of a few items."""

    logits: torch.Tensor  # (items, classes), in float64 on the CPU
    classes: Array  # the likeliest, unless the model has a rule of its own, such as a tuned threshold


class Model(ABC):
    """What a torch module and a plain function have in common."""

    adapter: OutputAdapter
    batches: BatchRunner
    class_names: Sequence[str]
    classes: int  # how many there are
    first_item: Dataset  # the item that the model was first run on
    kind: str  # the name of the type of the user's model
    multiply_adds: float  # of one input
    home = CPU  # where masked batches are made
    low_precision: str | None = None  # the name of its type, if it is another model's `lowered`
    label: int | None = None  # the one label of a multi-label model that stands for a model of two classes

    def __init__(self, preprocessor: Preprocessor, modality: Modality) -> None:
        self.preprocessor = preprocessor
        self.modality = modality
        self.coded = coded_columns(preprocessor.preprocess)  # the columns known to hold categories
        # Small results that hold for this version of the model, under keys of their makers' choosing.
        self.cache: Cache[Any] = Cache(_CACHE_BYTES)
        self._is_random = False
        self._calls = 0
        self._running = "an example"  # what messages call the inputs
        self._version: Cache[ModelVersion] = Cache(1)  # shared with the model's copies

    def __getstate__(self) -> dict[str, Any]:
        """A worker only runs the model. A `Cache`, such as that of the version, reaches it empty."""
        return {**vars(self), "first_item": None}

    def _with(self, **changes: Any) -> Self:
        """A copy that shares all the rest. `copy.copy` would leave out what a worker does not get."""
        model = object.__new__(type(self))
        vars(model).update(vars(self), **changes)
        return model

    def with_class_names(self, names: Sequence[str]) -> Self:
        return self._with(class_names=names)

    @property
    def version(self) -> ModelVersion:
        """Notices when the user's model changes. It is recorded when first asked for, so ask before that can happen."""
        return self._version.get_or_make(None, self._record_version)

    @abstractmethod
    def _record_version(self) -> ModelVersion: ...

    @contextmanager
    def working(self) -> Iterator[None]:
        """Wrap any work with this model, which fails if the model changes meanwhile."""
        with self.version.unchanged():
            yield

    @property
    def deterministic(self) -> bool:
        """Whether the same batch gets the same logits again."""
        return not self._is_random

    @abstractmethod
    def check_repeatable(self, dataset: Dataset) -> None:
        """Find out whether the model gives an input the same logits again, and beside another input."""

    @property
    @abstractmethod
    def rounding(self) -> float:
        """How far two runs may differ beyond float32's rounding, as a share of the largest logit."""

    @property
    @abstractmethod
    def runtime(self) -> Runtime:
        """What has run the model."""

    @abstractmethod
    def expect(self, passes: int) -> None:
        """Say how many inputs are coming, so that whatever they repay can be set up."""

    def choose_precision(self, changed: int, executor: Any = None) -> int:
        """Start a job of so many changed inputs. Give how many of them will run as the model itself does."""
        return changed

    @property
    def lowered(self) -> Self | None:
        """The same model in low precision, while the job's changed inputs may run in that."""
        return None

    def count_repeated(self, inputs: int, repeated: int) -> None:  # noqa: B027
        """Take note of inputs that were tried in low precision, and of how many had to be run again in float32."""

    @abstractmethod
    def size(self, inputs: Inputs) -> float:
        """How many values the model holds in memory for this batch of one."""

    @abstractmethod
    def _run(self, inputs: Inputs) -> torch.Tensor: ...

    def rows(self, size: float, plenty: bool = False) -> int:
        """How many inputs of this size to run at once. With `plenty` to come, batches of small ones may be longer."""
        return self.batches.rows(size, _MOST_SMALL_ROWS) if plenty else self.batches.rows(size)

    def batch_size(self, dataset: Dataset) -> int:
        """How many whole items of this dataset to run at once."""
        inputs: Inputs
        if dataset.modality is TABLES:
            inputs = dataset.load(0)
        elif dataset.modality.functions_take_raw:
            inputs = [dataset.load(0)]
        else:
            inputs = stack([self.preprocessor.sample(dataset, 0)])
        return self.rows(self.size(inputs))

    def predict(self, dataset: Dataset) -> Prediction:
        """Run a few whole items, which `batch_size` bounds."""
        logits = torch.from_numpy(self.logits_of(dataset))
        classes = self.predictions_of(dataset)
        return Prediction(logits, logits.argmax(1).numpy() if classes is None else classes)

    def predictions_of(self, dataset: Dataset) -> Any:
        """The classes that the model itself predicts for a few whole items, or None if it only gives scores."""
        return None

    def logits_of(self, dataset: Dataset) -> Any:
        """The logits (n, C) of a few whole items."""
        logits = np.empty((len(dataset), self.classes))
        for rows, inputs in self._inputs_of(dataset):
            logits[rows] = self.logits(inputs, dataset.describe(0))
        return logits

    def logits(self, inputs: Inputs, name: str = "a masked example") -> Any:
        """The logits (n, C) of a batch, in float64. `name` says in messages what the inputs are."""
        self._calls += 1
        self._running = name
        # In inference mode dropout is one operation, which cannot be given a generator.
        with seeded_draws(self._calls) if self._is_random else torch.inference_mode():
            logits = self._run(inputs).detach().cpu().double().numpy()
        return logits if self.label is None else logits[:, [self.label]] * [-0.5, 0.5]

    def keep_label(self, label: int) -> None:
        """Turn a multi-label model into one of two classes: this label's absence, and the label."""
        name = self.class_names[label]
        if name.isdigit():
            name = f"label {label}"
        self.label = label
        self.classes = 2
        self.class_names = [f"not {name}", name]

    def _inputs_of(self, dataset: Dataset) -> list[tuple[list[int], Inputs]]:
        """Whole items in the form that `logits` takes, with their positions."""
        positions = list(range(len(dataset)))
        if dataset.modality is TABLES:
            return [(positions, self.preprocessor.align(as_table(dataset), dataset.describe(0)))]
        if dataset.modality.functions_take_raw:
            return [(positions, [dataset.load(index) for index in positions])]
        return [*_stacked_by_shape([self.preprocessor.sample(dataset, index) for index in positions])]

    def _ready_batches(self, inputs: Inputs) -> list[tuple[list[int], Sample]]:
        """Model-ready batches of one shape each, with the positions of their rows."""
        if isinstance(inputs, dict):
            return [(list(range(len(main_input(inputs)))), inputs)]
        if isinstance(inputs, pd.DataFrame) and not callable(self.preprocessor.preprocess):
            rows = self._ready_table(inputs)
            return [(list(range(len(rows))), {"": rows})]
        items = inputs if isinstance(inputs, list) else [inputs.iloc[i : i + 1] for i in range(len(inputs))]
        return _stacked_by_shape([self.preprocessor.prepare(self.modality, item, self._running) for item in items])

    def _ready_table(self, table: pd.DataFrame) -> torch.Tensor:
        if self.preprocessor.preprocess is None:
            return self.preprocessor.numbers(table, self._running)
        with blaming_preprocess(self._running, table):
            return self.preprocessor.transformed(table)

    def _run_ready(self, inputs: Inputs, run: Callable[[Sample], torch.Tensor]) -> torch.Tensor:
        """Make the inputs model-ready, run each shape's batch, and put the rows back in order."""
        batches = self._ready_batches(inputs)
        order = np.argsort(np.concatenate([rows for rows, _ in batches]))
        return torch.cat([run(batch) for _, batch in batches])[order]

    def _agree(self, logits: torch.Tensor, others: torch.Tensor, tolerance: float = FLOAT32_ROUNDING) -> bool:
        """Logits near 0 are compared on a scale of 1, and those of probabilities near 1 have lost their digits."""
        logits = logits.detach().cpu()
        others = others.detach().cpu()
        if logits.shape != others.shape:
            return False
        if close(logits, others, tolerance) or (logits - others).abs().max() <= tolerance:
            return True
        rounded = self.adapter.bounded and not self.adapter.squashed
        return rounded and close(self.adapter.values(logits), self.adapter.values(others), _PROBABILITY_ROUNDING)

    def _use_batches_of_one(self, alone: torch.Tensor, in_batch: torch.Tensor) -> None:
        """For a model whose logits for an input change with the rest of the batch."""
        if self.batches.batch_size != 1 and not self._agree(in_batch, alone, _MOST_DRIFT):
            raise ValueError(
                "The model's output for one input changes with the rest of the batch, so no result would mean "
                "anything. Look for batch norm in training mode or with track_running_stats=False, and for a softmax, "
                "a scaling or an encoding that is taken over the batch. "
                "To explain what it gives each input alone, pass batch_size=1."
            )
        self.batches = BatchRunner(self.batches.device, 1)


def _stacked_by_shape(samples: Sequence[Sample]) -> list[tuple[list[int], Sample]]:
    return [(group, stack([samples[index] for index in group])) for group in grouped(map(signature, samples))]


def guess_cost(values: int) -> float:
    """The multiply-adds of a model whose layers cannot be seen: those of a ResNet on an input of this size."""
    return _MULTIPLY_ADDS_PER_VALUE * values if values >= _LEAST_PICTURE_VALUES else 0.0
