"""Loaders, generators and iterable datasets. They have no random access, so their items are read once and kept."""

import copy
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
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

from icswidget.data.packing import fields_of, is_frames, tuple_like
from icswidget.support import limits
from icswidget.support.randomness import seeded_draws

_CHECKED_EVERY = 2**24  # bytes


def collect(stream: Iterable[Any], title: str) -> list[Any]:
    """The items as a list. A stream that does not state its length might never end, so it has limits of its own."""
    expected = _length(stream)
    remedy = (
        "Pass a Dataset or a list of paths, which are read an item at a time, or a sample such as islice(items, 500)."
    )
    items, size, checked = list[Any](), 0, 0
    for item in _items(stream, title):
        size += _size(item)
        if len(items) >= max(expected, limits.STREAM_ITEMS) or (len(items) >= expected and size > limits.STREAM_BYTES):
            raise limits.TooLargeError(
                f"Reading {title} was stopped after {len(items):,} items and {size / 1e6:,.0f} MB. The limit for a "
                f"stream of unknown length is {limits.STREAM_ITEMS:,} items or {limits.STREAM_BYTES / 1e6:,.0f} MB. "
                + remedy
            )
        if not items or size - checked > _CHECKED_EVERY:
            coming = max(expected - len(items), 0) * size / (len(items) + 1)
            limits.require_memory(max(coming, 8 * _CHECKED_EVERY if items else 0), f"Reading on in {title}", remedy)
            checked = size
        items.append(item if isinstance(stream, list | tuple | set | pd.Series | np.ndarray) else _own(item))
    return items


class Drained(NamedTuple):
    items: list[Any]
    positions: Sequence[int | None]  # of each in a loader's dataset, if that is known


def drain(stream: Iterable[Any], title: str) -> Drained:
    """For torch's streams, whose random transforms must neither vary nor draw from the user's generators."""
    drawn: list[Any] = []
    is_plain = isinstance(stream, DataLoader) and type(stream).__iter__ is DataLoader.__iter__
    if is_plain and not isinstance(cast(Any, stream).dataset, IterableDataset):
        stream = copy.copy(stream)
        name = "sampler" if cast(Any, stream).batch_sampler is None else "batch_sampler"
        watched = _Watched(getattr(stream, name), drawn)
        vars(stream).update({name: watched}, in_order=True, persistent_workers=False, _iterator=None)
    with seeded_draws(0):
        items = collect(stream, title)
    positions = [index for batch in drawn for index in (batch if isinstance(batch, Iterable) else [batch])]
    known = len(positions) == len(items) and all(isinstance(index, numbers.Integral) for index in positions)
    return Drained(items, [int(index) for index in positions] if known else [None] * len(items))


@dataclass(frozen=True)
class _Watched:
    """In the place of a loader's sampler. It keeps what its last round drew."""

    sampler: Any
    drawn: list[Any]

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        self.drawn.clear()
        for indices in self.sampler:
            self.drawn.append(indices.tolist() if hasattr(indices, "tolist") else copy.copy(indices))
            yield indices


def shuffles(stream: Any) -> bool:
    """Whether it is a loader whose order differs from one round to the next."""
    batches = getattr(stream, "batch_sampler", None)
    samplers = getattr(stream, "sampler", None), batches, getattr(batches, "sampler", None)
    random = RandomSampler, SubsetRandomSampler, WeightedRandomSampler
    return any(isinstance(sampler, random) or getattr(sampler, "shuffle", None) is True for sampler in samplers)


def collates_itself(stream: Any) -> bool:
    """Whether it is a loader with a `collate_fn` of the user's, which may prepare, reorder or drop items."""
    return isinstance(stream, DataLoader) and stream.collate_fn not in (default_collate, default_convert)


def _length(stream: Any) -> int:
    """The most items that it says it has, or 0."""
    with suppress(TypeError, NotImplementedError):
        if not isinstance(stream, DataLoader):
            return len(stream)
        batches, items = (
            len(stream),
            len(cast(Sized, stream.sampler if hasattr(stream.sampler, "__len__") else stream.dataset)),
        )
        return items if stream.batch_size is None else min(items, batches * stream.batch_size)
    return 0


