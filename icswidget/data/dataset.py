"""A dataset: items of one modality, which stay as they were first read however often they are read again.

A copy is kept of the first 32 MB of the concepts and negatives, and of each set of examples, so a later change to those
does no harm. The rest are read again when needed, and one that has changed raises an error that names it. A saved
result or a page then shows a notice in place of that picture. If a `Dataset` has random transforms that cannot be
repeated, its items are kept in a temporary file.
"""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd
import torch
from PIL import Image

from icswidget.data import pictures
from icswidget.data.decoded import Decoded
from icswidget.data.identity import digest
from icswidget.data.modality import Modality
from icswidget.data.packing import Packing
from icswidget.data.picture_checks import all_at_once
from icswidget.data.pictures import PictureBytes
from icswidget.data.samples import Sample
from icswidget.data.wrappers import Entry, first_repeat
from icswidget.support.progress import Notes, checkpoint, muted, noting, warn

COPIED_BYTES = 32 * 2**20
_QUICK_LOOK = 1000  # items that a quick look for changes compares, so that it never holds up a widget
_QUICK_LOOK_COMPUTED = 16  # the same, where each item runs the user's code
_OBJECT_BYTES = 500  # about what Python spends on any item, beside its data
_TABLE_BYTES = 5000  # the same, for a DataFrame


class ChangedError(ValueError):
    """An item is no longer what it was when it was first read."""


class Lazy(Sequence[Any]):
    """A sequence whose items are made each time that they are asked for."""

    def __init__(self, length: int, fetch: Callable[[int], Any]) -> None:
        self._length = length
        self._fetch = fetch

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < self._length:
            raise IndexError(index)
        return self._fetch(int(index))


@dataclass
class Allowance:
    """The memory that some datasets may spend, between them, on copies of their items."""

    left: int = field(default_factory=lambda: COPIED_BYTES)


@dataclass(eq=False)
class Store:
    """The user's items, with the key of each from when it was first read, and copies of as many as are allowed."""

    items: Sequence[Any]
    private: bool = False  # the items are our own, so they cannot change
    loaded: bool = False  # they are private, and in their modality's own form already
    computed: bool = False  # reading an item runs the user's code
    allowance: Allowance = field(default_factory=lambda: Allowance(0))
    keys: dict[int, bytes] = field(default_factory=dict)
    copies: dict[int, Any] = field(default_factory=dict)
    stamps: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of files, to notice changes without reading
    notes: Notes = field(default_factory=dict)  # the warnings that reading its items has given
    altered: int | None = None  # a computed item that was seen to differ; the background cannot always compute it
    key_of: Callable[[int], bytes] | None = None  # gives the key of a private item without making the item
    decoded: Decoded | None = None  # while a job keeps what it decodes


