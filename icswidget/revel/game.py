"""The model as a function of masks. Each distinct mask runs once."""

from collections.abc import Callable
from time import perf_counter

import numpy as np
import torch

from icswidget.inputs.masking import Masked
from icswidget.models.boxes.base import BlackBox
from icswidget.support.cache import Cache
from icswidget.support.statistics import Array

CACHE_BYTES = 256 * 2**20


class Game:
    def __init__(self, box: BlackBox, masked: Masked, center: bool, name: str) -> None:
        self.box, self.masked, self.center, self.name = box, masked, center, name
        self.passes = 0
        self.seconds = 0.0
        self._cache: Cache[Array] = Cache(CACHE_BYTES)
        self._size = box.size(masked.render(np.ones((1, masked.count), dtype=bool)))

    def __call__(self, masks: Array, ran: Callable[[int], None] = lambda _: None) -> Array:
        """Logits (m, C) for boolean masks (m, F). `ran` hears of each batch that the model runs."""
        keys = keys_of(masks)
        first = {key: row for row, key in reversed(list(enumerate(keys)))}
        found = {key: self._cache.get(key) for key in first}
        todo = sorted(first[key] for key, logits in found.items() if logits is None)

        def work(part: slice) -> int:
            began = perf_counter()
            for row, values in zip(todo[part], self._evaluate(masks[todo[part]]), strict=True):
                found[keys[row]] = values
                self._cache.put(keys[row], values, values.nbytes + len(keys[row]) + 300)
            self.seconds += perf_counter() - began
            return part.stop - part.start

        for count in self.box.batches.run(len(todo), lambda: self.box.rows(self._size), work):
            self.passes += count
            ran(count)
        return np.array([found[key] for key in keys]).reshape(len(keys), self.box.classes)

    def _evaluate(self, masks: Array) -> Array:
        try:
            logits = self.box.logits(self.masked.render(masks), self.name if masks.all() else "a masked example")
        except ValueError as error:
            if masks.all() or isinstance(error, MemoryError):
                raise
            remedy = f" ({self.masked.other_fill})" if self.masked.other_fill else ""
            raise ValueError(f"Removing features of {self.name} may need another fill={remedy}. {error}") from error
        if not self.box.reader.bounded and not np.isnan(logits).any():  # minus infinity is a probability of exactly 0
            logits = self.box.reader.zeros.finite(torch.from_numpy(logits)).numpy()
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


class RecordedGame:
    """The function that a method is given. It notes which masks the method asks for."""

    def __init__(self, game: Game, ran: Callable[[int], None]) -> None:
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
