"""Measured effects: the model is run on each example as it is, and as an edit leaves it."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from icswidget.edits.base import Edit
from icswidget.edits.edited import Edited
from icswidget.effects.effect import Effect
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.previews import Previews
from icswidget.inputs.reading import as_source
from icswidget.inputs.samples import chunks
from icswidget.inputs.sources import Lazy, Source
from icswidget.models.batches import ModelError
from icswidget.models.outputs import Reader
from icswidget.models.private import plain_torch
from icswidget.support.statistics import Array, sign_flip_p, t_test
from icswidget.support.workers import spread

_ROUNDING, _MOST_ROUNDING = 5e-6, 1e-4  # float32 moves by this share with the rest of the batch; and a cap on that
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
    def of(cls, logits: torch.Tensor, reader: Reader, target: int) -> "Outputs":
        return cls(
            reader.value(logits, target).numpy(), reader.log_odds(logits, target).numpy(), logits.argmax(1).numpy()
        )


@dataclass(frozen=True)
class Passes:
    """The logits of a few items. This is what goes to workers."""

    logits: Callable[[Source], Any]

    def __call__(self, items: Source) -> torch.Tensor:
        try:
            with plain_torch():
                logits = torch.as_tensor(self.logits(items)).double()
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


@dataclass(frozen=True)
class Measurer:
    passes: Passes
    reader: Reader
    feeder: Feeder
    rows: int  # how many items to run at once
    executor: Any
    seed: int
    advance: Callable[[int], None]

    def stream(self, source: Source, wanted: Array | Lazy | None = None) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Positions with their logits. An entry of `wanted` is looked at only after its item has been read."""
        size = min(self.rows, _DECODED) if source.modality.slow_to_decode else self.rows
        size = size if self.executor is None else max(1, min(size, len(source) // 16))
        sent: deque[list[int]] = deque()

        def tasks() -> Iterator[Source]:
            for part in chunks(len(source), size):
                items = _portable(source, list(part))
                kept = [i for i, index in enumerate(part) if wanted is None or wanted[index]]
                self.advance(len(part) - len(kept))
                if kept:
                    sent.append([part[i] for i in kept])
                    yield items if len(kept) == len(part) else _portable(items, kept)

        local = (self.passes(task) for task in tasks())
        with closing(local if self.executor is None else spread(self.passes, tasks(), self.executor)) as answers:
            for logits in answers:
                self.advance(len(logits))
                yield sent.popleft(), logits

    def measure(
        self, edit: Edit, edited: Edited, before: Outputs, target: int, among: list[int] | None = None
    ) -> tuple[Effect, Outputs]:
        """The effect, and the outputs after the edit. An example that the edit leaves alone is not run again.

        `among` has the positions of the examples that `before` is of, if they are only some.
        """
        source, altered = edited.source, edited.altered
        wanted = altered if among is None else Lazy(len(among), lambda i: altered[among[i]])
        after = Outputs(*(values.copy() for values in before))
        finite = np.nan_to_num(before.log_odds, posinf=0, neginf=0)
        typical, deviation = np.abs(finite).mean(), finite.std()
        for positions, logits in self.stream(source if among is None else source.part(among), wanted):
            found = Outputs.of(logits, self.reader, target)
            # The log-odds are the target's logit less that of all the others together, so those two set the rounding.
            scale = np.maximum(np.abs(logits[:, target].numpy()) + np.abs(found.log_odds), typical)
            rounding = np.minimum(_ROUNDING * scale, _MOST_ROUNDING * max(1.0, deviation))
            moved = ~np.isclose(found.log_odds, before.log_odds[positions], rtol=0, atol=rounding)
            rows = np.array(positions)[moved]
            after.value[rows], after.log_odds[rows] = found.value[moved], found.log_odds[moved]
            after.predicted[positions] = found.predicted
        if self.reader.exclusive:
            changed = np.mean(before.predicted != after.predicted)
        else:
            changed = np.nan if self.reader.kind == "raw" else np.mean((before.value > 0.5) != (after.value > 0.5))
        local = before.value - after.value
        with np.errstate(invalid="ignore"):  # the log-odds may be infinite
            log_odds = float(np.mean(before.log_odds - after.log_odds))
        effect = Effect(
            "measured",
            local,
            np.array(wanted, float),
            *paired_test(local, self.seed, np.inf if self.reader.kind == "raw" else 1.0),
            log_odds,
            changed=float(changed),
            action=edit._action,
            columns=edit._columns,
            previews=Previews(edited.source, self.feeder),
        )
        return effect, after


def _portable(source: Source, positions: list[int]) -> Source:
    if source.table is None:
        return source.take(positions).portable()
    return as_source(source.table.iloc[positions], source.title)


def paired_test(differences: Array, seed: int, bound: float) -> tuple[float, float, float]:
    """The interval of the mean, and its p-value. Both a t-test and a permutation test must find it."""
    n, mean = len(differences), float(differences.mean())
    if n == 1:
        return mean, mean, 1.0
    low, high, p = t_test(mean, float(differences.std(ddof=1)) / n**0.5, n - 1)
    if np.count_nonzero(differences) <= _FLIPPED:
        p = max(p, sign_flip_p(differences, seed))
    return max(low, -bound), min(high, bound), p
