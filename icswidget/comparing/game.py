"""The model as a function of masks. Each distinct mask runs once."""

from collections.abc import Callable
from time import perf_counter

import numpy as np
import torch
from scipy.special import softmax

from icswidget.comparing.details import Answer
from icswidget.comparing.floors import EXACT, FlooredZeros
from icswidget.comparing.untouched import given_as_is, require_same_output
from icswidget.data.dataset import Dataset
from icswidget.data.masking import Masked
from icswidget.models.model import Model
from icswidget.support.cache import Cache
from icswidget.support.statistics import Array

CACHE_BYTES = 256 * 2**20
_AVERAGED_BYTES = 32 * 2**20  # of masks and logits that are held at once


class Game:
    def __init__(self, model: Model, example: Dataset, masked: Masked, center: bool) -> None:
        self.model, self.masked, self.center, self.name = model, masked, center, example.describe(0)
        self.passes = 0
        self.seconds = 0.0
        self._cache: Cache[Array] = Cache(CACHE_BYTES)
        self._probabilities: dict[bytes, Array] = {}
        whole = masked.render(np.ones((1, masked.count), dtype=bool))
        self._size = model.size(whole)
        if not given_as_is(model, example, whole):
            require_same_output(model, example, whole, masked.retyped)

    def __call__(self, masks: Array, ran: Callable[[float], None] = lambda _: None) -> Array:
        """Logits (m, C) for boolean masks (m, F). After each batch, `ran` hears how many masks it was worth."""
        keys = keys_of(masks)
        first = {key: row for row, key in reversed(list(enumerate(keys)))}
        found = {key: self._cache.get(key) for key in first}
        if todo := sorted(first[key] for key, logits in found.items() if logits is None):
            fresh = self._averaged(masks[todo], ran) if self.masked.fills > 1 else self._run(masks[todo], None, ran)
            for row, values in zip(todo, fresh, strict=True):
                found[keys[row]] = values
                self._cache.put(keys[row], values.copy(), values.nbytes + len(keys[row]) + 300)
            self.passes += len(todo)
        return np.array([found[key] for key in keys]).reshape(len(keys), self.model.classes)

    def answer(self, mask: Array) -> Answer:
        """Its probabilities are the model's own: with several fills their mean, and with a 0 left as it is."""
        logits, adapter = self(mask[None])[0], self.model.adapter
        zeros, fills = adapter.zeros, 1 if mask.all() else self.masked.fills
        if fills == 1 and not zeros.met:
            return Answer(mask, logits, softmax(logits))
        if (key := mask.tobytes()) not in self._probabilities:
            rows = None if fills == 1 else np.arange(fills)
            adapter.zeros = FlooredZeros(floor=EXACT)
            try:
                exact = self._run(np.tile(mask, (fills, 1)), rows, lambda _: None)
            finally:
                adapter.zeros = zeros
            self._probabilities[key] = softmax(exact, axis=1).mean(0)
        return Answer(mask, logits, self._probabilities[key])

    def _averaged(self, masks: Array, ran: Callable[[float], None]) -> Array:
        """The mean over the fills. Masks that differ only where a fill equals the example make one input."""
        same, total = np.asarray(self.masked.same), np.zeros((len(masks), self.model.classes))
        at_once = max(1, _AVERAGED_BYTES // (len(masks) * (masks.shape[1] + 8 * self.model.classes)))
        for start in range(0, len(same), at_once):
            rows = np.arange(len(same))[start : start + at_once]
            distinct, places = zip(*(_distinct(masks | same[row]) for row in rows), strict=True)
            counts = list(map(len, distinct))
            worth = len(masks) * len(rows) / len(same) / sum(counts)
            logits = self._run(np.concatenate(distinct), rows.repeat(counts), lambda n: ran(n * worth))  # noqa: B023
            for own, place in zip(np.split(logits, np.cumsum(counts)[:-1]), places, strict=True):
                total += own[place]
        return total / len(same)

    def _run(self, masks: Array, rows: Array | None, ran: Callable[[float], None]) -> Array:
        """`rows` chooses each mask's fill, where there are several."""
        logits = np.empty((len(masks), self.model.classes))

        def work(part: slice) -> int:
            began = perf_counter()
            logits[part] = self._evaluate(masks[part], () if rows is None else (rows[part],))
            self.seconds += perf_counter() - began
            return part.stop - part.start

        for count in self.model.batches.run(len(masks), lambda: self.model.rows(self._size, rows is not None), work):
            ran(count)
        return logits

    def _evaluate(self, masks: Array, rows: tuple[Array, ...]) -> Array:
        try:
            name = self.name if masks.all() else "a masked example"
            logits = self.model.logits(self.masked.render(masks, *rows), name)
        except ValueError as error:
            if masks.all() or isinstance(error, MemoryError):
                raise
            remedy = f" ({self.masked.other_fill})" if self.masked.other_fill else ""
            raise ValueError(f"Removing features of {self.name} may need another fill={remedy}. {error}") from error
        if (
            not self.model.adapter.bounded and not np.isnan(logits).any()
        ):  # minus infinity is a probability of exactly 0
            logits = self.model.adapter.zeros.finite(torch.from_numpy(logits)).numpy()
        if len(bad := np.flatnonzero(~np.isfinite(logits).all(1))):
            removed = np.flatnonzero(~masks[bad[0]]).tolist()
            raise ValueError(
                f"The model returns NaN or infinity for {self.name} with {len(removed)} features removed "
                f"{removed[:8]}. "
                "Use a fill that it can take, or correct the model."
            )
        return logits - logits.mean(1, keepdims=True) if self.center else logits


def keys_of(masks: Array) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(masks, axis=1)]


def _distinct(masks: Array) -> tuple[Array, Array]:
    """The distinct masks, and the place of each mask among them."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    _, first, places = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return masks[first], places


class RecordedGame:
    """The function that a method is given. It notes which masks the method asks for."""

    def __init__(self, game: Game, ran: Callable[[float], None]) -> None:
        self.kind = game.masked.kind
        self._game, self._ran = game, ran
        self._asked = [np.zeros((0, game.masked.count), dtype=bool)]

    def __call__(self, masks: Array) -> Array:
        masks, count = np.atleast_2d(masks), self._game.masked.count
        if masks.ndim != 2 or masks.shape[1] != count or not ((masks == 0) | (masks == 1)).all():
            raise ValueError(f"A method must ask for masks of shape (m, {count}) that hold 0 or 1, not {masks.shape}.")
        self._asked.append(masks.astype(bool))
        return self._game(self._asked[-1], self._ran)

    def distinct_masks(self) -> Array:
        masks = np.concatenate(self._asked)
        return masks[list({key: row for row, key in enumerate(keys_of(masks))}.values())]
