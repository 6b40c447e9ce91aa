"""Each example's explanations, which go to a temporary file once they are many, so that memory stays flat."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

IN_MEMORY = 32 * 2**20


class Details(Mapping[int, dict[str, Any]]):
    def __init__(self, items: Any = ()) -> None:
        # Unnamed and private to this process, which alone writes and reads it.
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[int, int] = {}
        self._lock = threading.Lock()
        for example, detail in items:
            self.add(example, detail)

    def add(self, example: int, detail: dict[str, Any]) -> None:
        with self._lock:
            place = self._file.seek(0, 2)
            self._file.write(pickle.dumps(detail))
            self._places[example] = place

    def __getitem__(self, example: int) -> dict[str, Any]:
        with self._lock:
            self._file.seek(self._places[example])
            return pickle.load(self._file)

    def __contains__(self, example: object) -> bool:
        return example in self._places

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> tuple[Any, ...]:
        return Details, (list(self.items()),)