class Origin(NamedTuple):
    """The folder, list or table that a dataset was made of."""

    differs: Callable[[], bool]  # whether it now has other items
    read: Callable[[], "Dataset"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Nothing is decoded until it is asked for. An item that has changed since then is never passed off as the old."""

    title: str  # names the dataset in messages
    modality: Modality
    places: Sequence[tuple[Store, int]]
    names: Sequence[str]
    labels: Sequence[Any] | None = None
    folders: Sequence[str] | None = None  # for a folder with subfolders: the one that each item is in, or ""
    table: pd.DataFrame | None = None  # all the rows, for one that is made of a DataFrame
    origin: Origin | None = None
    holds_numpy: bool = False  # the user's own functions are then likely to take NumPy arrays
    shuffled: bool = False  # it came from a loader that shuffles, so nothing can be matched to it by position
    packing: Packing = field(default_factory=Packing)  # how the user's items held their inputs
    devices: Mapping[str, torch.device] = field(default_factory=dict)  # where the user's tensors were, by argument
    remarks: tuple[str, ...] = ()  # on how it is read, as far as that was known from the start
    entries: Sequence[Entry] | None = None  # for a torch dataset or a loader: where each item comes from
    transformed: bool = False  # it comes from a torch dataset that prepares its items itself
    kept_padding: str | None = None  # the side of it that is padded, if the model reads that padding

    @classmethod
    def of(cls, title: str, modality: Modality, store: Store, names: Sequence[str]) -> "Dataset":
        return cls(title, modality, [(store, index) for index in range(len(names))], names)

    @classmethod
    def lazy(cls, title: str, modality: Modality, names: Sequence[str], make: Callable[[int], Any]) -> "Dataset":
        """Items of our own, each of which is made from its position when it is read."""
        return cls.of(title, modality, Store(Lazy(len(names), make), private=True), names)

    def with_keys(self, key_of: Callable[[int], bytes]) -> "Dataset":
        """Items of our own, with keys that are known without making them. Only equal items may share a key."""

        def item_at(index: int) -> Any:
            maker, position = self.places[index]
            return maker.items[position]

        store = Store(Lazy(len(self), item_at), private=True, key_of=key_of)
        return replace(self, places=[(store, index) for index in range(len(self))], origin=None)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def _stores(self) -> list[Store]:
        return list(dict.fromkeys(store for store, _ in self.places))

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the items are read. The remarks name files, so they take precedence."""
        later = dict.fromkeys(note for store in self._stores for note in store.notes)
        return [*self.remarks, *(note for note in later if not self._has_remarked(note))]

    def _has_remarked(self, note: str) -> bool:
        return any(remark.startswith(note) for remark in self.remarks)

    @contextmanager
    def _reading(self, store: Store) -> Iterator[None]:
        """Warnings stay with the items, since later results are made from caches and do not read them again."""
        with muted(), noting() as heard:
            yield
        for note in heard:
            is_new = note not in store.notes
            store.notes[note] = None
            if is_new and not self._has_remarked(note):
                warn(note)

    def read_labels(self) -> list[Any]:
        """A torch dataset gives a label only with its item, so this meets every bad item, and names them all."""
        lazy_labels = self.labels or ()
        labels = []
        errors: list[Exception] = []
        for index in range(len(lazy_labels)):
            checkpoint()
            try:
                labels.append(lazy_labels[index])
            except OSError as error:
                file = self.entries[index].file if self.entries else None
                name = file or self.describe(index)
                errors.append(ValueError(f"Cannot read {name} ({error}). Remove or replace it."))
        if errors:
            raise all_at_once(errors, f"items of {self.title} cannot be read")
        return labels

    def describe(self, index: int) -> str:
        return f"item {self.names[index]!r} of {self.title}"

    def load(self, index: int) -> Any:
        """The item in its modality's own form: an RGB picture, a string, a one-row DataFrame, or tensors."""
        store, position = self.places[index]
        if (kept := _kept(store, position)) is not None:
            return kept
        is_verified = not store.computed or position in store.keys  # a second reading shows a random transform
        copied = position in store.copies
        item = self._content(index)
        if copied or isinstance(item, PictureBytes):
            with self._reading(store):
                item = self.modality.load(item, self.describe(index))
        if (decoded := store.decoded) and is_verified:
            decoded.keep(self.key(index), item, _size(item), _copy)
        return item

    def prepared(self, index: int, maker: Any, setting: Hashable, make: Callable[[], Sample]) -> Sample:
        """What `make` gives for an item, which is kept by its `maker` and their `setting` during `decoding_once`."""
        decoded = self.places[index][0].decoded
        if decoded is None or not self.modality.slow_to_decode or self.modality.takes_named_preprocess:
            return make()
        return decoded.sample((self.key(index), setting), maker, make)

    @contextmanager
    def decoding_once(self, decoded: Decoded | None = None) -> Iterator[None]:
        """Keep the items that are slow to read, within a bound. Whoever gives `decoded` can use it again."""
        modality = self.modality
        free = [store for store in self._stores if store.decoded is None]
        stores = [store for store in free if modality.slow_to_decode or (store.computed and modality.model_ready)]
        decoded = decoded or Decoded()
        for store in stores:
            store.decoded = decoded
        try:
            yield
        finally:
            for store in stores:
                store.decoded = None

    @property
    def decoded(self) -> Decoded | None:
        return self.places[0][0].decoded

    def as_given(self, index: int, loaded: Any) -> Any:
        """A copy of an item in the form in which the user gave it. `loaded` is the item, and stands for a file."""
        store, position = self.places[index]
        item = loaded if isinstance(loaded, pd.DataFrame) else store.items[position]
        if isinstance(item, Path | PictureBytes):
            return np.array(loaded) if self.holds_numpy else _copy(loaded)
        if item is not loaded and digest(self.modality.load(item, self.describe(index))) != digest(loaded):
            raise self._refusal(index, "has changed")
        if isinstance(item, Mapping):
            item = {name: loaded[name] if isinstance(part, Path) else part for name, part in item.items()}
        return self.packing.as_given(_copy(item))

    def type_given(self, index: int) -> type:
        """The type in which the user gave an item."""
        store, position = self.places[index]
        return type(store.items[position])

    def file(self, index: int) -> Path | None:
        store, position = self.places[index]
        if store.computed:
            return None
        item = store.items[position]
        return item if isinstance(item, Path) else None

    def files(self) -> list[Path] | None:
        """Each item's file, if all are known."""
        if self.entries and self.entries[0].file:
            files = [entry.file for entry in self.entries]
        elif self.file(0):
            files = [self.file(index) for index in range(len(self))]
        else:
            return None
        return None if None in files else [file for file in files if file]

    @property
    def holds_pictures(self) -> bool:
        """Whether the items are so large that no two are equal by chance, unlike two people's rows or short texts."""
        if self.modality.model_ready:
            return getattr(self.load(0), "ndim", 0) > 1
        return self.modality.slow_to_decode

    def copies(self) -> np.ndarray:
        """A number for each item, which exact copies of a picture share."""
        if not self.holds_pictures:
            return np.arange(len(self))
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(self.key(index), len(numbers)) for index in range(len(self))])

    def require_no_repeats(self) -> None:
        """Refuse examples that a sampler has drawn twice, since each counts as evidence."""
        if repeat := first_repeat(self.entries or ()):
            place, different = repeat
            raise ValueError(
                f"The {len(self):,} items of {self.title} are only {different:,} different ones: a sampler or a subset "
                f"draws copies, such as item {place}. Each copy would count as a new example. Pass the dataset "
                "itself, or a loader with no sampler."
            )

    def require_order(self, other: str) -> None:
        if self.shuffled:
            raise ValueError(
                f"The loader of {self.title} shuffles, so its items cannot be matched to {other}. "
                "Pass its dataset, or use shuffle=False."
            )

    def key(self, index: int, of_copy: Callable[[], bytes] | None = None) -> bytes:
        """The item's key, which is equal only for items with the same content. A copy's key spares reading it again."""
        store, position = self.places[index]
        if self.known_key(index) is None:
            store.keys.setdefault(position, of_copy() if of_copy and store.private else _key(self._content(index)))
        return store.keys[position]

    def known_key(self, index: int) -> bytes | None:
        """The item's key, if that is known without reading the item."""
        store, position = self.places[index]
        if store.key_of and position not in store.keys:
            store.keys[position] = store.key_of(position)
        return store.keys.get(position)

    def _present(self, index: int) -> Any:
        """The item as it is now: the bytes of a file, or else the item loaded."""
        store, position = self.places[index]
        if store.loaded:
            return store.items[position]
        with self._reading(store):
            item = store.items[position]
            if isinstance(item, Path):
                return PictureBytes(str(item), item.read_bytes())
            return item if isinstance(item, PictureBytes) else self.modality.load(item, self.describe(index))

    def _content(self, index: int) -> Any:
        """The item as it was first read."""
        store, position = self.places[index]
        if store.private:
            return self._present(index)
        if position in store.copies:
            return store.copies[position]
        try:
            stamp = None if store.computed else _stamp(store.items[position])
            content = self._present(index)
        except FileNotFoundError:
            raise self._refusal(index, "is gone") from None
        key = _key(content)
        if store.keys.setdefault(position, key) != key:
            raise self._refusal(index, "has changed")
        if stamp:
            store.stamps[position] = stamp
        size = _size(content)
        if size <= store.allowance.left:
            store.allowance.left -= size
            store.copies[position] = _copy(content)
        return content

    def _refusal(self, index: int, how: str) -> ChangedError:
        message = (
            f"The {self.describe(index)} {how} since it was first read, and it is needed again. Put it back, or start "
            "from the data as it is now: press Refresh in the widget, or make a new explainer."
        )
        store, _ = self.places[index]
        if store.computed:
            message += " If the dataset has random transforms, turn them off."
        return ChangedError(message)

    def keep_copies(self, allowance: Allowance) -> None:
        """Copy items as they are first read, so that they outlast a change to the user's data."""
        for store in self._stores:
            store.allowance = allowance

    def changed_item(self, quickly: bool = False) -> str | None:
        """An item that differs from its first reading. A quick look trusts files' dates, and samples many items."""
        most = len(self)
        if quickly:
            most = _QUICK_LOOK_COMPUTED if self.places[0][0].computed else _QUICK_LOOK
        for index in range(0, len(self), math.ceil(len(self) / most)):
            try:
                if self._has_changed(index, quickly):
                    return self.describe(index)
            except Exception:  # what can no longer be read has changed
                return self.describe(index)
        return None

    def _has_changed(self, index: int, trust_dates: bool) -> bool:
        store, position = self.places[index]
        if store.private or position not in store.keys:
            return False
        if position != store.altered:
            if trust_dates and position in store.stamps and store.stamps[position] == _stamp(store.items[position]):
                return False
            if _key(self._present(index)) == store.keys[position]:
                return False
        store.altered = position if store.computed else None
        return True

    def change(self, quickly: bool = False) -> str | None:
        """What has changed: an item, or the folder, list or table that the items came from."""
        if item := self.changed_item(quickly):
            return item
        return self.title if self.origin and self.origin.differs() else None

    def renewed(self, refreshing: bool = True) -> "Dataset":
        """The data as it is now if it has changed, and otherwise this very dataset.

        Short of `refreshing`, only a changed item counts, and data that can no longer be read stays as it was.
        """
        if not self.origin:
            return self
        if refreshing:
            return self.origin.read() if self.change() else self
        if self.changed_item():
            with suppress(OSError, ValueError):
                return self.origin.read()
        return self

    def take(self, indices: Iterable[int]) -> "Dataset":
        chosen = list(indices)
        return replace(
            self,
            places=[self.places[index] for index in chosen],
            names=[self.names[index] for index in chosen],
            shuffled=False,
            labels=None,
            folders=None,
            table=None,
            origin=None,
            entries=None,
        )

    def part(self, indices: Sequence[int]) -> "Dataset":
        """As `take`, but the rows of a table stay one table."""
        return replace(self.take(indices), table=None if self.table is None else self.table.iloc[list(indices)])

    def portable(self) -> "Dataset":
        """A copy that holds its items and nothing else: it depends on no file and on nothing of the user's."""
        return self._holding([_copy(self._content(index), "cpu") for index in range(len(self))])

    def _holding(self, items: list[Any]) -> "Dataset":
        copied = Dataset.of(self.title, self.modality, Store(items, private=True, loaded=True), list(self.names))
        return replace(copied, devices=self.devices, remarks=self.remarks)

    def batch(self) -> "Dataset":
        """As `portable`, for items that are run at once. Whatever is decoded of them here is shared with the job."""
        decoded = self.decoded
        if decoded is None or any(store.decoded is not decoded for store in self._stores):
            return self.portable()
        if self.places[0][0].computed:  # `portable` would compute them again
            copied = self._holding([_copy(self.load(index), "cpu") for index in range(len(self))])
        else:
            copied = self.portable()
        store, _ = copied.places[0]
        store.keys = {index: self.key(index) for index in range(len(self))}
        store.decoded = decoded
        return copied

    def __add__(self, other: "Dataset") -> "Dataset":
        if other.modality.name != self.modality.name:
            raise TypeError(f"Cannot add {other.modality.name}s to {self.title}, which holds {self.modality.name}s.")
        return replace(self.take(()), places=[*self.places, *other.places], names=[*self.names, *other.names])


