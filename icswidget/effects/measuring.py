"""Measured effects: the model is run on each example as it is, and as an edit leaves it."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from icswidget.data.dataset import Dataset, Lazy
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Previews
from icswidget.data.reading import as_dataset
from icswidget.data.samples import chunks
from icswidget.effects.effect import Effect
from icswidget.interventions.edited import Edited
from icswidget.interventions.edits.base import Edit
from icswidget.models.batches import ModelError
from icswidget.models.outputs import OutputAdapter
from icswidget.models.private import plain_torch
from icswidget.support.statistics import Array, sign_flip_p, t_test
from icswidget.support.workers import spread

_ROUNDING, _MOST_ROUNDING = 5e-6, 1e-4  # float32 moves by this share with the rest of the batch; and a cap on that
_COARSE_ROUNDING = 1e-2  # and TensorFloat-32, which GPUs use, by this share at most
_FLIPPED = 200  # with more differences than this, the t-test alone is sound
_DECODED = 16  # pictures are held at their full size until the model has run


class Outputs(NamedTuple):
    """What the model says of each example."""

    value: Array  # the class's probability
    log_odds: Array
    predicted: Array

    def at(self, rows: Any) -> "Outputs":
        return Outputs(*(values[rows] for values in self))

    @classmethod
    def of(cls, logits: torch.Tensor, adapter: OutputAdapter, target: int, predicted: Array | None = None) -> "Outputs":
        """Unless the model has `predicted` classes itself, they are the likeliest."""
        predicted = logits.argmax(1).numpy() if predicted is None else predicted
        return cls(adapter.value(logits, target).numpy(), adapter.log_odds(logits, target).numpy(), predicted)


class Answer(NamedTuple):
    """What the model says of a few items, whatever the target."""

    logits: torch.Tensor
    predicted: Array


@dataclass(frozen=True)
class Passes:
    """The logits of a few items. This is what goes to workers."""

    logits: Callable[[Dataset], Any]
    predict: Callable[[Dataset], Array | None] | None = None  # the model's own classes, as with a tuned threshold
    uncached: Callable[[Dataset], Any] | None = None  # the logits from a new pass, if `logits` may remember them

    def answer(self, items: Dataset) -> Answer:
        logits = self(items)
        with plain_torch():
            predicted = self.predict(items) if self.predict else None
        return Answer(logits, logits.argmax(1).numpy() if predicted is None else predicted)

    def afresh(self, items: Dataset) -> Answer:
        return Passes(self.uncached or self.logits, self.predict).answer(items)

    def __call__(self, items: Dataset) -> torch.Tensor:
        try:
            with plain_torch():
                logits = torch.as_tensor(self.logits(items), device="cpu").double()
        except (ValueError, TypeError) as error:
            if isinstance(error, MemoryError):
                raise
            if len(items) == 1:
                named = items.describe(0) in str(error)
                raise error if named else ModelError(f"At {items.describe(0)}: {error}") from error.__cause__
            halves = chunks(len(items), (len(items) + 1) // 2)  # to find the item that it fails on
            return torch.cat([self(_portable(items, list(half))) for half in halves])
        if bad := (logits.isnan() | logits.isposinf()).any(1).nonzero()[:1].tolist():
            raise ValueError(f"The model gives NaN or infinity for {items.describe(bad[0][0])}. Check that item.")
        return logits


class _Rounding(NamedTuple):
    """How far float32 moves the log-odds of some examples."""

    typical: float  # their size
    deviation: float

    @classmethod
    def of(cls, outputs: Outputs) -> "_Rounding":
        finite = np.nan_to_num(outputs.log_odds, posinf=0, neginf=0)
        return cls(np.abs(finite).mean(), finite.std())

    def scale(self, logits: torch.Tensor, outputs: Outputs, target: int) -> Array:
        """The log-odds are the target's logit less that of all the others together, so those two set the rounding."""
        return np.maximum(np.abs(logits[:, target].numpy()) + np.abs(outputs.log_odds), self.typical)

    def exceeded(self, outputs: Outputs, others: Outputs, scale: Array) -> Array:
        allowed = np.minimum(_ROUNDING * scale, _MOST_ROUNDING * max(1.0, self.deviation))
        return ~np.isclose(outputs.log_odds, others.log_odds, rtol=0, atol=allowed)


