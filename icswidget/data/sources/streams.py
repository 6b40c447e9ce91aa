"""Reading torch's datasets and loaders, and generators. What has no random access is read once and kept.

Random transforms must neither vary from one reading to the next, nor draw from the user's generators.
"""

import copy
import numbers
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
    default_collate,
    default_convert,
)

from icswidget.data.identity import digest
from icswidget.data.packing import fields_of, is_frames, tuple_like
from icswidget.support import limits
from icswidget.support.randomness import may_borrow, seeded_draws
from icswidget.support.spool import Spool

_CHECKED_EVERY = 2**24  # bytes that are read between two looks at the free memory
_HEADROOM = 8 * _CHECKED_EVERY  # bytes that must stay free, since the next look comes only later
_CONTAINER_BYTES = 100  # roughly what a list, a tuple or a dict costs besides its parts
_OBJECT_BYTES = 500  # and what a picture or an array costs besides its values
_TRIED_ITEMS = 3  # of a dataset, to see whether it has a generator of its own
_TRIED_DRAWS = 4  # of each, since a random flip often gives the same twice
_RANDOM_SAMPLERS = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)
_READ_LESS = (
    "Pass a Dataset or a list of paths, which are read an item at a time, or a sample such as islice(items, 500)."
)


class Repeatable(Sequence[Any]):
    """A dataset that gives the same item each time: what it draws is seeded by the item's position.

    Items that cannot be made again are kept on disk: those of a dataset with a generator of its own, and for use in the
    background, where only torch's draws can be seeded, those that draw from Python or NumPy.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._length = len(dataset)
        self._steady: set[int] = set()  # these draw nothing
        self._unseedable: set[int] = set()  # these draw from Python or NumPy
        self._spool = Spool()
        self._spooled: dict[int, int] = {}
        self._varies = any(map(self._varies_when_seeded, range(min(_TRIED_ITEMS, self._length))))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if index in self._spooled and (self._varies or not may_borrow()):
            return self._spool.read(self._spooled[index])
        if index in self._steady and not self._varies:
            return self._dataset[index]
        item = self._draw(index)
        if index not in self._spooled and (self._varies or index in self._unseedable):
            self._spooled[index] = self._spool.write(item)
        return item

    def _varies_when_seeded(self, index: int) -> bool:
        return len({digest(self._draw(index)) for _ in range(_TRIED_DRAWS)}) > 1

    def _draw(self, index: int) -> Any:
        with seeded_draws(index):
            before = _generator_states()
            item = self._dataset[index]
            after = _generator_states()
        if may_borrow():
            if before == after:
                self._steady.add(index)
            elif before.python != after.python or before.numpy != after.numpy:
                self._unseedable.add(index)
        return item


class _GeneratorStates(NamedTuple):
    python: Any
    numpy: Any
    torch: bytes


def _generator_states() -> _GeneratorStates:
    legacy: Any = np.random.get_state()
    of_numpy = (legacy[1].tobytes(), *legacy[2:])
    return _GeneratorStates(random.getstate(), of_numpy, torch.get_rng_state().numpy().tobytes())


def collect(stream: Iterable[Any], title: str) -> list[Any]:
    """List the items. A stream that does not state its length might never end, so it has limits of its own."""
    expected = _stated_length(stream)
    holds_its_items = isinstance(stream, list | tuple | set | pd.Series | np.ndarray)
    items: list[Any] = []
    size = 0
    checked_size = 0
    for item in _items(stream, title):
        size += _size(item)
        if len(items) >= expected and (len(items) >= limits.STREAM_ITEMS or size > limits.STREAM_BYTES):
            raise limits.TooLargeError(
                f"Reading {title} was stopped after {len(items):,} items and {size / 1e6:,.0f} MB. The limit for a "
                f"stream of unknown length is {limits.STREAM_ITEMS:,} items or {limits.STREAM_BYTES / 1e6:,.0f} MB. "
                + _READ_LESS
            )
        if not items or size - checked_size > _CHECKED_EVERY:
            coming = max(expected - len(items), 0) * size / (len(items) + 1)
            limits.require_memory(max(coming, _HEADROOM) if items else coming, f"Reading on in {title}", _READ_LESS)
            checked_size = size
        items.append(item if holds_its_items else _copied(item))
    return items


def _stated_length(stream: Any) -> int:
    """Give the most items that it says it has, or 0."""
    with suppress(TypeError, NotImplementedError):
        if not isinstance(stream, DataLoader):
            return len(stream)
        batches = len(stream)
        items = len(cast(Sized, stream.sampler if hasattr(stream.sampler, "__len__") else stream.dataset))
        return items if stream.batch_size is None else min(items, batches * stream.batch_size)
    return 0


def _size(item: Any) -> int:
    item = fields_of(item) or item
    if isinstance(item, Mapping):
        item = list(item.values())
    if isinstance(item, list | tuple):
        return _CONTAINER_BYTES + sum(map(_size, item))
    if isinstance(item, Image.Image):
        return _OBJECT_BYTES + 4 * item.width * item.height
    if isinstance(item, torch.Tensor | np.ndarray):
        return _OBJECT_BYTES + item.nbytes
    return sys.getsizeof(item)


def _copied(item: Any) -> Any:
    """Copy the arrays. A stream may fill the same buffer again, and a small view would keep a large array in memory."""
    if isinstance(item, list):
        return [_copied(part) for part in item]
    if isinstance(item, tuple):
        return tuple_like(item, map(_copied, item))
    item = fields_of(item) or item
    if isinstance(item, Mapping):
        return {key: _copied(part) for key, part in item.items()}
    if isinstance(item, torch.Tensor):
        return item.detach().clone()
    return item.copy() if isinstance(item, np.ndarray) else item


# Loaders.


def drain(stream: Any, title: str) -> tuple[list[Any], Sequence[int | None]]:
    """List the items of one of torch's streams, with the position of each in a loader's dataset if that is known."""
    drawn: list[Any] = []
    if _is_plain_loader(stream) and not isinstance(stream.dataset, IterableDataset):
        stream = copy.copy(stream)
        name = "sampler" if stream.batch_sampler is None else "batch_sampler"
        sampler = _RecordingSampler(getattr(stream, name), drawn)
        vars(stream).update({name: sampler}, in_order=True, persistent_workers=False, _iterator=None)
    with seeded_draws(0):
        items = collect(stream, title)
    positions = list(chain.from_iterable(batch if isinstance(batch, Iterable) else [batch] for batch in drawn))
    if len(positions) == len(items) and all(isinstance(position, numbers.Integral) for position in positions):
        return items, [int(position) for position in positions]
    return items, [None] * len(items)


def shuffles(stream: Any) -> bool:
    """Tell whether it is a loader whose order differs from one round to the next."""
    batch_sampler = getattr(stream, "batch_sampler", None)
    for sampler in (getattr(stream, "sampler", None), batch_sampler, getattr(batch_sampler, "sampler", None)):
        if isinstance(sampler, _RANDOM_SAMPLERS) or getattr(sampler, "shuffle", None) is True:
            return True
    return False


def collates_itself(stream: Any) -> bool:
    """Tell whether it is a loader with a `collate_fn` of the user's, which may prepare, reorder or drop items."""
    return isinstance(stream, DataLoader) and stream.collate_fn not in (default_collate, default_convert)


