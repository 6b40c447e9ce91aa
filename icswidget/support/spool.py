"""Values that go to a temporary file once they are many, so that memory stays flat."""

import pickle
import tempfile
import threading
import weakref
from typing import Any

IN_MEMORY = 32 * 2**20


class Spool:
    """The file has no name, and this process alone writes and reads it."""

    def __init__(self, content: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(content)
        self._lock = threading.Lock()

    def write(self, value: Any) -> int:
        """Returns the place to read it from."""
        with self._lock:
            place = self._file.seek(0, 2)
            self._file.write(pickle.dumps(value))
            return place

    def read(self, place: int) -> Any:
        with self._lock:
            self._file.seek(place)
            return pickle.load(self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._file.seek(0)
            return Spool, (self._file.read(),)
