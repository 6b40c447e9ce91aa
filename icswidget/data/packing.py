"""Which parts of an item go to the model, which is its label, and which are left over.

It is decided once for a source, from its first item and the model's arguments. Every other item must be packed alike.
"""

import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import reduce
from typing import Any

import numpy as np
from PIL import Image

from icswidget.data.arguments import Arguments
from icswidget.data.pictures import to_rgb

Place = tuple[Any, ...]  # the keys and positions that lead to a part of an item
LABEL_KEYS = ("label", "labels", "target", "y")


@dataclass(frozen=True)
class Packing:
    inputs: Mapping[str, Place] = field(default_factory=lambda: {"": ()})  # by the model's argument
    label: Place | None = None
    unused: Sequence[Place] = ()
    pair: bool = False  # the two inputs are a pair of sentences
    as_tuple: bool = False  # the user gave several inputs by position
    remark: str | None = None  # what the user should check
    rate: Place | None = None  # of a recording

    def input_of(self, item: Any) -> Any:
        """The item without its label: one input, a pair of sentences, or a dict by the model's arguments."""
        parts = {name: _stacked(part_at(item, place)) for name, place in self.inputs.items()}
        return tuple(parts.values()) if self.pair else parts[""] if list(parts) == [""] else parts

    def as_given(self, inputs: Any) -> Any:
        """What `input_of` returned, in a tuple or under the keys that the user gave."""
        if not isinstance(inputs, Mapping) or inputs.keys() != self.inputs.keys():
            return inputs
        return tuple(inputs.values()) if self.as_tuple else {self._key(name): part for name, part in inputs.items()}

    def from_given(self, given: Any) -> Any:
        """The reverse of `as_given`. What does not fit is returned as it is."""
        if self.as_tuple and isinstance(given, tuple | list) and len(given) == len(self.inputs):
            return dict(zip(self.inputs, given, strict=True))
        if isinstance(given, Mapping) and set(given) == set(map(self._key, self.inputs)):
            return {name: given[self._key(name)] for name in self.inputs}
        return given

    def _key(self, name: str) -> str:
        place = self.inputs[name]
        return place[-1] if place and isinstance(place[-1], str) else name

    @property
    def _read(self) -> set[Place]:
        """The places that are read, and those that lead to them."""
        return {place[: end + 1] for place in (*self.inputs.values(), self.rate or ()) for end in range(len(place))}

    def asides(self, item: Any, arguments: Arguments, at: Place = ()) -> list[Place]:
        """The entries that cannot be meant for the model, such as a comment. Items may differ in these."""
        if not isinstance(item, Mapping):
            return self.asides(item[0], arguments, (*at, 0)) if is_packed(item) else []
        return [
            (*at, key)
            for key, part in item.items()
            if part is not None
            and (*at, key) not in self._read
            and key not in (*arguments.names, *LABEL_KEYS)
            and (isinstance(part, str) or not arguments.takes_any_name or (*at, key) in self.unused)
        ]

    def notes(self, title: str) -> list[str]:
        parts = ", ".join(map(in_words, self.unused))
        left_over = (
            f"The model is not given {parts} of the items of {title}, as it names no such argument. If it needs "
            f"{'them' if self.unused[1:] else 'that'}, make each item a dict with the argument names of its forward."
        )
        return [*([left_over] if self.unused else []), *([self.remark] if self.remark else [])]


def part_at(item: Any, place: Place) -> Any:
    return reduce(lambda part, key: ((isinstance(key, str) and fields_of(part)) or part)[key], place, item)


def fields_of(item: Any) -> dict[str, Any] | None:
    """The parts of a named tuple or a dataclass."""
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return dict(zip(item._fields, item, strict=True))
    if is_dataclass(item) and not isinstance(item, Mapping | type):
        return {one.name: getattr(item, one.name) for one in fields(item)}
    return None


def by_name(item: Any, arguments: Arguments) -> dict[str, Any] | None:
    """The parts of a dataclass, or of a named tuple whose names say more than their order does."""
    if not (found := fields_of(item)) or not isinstance(item, tuple):
        return found
    first, *others = found
    known = (*arguments.names, *LABEL_KEYS) if first == arguments.first else arguments.names
    misplaced = first != arguments.first and first in (*known, *LABEL_KEYS)
    return found if misplaced or any(name in known for name in others) else None


def tuple_like(old: Any, parts: Iterable[Any]) -> tuple[Any, ...]:
    """With the names of `old`, if it has any."""
    return old._make(parts) if hasattr(old, "_make") else tuple(parts)


def in_words(place: Place) -> str:
    return " of ".join(f"part {key + 1}" if isinstance(key, int) else f"the entry {key!r}" for key in place[::-1])


def outline(item: Any, ignored: Collection[Place] = (), at: Place = ()) -> Any:
    """Equal for items that are packed alike."""
    if isinstance(item, Mapping):
        present = [key for key, part in item.items() if part is not None or key in LABEL_KEYS]
        return sorted(str(key) for key in present if (*at, key) not in ignored)
    return [outline(item[0], ignored, (*at, 0)), *[None] * (len(item) - 1)] if is_packed(item) else None


def is_numbers(value: Any) -> bool:
    """Whether this is an array written as lists."""
    if not isinstance(value, list | tuple):
        return False
    if all(isinstance(part, numbers.Number | np.bool_) or getattr(part, "ndim", None) == 0 for part in value):
        return True
    return isinstance(value, list) and all(is_numbers(part) and len(part) == len(value[0]) for part in value)


def is_packed(item: Any) -> bool:
    return isinstance(item, tuple | list) and not is_numbers(item) and not is_frames(item)


def is_frames(value: Any) -> bool:
    """Whether this is a video written as a list of raw pictures. Two might be a picture and its mask."""

    def form(part: Any) -> Any:
        if isinstance(part, Image.Image):
            return part.size, part.mode
        return isinstance(part, np.ndarray) and part.dtype == np.uint8 and part.ndim in (2, 3) and part.shape

    return (
        isinstance(value, list) and len(value) > 2 and all(form(one) and form(one) == form(value[0]) for one in value)
    )


def _stacked(part: Any) -> Any:
    if not is_frames(part):
        return part
    return np.stack([np.array(to_rgb(one)) if isinstance(one, Image.Image) else np.atleast_3d(one) for one in part])
