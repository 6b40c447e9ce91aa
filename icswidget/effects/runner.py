"""Running a model on a whole dataset: in batches, here or on workers, and each different item once."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from icswidget.data.dataset import Dataset
from icswidget.data.samples import chunks
from icswidget.models.devices import ModelError
from icswidget.models.layers import NO_LAYER
from icswidget.models.model import Model, Prediction
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import as_dataset
from icswidget.models.torch_model import TorchModel
from icswidget.support.cache import Cache
from icswidget.support.limits import return_freed_memory
from icswidget.support.progress import checkpoint, track
from icswidget.support.statistics import Array
from icswidget.support.workers import spread

_MOST_DECODED = 16  # pictures are held at their full size until the model has run
_FEWEST_TASKS = 16  # so that every worker has something to do
_ENTRY_BYTES = 1000  # what a cached prediction takes beyond its logits


class PredictedBatch(NamedTuple):
    positions: list[int]  # in the dataset
    prediction: Prediction
    keys: Sequence[bytes] = ()  # of the items, if the runner has a cache and the model was run on them
    from_cache: bool = False


def no_progress(amount: int) -> None:
    checkpoint()


@dataclass(frozen=True)
class Runner:
    model: Model
    executor: Any = None
    advance: Callable[[int], None] = no_progress  # is told of each number of items that are done
    cache: Cache[Any] | None = None  # for this version of the model
    layer: str | None = None  # to predict through its activations, so that the model's folder keeps the passes
    may_lower: bool = True

    @property
    def lowered(self) -> "Runner | None":
        """The same in low precision, if the job's changed inputs may run in that."""
        model = self.model.lowered if self.may_lower and self.executor is None and self.layer is None else None
        return replace(self, model=model) if model else None

    def stream(self, dataset: Dataset, wanted: Any = None) -> Generator[PredictedBatch]:
        """Predict the items that `wanted` marks, or all. An entry is looked at only after its item has been read."""
        cached: dict[int, Prediction] = {}
        sent: deque[tuple[list[int], list[bytes]]] = deque()

        def tasks() -> Iterator[Dataset]:
            for positions, keys, items in self._batches(dataset, wanted, cached):
                sent.append((positions, keys))
                yield items

        job = partial(predict_checked, self.model, layer=self.layer)
        predictions = (
            (job(items) for items in tasks()) if self.executor is None else spread(job, tasks(), self.executor)
        )
        with closing(predictions):
            for prediction in predictions:
                positions, keys = sent.popleft()
                self.advance(len(positions))
                if len(positions) <= _MOST_DECODED:  # only large items come in such short batches
                    return_freed_memory(positions[0], len(positions))
                yield PredictedBatch(positions, prediction, keys)
        if cached:
            yield PredictedBatch(list(cached), joined_predictions(cached.values()), from_cache=True)

    def predictions(self, dataset: Dataset) -> Iterator[Prediction]:
        """Predict every item in its order, with no look in the cache."""
        with closing(replace(self, cache=None).stream(dataset)) as batches:
            for batch in batches:
                yield batch.prediction

    def remembered(self, dataset: Dataset, wanted: Any = None) -> tuple[Array, Prediction | None]:
        """Predict the `wanted` items through the cache. Give their positions in order, with a prediction if any."""
        positions: list[int] = []
        predictions = []
        with closing(self.stream(dataset, wanted)) as batches:
            for batch in batches:
                self.remember(batch)
                positions += batch.positions
                predictions.append(batch.prediction)
        if not positions:
            return np.zeros(0, int), None
        order = np.argsort(positions)
        logits, classes = joined_predictions(predictions)
        return np.sort(positions), Prediction(logits[order], classes[order])

    def predict_again(self, dataset: Dataset, positions: list[int]) -> Prediction:
        """Run these items as one batch, here and now."""
        return predict_checked(self.model, _portable(dataset, positions))

    def remember(self, batch: PredictedBatch) -> None:
        if self.cache is None:
            return
        logits, classes = batch.prediction
        for row, key in enumerate(batch.keys):
            entry = Prediction(logits[row : row + 1].clone(), classes[row : row + 1].copy())
            self.cache.put((Prediction, self.model.low_precision, key), entry, _ENTRY_BYTES + entry.logits.nbytes)

    def _cached(self, key: bytes | None) -> Prediction | None:
        return (
            None if self.cache is None or key is None else self.cache.get((Prediction, self.model.low_precision, key))
        )

    def _batch_size(self, dataset: Dataset) -> int:
        size = self.model.batch_size(dataset)
        if dataset.modality.slow_to_decode:
            size = min(size, _MOST_DECODED)
        if self.executor is not None:
            size = max(1, min(size, len(dataset) // _FEWEST_TASKS))
        return size

    def _batches(
        self, dataset: Dataset, wanted: Any, cached: dict[int, Prediction]
    ) -> Iterator[tuple[list[int], list[bytes], Dataset]]:
        """Read the items that the model must be run on, with their positions and keys. The others go in `cached`."""

        def needs_pass(position: int, key: bytes | None) -> bool:
            if wanted is not None and not wanted[position]:
                return False
            if prediction := self._cached(key):
                cached[position] = prediction
            return prediction is None

        unread = []
        for position in range(len(dataset)):
            key = dataset.known_key(position)
            if key is None or needs_pass(position, key):
                unread.append(position)
        self.advance(len(dataset) - len(unread))
        for part in chunks(len(unread), self._batch_size(dataset)) if unread else ():
            positions = unread[part.start : part.stop]
            items = _portable(dataset, positions)
            keys = self._keys(dataset, positions, items)
            rows = [row for row, position in enumerate(positions) if needs_pass(position, keys[row] if keys else None)]
            self.advance(len(positions) - len(rows))
            if len(rows) == len(positions):
                yield positions, keys, items
            elif rows:
                yield [positions[row] for row in rows], [keys[row] for row in rows if keys], _portable(items, rows)

    def _keys(self, dataset: Dataset, positions: list[int], items: Dataset) -> list[bytes]:
        if self.cache is None:
            return []
        return [dataset.key(position, partial(items.key, row)) for row, position in enumerate(positions)]


def _portable(dataset: Dataset, positions: list[int]) -> Dataset:
    if dataset.table is None:
        return dataset.take(positions).batch()
    return as_dataset(dataset.table.iloc[positions], dataset.title)


def joined_predictions(predictions: Iterable[Prediction]) -> Prediction:
    logits, classes = zip(*predictions, strict=True)
    return Prediction(torch.cat(logits), np.concatenate(classes))


def output_values(runner: Runner, dataset: Dataset) -> Array:
    """Give every item's probabilities, or its raw outputs."""
    logits = joined_predictions(runner.predictions(dataset)).logits
    return runner.model.adapter.values(logits).numpy()


def predict_checked(model: Model, items: Dataset, layer: str | None = None) -> Prediction:
    """Predict a few items, or name the one that the model fails on. This is what workers run."""
    try:
        with plain_torch():
            if layer and isinstance(model, TorchModel):
                prediction = joined_predictions(_through_layer(model, items, layer))
            else:
                prediction = model.predict(items)
    except (ValueError, TypeError) as error:
        if isinstance(error, MemoryError):
            raise
        if len(items) > 1:
            halves = chunks(len(items), (len(items) + 1) // 2)
            return joined_predictions(predict_checked(model, _portable(items, list(half)), layer) for half in halves)
        if items.describe(0) in str(error):
            raise
        raise ModelError(f"At {items.describe(0)}: {error}") from error.__cause__
    is_bad = (prediction.logits.isnan() | prediction.logits.isposinf()).any(1)
    if is_bad.any():
        item = items.describe(int(is_bad.nonzero()[0]))
        raise ModelError(f"The model gives NaN or infinity for {item}. Check that item.")
    return prediction


def layer_predictions(
    model: Model, dataset: Dataset, layer: str, progress: bool, executor: Any = None
) -> Iterator[Prediction]:
    """Predict every item by the pass that gives its activations at a layer, so that neither needs a second pass.

    With `NO_LAYER` it is a plain pass, which the `executor`'s workers can make.
    """
    if layer == NO_LAYER:
        predictions = Runner(model, executor).predictions(dataset)
    else:
        assert isinstance(model, TorchModel)
        predictions = _through_layer(model, dataset, layer)
    with track("Running the model", len(dataset), progress) as advance:
        for prediction in predictions:
            advance(len(prediction.classes))
            yield prediction


def _through_layer(model: TorchModel, dataset: Dataset, layer: str) -> Iterator[Prediction]:
    for _, records in model.activations.stream(dataset, [layer]):
        logits = torch.stack([record[layer].logits for record in records]).cpu().double()
        yield Prediction(logits, logits.argmax(1).numpy())
