"""Reading torch's datasets, whose random transforms must neither vary nor draw from the user's stream."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from icswidget.data.identity import digest
from icswidget.support.randomness import may_borrow, seeded_draws
from icswidget.support.spool import Spool


class Repeatable(Sequence[Any]):
    """A dataset that gives the same item each time: what it draws is seeded by the item's position.

    Items that cannot be made again are kept on disk: those of a dataset with a generator of its own, and for use in the
    background, where only torch's draws can be seeded, those that draw from Python or NumPy.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._length = dataset, len(dataset)
        self._steady: set[int] = set()  # these draw nothing
        self._unseedable: set[int] = set()  # these draw from Python or NumPy
        self._spool, self._kept = Spool(), dict[int, int]()
        self._varies = any(len({digest(self._draw(i)) for _ in range(4)}) > 1 for i in range(min(3, self._length)))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if index in self._kept and (self._varies or not may_borrow()):
            return self._spool.read(self._kept[index])
        if index in self._steady and not self._varies:
            return self._dataset[index]
        item = self._draw(index)
        if index not in self._kept and (self._varies or index in self._unseedable):
            self._kept[index] = self._spool.write(item)
        return item

    def _draw(self, index: int) -> Any:
        with seeded_draws(index):
            before, item, after = _generators(), self._dataset[index], _generators()
        if may_borrow() and before == after:
            self._steady.add(index)
        elif may_borrow() and before[:2] != after[:2]:
            self._unseedable.add(index)
        return item


def _generators() -> tuple[Any, ...]:
    legacy: Any = np.random.get_state()
    return random.getstate(), (legacy[1].tobytes(), *legacy[2:]), torch.get_rng_state().numpy().tobytes()
