"""A least-recently-used cache of bytes in a folder, bounded in size, which several processes may share.

Each file starts with a checksum of its name and content. One that was cut off, or written by two processes at once,
therefore reads as missing, and is written again.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from icswidget.support.checks import between
from icswidget.support.progress import warn

_OURS = re.compile(r"[0-9a-f]{32}\.activations")  # no other file is ever counted or removed
_BLOCK = 4096  # a file takes up whole ones
_AFTER_TRIMMING = 0.9  # of the capacity, so that the folder is not listed at every write


class DiskCache:
    def __init__(self, path: Any, gigabytes: float) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise TypeError(f"cache_dir must be the path of a folder, not {path!r}.")
        self.path, self.capacity = Path(path).expanduser().absolute(), 1e9 * between("cache_gb", gigabytes, 0, 1e6)
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"cache_dir is {path}, which is a file. Give the name of a folder.")
        self._size: int | None = None  # as last listed, with what this process has written since
        self._failed = self._too_small = False

    def get(self, key: bytes) -> memoryview | None:
        try:
            data = memoryview(self._file(key).read_bytes())
        except OSError:
            return None
        if data[:16] != _checksum(key, data[16:]):
            return None
        with suppress(OSError):
            os.utime(self._file(key))
        return data[16:]

    def put(self, key: bytes, value: bytes) -> None:
        """A folder that cannot be written to costs a warning, and not the work."""
        if self._failed:
            return
        if (size := _on_disk(16 + len(value))) > self.capacity:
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
        """The size of what is left, once there is this much room."""
        files = []
        for entry in list(os.scandir(self.path)):
            with suppress(FileNotFoundError):  # another process removed it
                if _OURS.fullmatch(entry.name):
                    files.append((entry.stat().st_mtime_ns, _on_disk(entry.stat().st_size), entry.path))
        total = sum(size for _, size, _ in files)
        for _, size, path in sorted(files) if total + room > self.capacity else ():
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
    return -(-size // _BLOCK) * _BLOCK