def _kept(store: Store, position: int) -> Any:
    """Give a copy of the item if the job has kept it, and otherwise None."""
    decoded = store.decoded
    item = decoded.items.get(store.keys.get(position)) if decoded else None
    return None if item is None else _copy(item)


def _key(content: Any) -> bytes:
    return digest(content.data if isinstance(content, PictureBytes) else content)


def _stamp(item: Any) -> tuple[int, ...] | None:
    return pictures.stamp(item) if isinstance(item, Path) else None


def _size(content: Any) -> int:
    if isinstance(content, dict):
        return sum(map(_size, content.values()))
    if isinstance(content, pd.DataFrame):
        return _TABLE_BYTES + int(content.memory_usage(deep=True).sum())
    if isinstance(content, PictureBytes):
        return _OBJECT_BYTES + len(content.data)
    if isinstance(content, Image.Image):
        return _OBJECT_BYTES + 4 * content.width * content.height
    if isinstance(content, tuple):
        return sum(map(_size, content))
    if isinstance(content, str):
        return _OBJECT_BYTES + len(content)
    return _OBJECT_BYTES + getattr(content, "nbytes", 0)


def _copy(content: Any, device: str | None = None) -> Any:
    if isinstance(content, pd.DataFrame):
        return cloudpickle.loads(cloudpickle.dumps(content))  # its own `copy` shares the arrays in its cells
    if isinstance(content, Mapping):
        return {key: _copy(value, device) for key, value in content.items()}
    if isinstance(content, torch.Tensor):
        return content.detach().to(device, copy=True)
    if isinstance(content, list):
        return copy.deepcopy(content)
    return content.copy() if isinstance(content, Image.Image | np.ndarray | pd.Series) else content