@dataclass(frozen=True)
class Measurer:
    passes: Passes
    adapter: OutputAdapter
    preprocessor: Preprocessor
    rows: int  # how many items to run at once
    executor: Any
    seed: int
    advance: Callable[[int], None]
    _exact_sizes: set[int] = field(default_factory=set)  # of batches that were seen to round like the first pass

    def stream(self, dataset: Dataset) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Positions with their logits."""
        with closing(self.answers(dataset)) as answers:
            for positions, answer in answers:
                yield positions, answer.logits

    def answers(self, dataset: Dataset, wanted: Array | Lazy | None = None) -> Generator[tuple[list[int], Answer]]:
        """An entry of `wanted` is looked at only after its item has been read."""
        size = min(self.rows, _DECODED) if dataset.modality.slow_to_decode else self.rows
        size = size if self.executor is None else max(1, min(size, len(dataset) // 16))
        sent: deque[list[int]] = deque()

        def tasks() -> Iterator[Dataset]:
            for part in chunks(len(dataset), size):
                items = _portable(dataset, list(part))
                kept = [i for i, index in enumerate(part) if wanted is None or wanted[index]]
                self.advance(len(part) - len(kept))
                if kept:
                    sent.append([part[i] for i in kept])
                    yield items if len(kept) == len(part) else _portable(items, kept)

        local = (self.passes.answer(task) for task in tasks())
        remote = None if self.executor is None else spread(self.passes.answer, tasks(), self.executor)
        with closing(remote or local) as answers:
            for answer in answers:
                self.advance(len(answer.logits))
                yield sent.popleft(), answer

    def measure(
        self, edit: Edit, edited: Edited, before: Outputs, target: int, among: list[int] | None = None
    ) -> tuple[Effect, Outputs]:
        """The effect, and the outputs after the edit. An example that the edit leaves alone is not run again.

        `among` has the positions of the examples that `before` is of, if they are only some.
        """
        dataset, original, altered = edited.dataset, edited.original, edited.altered
        wanted = altered if among is None else Lazy(len(among), lambda i: altered[among[i]])
        if among is not None:
            dataset, original = dataset.part(among), original.part(among)
        after, rounding = Outputs(*(values.copy() for values in before)), _Rounding.of(before)
        for positions, answer in self.answers(dataset, wanted):
            found, first = self._outputs(answer, target), before.at(positions)
            scale = rounding.scale(answer.logits, found, target)
            moved = rounding.exceeded(found, first, scale)
            if self._may_be_rounding(found, first, moved, scale):
                again = self._outputs(self.passes.afresh(_portable(original, positions)), target)
                if rounding.exceeded(again, first, scale).any():  # this batch rounds otherwise: compare like with like
                    found = self._outputs(self.passes.afresh(_portable(dataset, positions)), target)
                    moved = rounding.exceeded(found, again, scale)
                    found = self._shifted(first, again, found)
                else:
                    self._exact_sizes.add(len(positions))
            rows = np.array(positions)[moved]
            after.value[rows], after.log_odds[rows] = found.value[moved], found.log_odds[moved]
            after.predicted[positions] = found.predicted
        if self.adapter.exclusive:
            changed = np.mean(before.predicted != after.predicted)
        else:
            changed = np.nan if self.adapter.kind == "raw" else np.mean((before.value > 0.5) != (after.value > 0.5))
        local = before.value - after.value
        with np.errstate(invalid="ignore"):  # the log-odds may be infinite
            log_odds = float(np.mean(before.log_odds - after.log_odds))
        has = np.array(wanted, float)
        if not has.any():
            tried = " tried" if among is not None and len(among) < len(altered) else ""
            remark = f"the edit changes none of the examples{tried}, so nothing was tested."
            untested = Effect.missing("measured", len(has), remark)
            return replace(untested, has=has, action=edit._action, columns=edit._columns), after
        effect = Effect(
            "measured",
            local,
            has,
            *paired_test(local, self.seed, np.inf if self.adapter.kind == "raw" else 1.0, original.copies()),
            log_odds,
            changed=float(changed),
            action=edit._action,
            columns=edit._columns,
            previews=Previews(edited.dataset, self.preprocessor),
        )
        return effect, after

    def _outputs(self, answer: Answer, target: int) -> Outputs:
        return Outputs.of(answer.logits, self.adapter, target, answer.predicted)

    def _shifted(self, first: Outputs, again: Outputs, found: Outputs) -> Outputs:
        """The `first` outputs, moved by as much as the edit moved them when they were run `again`."""
        with np.errstate(invalid="ignore"):  # the log-odds may be infinite
            log_odds = found.log_odds + np.nan_to_num(first.log_odds - again.log_odds, posinf=0, neginf=0)
        predicted = np.where(found.predicted == again.predicted, first.predicted, found.predicted)
        return Outputs(log_odds if self.adapter.kind == "raw" else expit(log_odds), log_odds, predicted)

    def _may_be_rounding(self, found: Outputs, first: Outputs, moved: Array, scale: Array) -> bool:
        """Whether a batch moved so little that a device's coarse arithmetic, in another batch, may account for it."""
        if not moved.any() or len(moved) in self._exact_sizes:
            return False
        coarse = max(_COARSE_ROUNDING, self.adapter.rounding) * np.nan_to_num(scale, posinf=0)
        return bool(np.allclose(found.log_odds, first.log_odds, rtol=0, atol=coarse))


def _portable(dataset: Dataset, positions: list[int]) -> Dataset:
    if dataset.table is None:
        return dataset.take(positions).portable()
    return as_dataset(dataset.table.iloc[positions], dataset.title)


def paired_test(differences: Array, seed: int, bound: float, copies: Array | None = None) -> tuple[float, float, float]:
    """The interval of the mean, and its p-value. Both a t-test and a permutation test must find it.

    Examples with one number in `copies` are copies of one another, and together weigh as one piece of evidence.
    """
    copies = np.arange(len(differences)) if copies is None else copies
    totals, sizes = np.bincount(copies, differences), np.bincount(copies)
    n, mean = len(totals), float(differences.mean())
    if n == 1:
        return mean, mean, 1.0
    error = float(np.square(totals - sizes * mean).sum() * n / (n - 1)) ** 0.5 / len(differences)
    low, high, p = t_test(mean, error, n - 1)
    if np.count_nonzero(totals) <= _FLIPPED:
        p = max(p, sign_flip_p(totals, seed))
    return max(low, -bound), min(high, bound), p
