"""Least-recently-used caches: one of any values in memory, and one of bytes in a folder."""

import math
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import xxhash

from icswidget.support.checks import between
from icswidget.support.progress import warn

V = TypeVar("V")
_OURS = re.compile(r"[0-9a-f]{32}\.activations")  # no other file is ever counted or removed
_BLOCK = 4096  # a file takes up whole ones
_AFTER_TRIMMING = 0.9  # of the capacity, so that the folder is not listed at every write
_CHECKSUM = 16  # bytes


class Cache(Generic[V]):
    """Its capacity is in the unit of the entries' sizes: bytes, or a count if each has the default size of 1."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: V, size: int = 1) -> None:
        """Add an entry, unless the key has one. The latest entry stays even if it is over the capacity."""
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size
                self.size += size
            while self.size > self.capacity and len(self._entries) > 1:
                _, (_, freed) = self._entries.popitem(last=False)
                self.size -= freed

    def get_or_make(self, key: Hashable, make: Callable[[], V], size: int = 1) -> V:
        value = self.get(key)
        if value is None:
            value = make()
            self.put(key, value, size)
        return value

    def items(self) -> list[tuple[Any, V]]:
        """List the keys and values, with the least recently used first."""
        with self._lock:
            return [(key, value) for key, (value, _) in self._entries.items()]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.size = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker starts with an empty cache.
        return type(self), (self.capacity,)


class DiskCache:
    """A folder of bounded size, which several processes may share.

    Each file starts with a checksum of its name and content. One that was cut off, or written by two processes at
    once, therefore reads as missing, and is written again.
    """

    def __init__(self, path: Any, gigabytes: float) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise TypeError(f"cache_dir must be the path of a folder, not {path!r}.")
        self.path = Path(path).expanduser().absolute()
        self.capacity = 1e9 * between("cache_gb", gigabytes, 0, 1e6)
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"cache_dir is {path}, which is a file. Give the name of a folder.")
        self._size: int | None = None  # as last listed, with what this process has written since
        self._failed = False
        self._too_small = False

    def get(self, key: bytes) -> memoryview | None:
        try:
            data = memoryview(self._file(key).read_bytes())
        except OSError:
            return None
        if data[:_CHECKSUM] != _checksum(key, data[_CHECKSUM:]):
            return None
        with suppress(OSError):
            os.utime(self._file(key))
        return data[_CHECKSUM:]

    def put(self, key: bytes, value: bytes) -> None:
        """A folder that cannot be written to costs a warning, and not the work."""
        if self._failed:
            return
        size = _on_disk(_CHECKSUM + len(value))
        if size > self.capacity:
            if not self._too_small:
                warn(f"One item's activations take {size / 1e9:.2g} GB, so they are not kept. Raise cache_gb.")
            self._too_small = True
            return
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if self._size is None or self._size + size > self.capacity:
                self._size = self._trimmed(size)
            self._file(key).write_bytes(_checksum(key, value) + value)
            self._size += size
        except OSError as error:
            self._failed = True
            cause = f"{self.path.name!r} ({error.strerror})"
            warn(f"Activations cannot be kept in {cause}. Make room there, or choose another.")

    def _file(self, key: bytes) -> Path:
        return self.path / f"{key.hex()}.activations"

    def _trimmed(self, room: int) -> int:
        """Remove the oldest files until there is this much room. Return the size of what is left."""
        files = []
        for entry in list(os.scandir(self.path)):
            with suppress(FileNotFoundError):  # another process removed it
                if _OURS.fullmatch(entry.name):
                    files.append((entry.stat().st_mtime_ns, _on_disk(entry.stat().st_size), entry.path))
        total = sum(size for _, size, _ in files)
        if total + room <= self.capacity:
            return total
        for _, size, path in sorted(files):
            if total + room <= _AFTER_TRIMMING * self.capacity:
                break
            Path(path).unlink(missing_ok=True)
            total -= size
        return total


def _checksum(key: bytes, value: bytes | memoryview) -> bytes:
    state = xxhash.xxh3_128(key)
    state.update(value)
    return state.digest()


def _on_disk(size: int) -> int:
    return math.ceil(size / _BLOCK) * _BLOCK
