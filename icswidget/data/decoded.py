"""What one job keeps of the user's pictures, so that it need not decode a file again."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from icswidget.data.samples import Sample
from icswidget.support.cache import Cache

_ITEM_BYTES = 64 * 2**20
_LARGE_BYTES = 8 * 2**20
_SAMPLE_BYTES = 192 * 2**20


@dataclass(eq=False)
class Decoded:
    """Entries go by an item's key. They end with the job, since `preprocess` may have changed by the next."""

    items: Cache[Any] = field(default_factory=lambda: Cache(_ITEM_BYTES))
    samples: Cache[tuple[Any, Sample]] = field(default_factory=lambda: Cache(_SAMPLE_BYTES))
    # Is shown each item as it is decoded, to take what it will need of one that is too large to keep.
    listener: Callable[[bytes, Any], object] | None = None
    _met: set[bytes] = field(default_factory=set)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a worker meets each item once

    def keep(self, key: bytes, item: Any, size: int, copy: Callable[[Any], Any]) -> None:
        """To copy a large item takes long, and pushes many others out, so that waits until it is read again."""
        if size <= _LARGE_BYTES or key in self._met:
            self.items.put(key, copy(item), size)
        self._met.add(key)
        if self.listener:
            self.listener(key, item)

    def sample(self, key: Hashable, maker: Any, make: Callable[[], Sample]) -> Sample:
        """Give a copy of what this maker makes of an item. The entry holds the maker, so that no other gets its id."""
        entry = self.samples.get((id(maker), key))
        if entry is None:
            entry = maker, {name: value.clone() for name, value in make().items()}
            self.samples.put((id(maker), key), entry, sum(value.nbytes for value in entry[1].values()))
        return {name: value.clone() for name, value in entry[1].items()}

    def clear(self) -> None:
        self.items.clear()
        self.samples.clear()
        self.listener = None