def _size(item: Any) -> int:
    if isinstance(item := fields_of(item) or item, Mapping | list | tuple):
        return 100 + sum(map(_size, item.values() if isinstance(item, Mapping) else item))
    if isinstance(item, Image.Image):
        return 500 + 4 * item.width * item.height
    return 500 + item.nbytes if isinstance(item, torch.Tensor | np.ndarray) else sys.getsizeof(item)


def _own(item: Any) -> Any:
    """A stream may fill the same buffer again, and a small view would keep a large array in memory."""
    if isinstance(item, list | tuple):
        return list(map(_own, item)) if isinstance(item, list) else tuple_like(item, map(_own, item))
    if isinstance(item := fields_of(item) or item, Mapping):
        return {key: _own(part) for key, part in item.items()}
    return (
        item.detach().clone()
        if isinstance(item, torch.Tensor)
        else item.copy()
        if isinstance(item, np.ndarray)
        else item
    )


@dataclass(frozen=True)
class _Uncollated:
    """In the place of a loader's `collate_fn`. One of the user's own still runs, as it may pad or tokenize."""

    collate: Callable[[list[Any]], Any]
    title: str

    def __call__(self, items: list[Any]) -> list[Any]:
        if self.collate is default_collate:
            return [_converted(item) for item in items]
        batch = self.collate(items)
        unchanged = isinstance(batch, list | tuple) and list(map(id, batch)) == list(map(id, items))
        return list(batch) if unchanged else rows_of(batch, f"A batch of {self.title}")


def _converted(item: Any) -> Any:
    """With tensors for arrays, as the default collation has."""
    if isinstance(item, tuple):
        return tuple_like(item, map(_converted, item))
    return item if is_frames(item) else default_convert(item)


def _items(stream: Iterable[Any], title: str) -> Iterator[Any]:
    if not isinstance(stream, DataLoader) or stream.batch_sampler is None:
        return iter(stream)
    if type(stream).__iter__ is not DataLoader.__iter__:
        return (item for batch in stream for item in rows_of(batch, f"A batch of {title}"))
    loader = copy.copy(stream)
    vars(loader).update(collate_fn=_Uncollated(stream.collate_fn, title), persistent_workers=False, pin_memory=False)
    return (item for batch in loader for item in batch)


def rows_of(batch: Any, what: str) -> list[Any]:
    """The items of a batch, which is an array, a list of texts or pictures, or a dict or a tuple of such columns."""
    batch = batch if isinstance(batch, tuple) else fields_of(batch) or batch
    if isinstance(batch, Mapping):
        columns = {repr(key): rows_of(part, what) if isinstance(part, Mapping) else part for key, part in batch.items()}
    elif isinstance(batch, list | tuple) and batch and all(map(_is_column, batch)):
        columns = {
            f"part {i + 1}": rows_of(part, what) if _holds_columns(part) else part for i, part in enumerate(batch)
        }
    else:
        return list(batch)
    rows = [[column[i] for column in columns.values()] for i in range(common_length(columns, what))]
    return [
        dict(zip(batch, row, strict=True)) if isinstance(batch, Mapping) else tuple_like(batch, row) for row in rows
    ]


def _is_column(part: Any) -> bool:
    return isinstance(part, Mapping | list | tuple) or getattr(part, "ndim", 0) > 0


def _holds_columns(part: Any) -> bool:
    """Whether these are several inputs, as in ((x, lengths), labels), and not one input of each item."""
    if not isinstance(part, list | tuple):
        return isinstance(part, Mapping)
    arrays = all(getattr(one, "ndim", 0) for one in part)
    return arrays and len({len(one) for one in part}) == 1 and len({(one.ndim, one.dtype) for one in part}) > 1


def common_length(columns: Mapping[str, Any], what: str) -> int:
    lengths = {name: len(column) if _is_column(column) else None for name, column in columns.items()}
    if len(set(lengths.values())) != 1 or None in lengths.values():
        listed = ", ".join(f"{name} has {'one value' if n is None else n}" for name, n in lengths.items())
        raise ValueError(
            f"{what} has parts of different lengths: {listed}. "
            "Give each part one entry for each item, with the batch first."
        )
    return next(iter(lengths.values())) or 0