def _is_plain_loader(stream: Any) -> bool:
    return isinstance(stream, DataLoader) and type(stream).__iter__ is DataLoader.__iter__


def _items(stream: Iterable[Any], title: str) -> Iterator[Any]:
    if not isinstance(stream, DataLoader) or stream.batch_sampler is None:
        return iter(stream)
    if not _is_plain_loader(stream):
        return chain.from_iterable(_unbatched(batch, f"A batch of {title}") for batch in stream)
    loader = copy.copy(stream)
    vars(loader).update(collate_fn=_Uncollated(stream.collate_fn, title), persistent_workers=False, pin_memory=False)
    return chain.from_iterable(loader)


@dataclass(frozen=True)
class _RecordingSampler:
    """Stands in for a loader's sampler, and keeps what its last round drew."""

    sampler: Any
    drawn: list[Any]

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        self.drawn.clear()
        for indices in self.sampler:
            self.drawn.append(indices.tolist() if hasattr(indices, "tolist") else copy.copy(indices))
            yield indices


@dataclass(frozen=True)
class _Uncollated:
    """Stands in for a loader's `collate_fn`. One of the user's own still runs, as it may pad or tokenize."""

    collate: Callable[[list[Any]], Any]
    title: str

    def __call__(self, items: list[Any]) -> list[Any]:
        if self.collate is default_collate:
            return [_with_tensors(item) for item in items]
        batch = self.collate(items)
        is_unchanged = isinstance(batch, list | tuple) and list(map(id, batch)) == list(map(id, items))
        return list(batch) if is_unchanged else _unbatched(batch, f"A batch of {self.title}")


def _with_tensors(item: Any) -> Any:
    """Turn arrays into tensors, as the default collation does."""
    if isinstance(item, tuple):
        return tuple_like(item, map(_with_tensors, item))
    return item if is_frames(item) else default_convert(item)


def _unbatched(batch: Any, what: str) -> list[Any]:
    """List the items of a batch: an array, a list of texts or pictures, or a dict or a tuple of such columns."""
    if not isinstance(batch, tuple):
        batch = fields_of(batch) or batch
    if isinstance(batch, Mapping):
        columns = {}
        for key, part in batch.items():
            columns[repr(key)] = _unbatched(part, what) if isinstance(part, Mapping) else part
        return [dict(zip(batch, row, strict=True)) for row in _rows_across(columns, what)]
    if isinstance(batch, list | tuple) and batch and all(map(_is_column, batch)):
        columns = {}
        for number, part in enumerate(batch, 1):
            columns[f"part {number}"] = _unbatched(part, what) if _holds_columns(part) else part
        return [tuple_like(batch, row) for row in _rows_across(columns, what)]
    return list(batch)


def _rows_across(columns: Mapping[str, Any], what: str) -> list[list[Any]]:
    return [[column[index] for column in columns.values()] for index in range(common_length(columns, what))]


def _is_column(part: Any) -> bool:
    return isinstance(part, Mapping | list | tuple) or getattr(part, "ndim", 0) > 0


def _holds_columns(part: Any) -> bool:
    """Tell whether these are several inputs, as in ((x, lengths), labels), and not one input of each item."""
    if not isinstance(part, list | tuple):
        return isinstance(part, Mapping)
    if not all(getattr(array, "ndim", 0) for array in part):
        return False
    return len({len(array) for array in part}) == 1 and len({(array.ndim, array.dtype) for array in part}) > 1


def common_length(columns: Mapping[str, Any], what: str) -> int:
    """Give the length of the columns, and refuse them if they differ in it."""
    lengths = {name: len(column) if _is_column(column) else None for name, column in columns.items()}
    if len(set(lengths.values())) != 1 or None in lengths.values():
        listed = ", ".join(
            f"{name} has {'one value' if length is None else length}" for name, length in lengths.items()
        )
        raise ValueError(
            f"{what} has parts of different lengths: {listed}. "
            "Give each part one entry for each item, with the batch first."
        )
    return next(iter(lengths.values())) or 0
