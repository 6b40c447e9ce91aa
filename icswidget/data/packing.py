"""Which parts of an item go to which arguments of the model, which is its label, and which are left over.

It is decided once for a dataset, from its first item and the model's arguments. Every other item must be packed alike.
"""

import inspect
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from icswidget.data.pictures import to_rgb

Place = tuple[Any, ...]  # the keys and positions that lead to a part of an item
LABEL_KEYS = ("label", "labels", "target", "y")
_MOST_UNNAMED = 8  # inputs that are offered to a function of *args alone
_FEWEST_FRAMES = 3  # two pictures might be a picture and its mask


@dataclass(frozen=True)
class Arguments:
    """What a model says of its inputs and classes before it has run. The defaults stand for an unknown model."""

    names: tuple[str, ...] = ()  # those that can be given by name
    positional: tuple[str, ...] = ()  # the keys in a sample of those that can be given by position, in order
    required: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()  # the optional ones that an item's unnamed part might be meant for
    takes_any_name: bool = True
    conventional: bool = False  # it is Hugging Face's, whose optional arguments are never meant by position
    class_names: Collection[str] = ()
    channels: int | None = None  # that its first convolution of pictures takes

    @classmethod
    def of(cls, signature: inspect.Signature) -> Self:
        kinds = inspect.Parameter
        parameters = signature.parameters.values()
        names, positional, required, spare = list[str](), list[str](), list[str](), list[str]()
        for parameter in parameters:
            if parameter.kind in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD):
                continue
            if parameter.kind is kinds.POSITIONAL_ONLY:
                key = _unnamed_key(len(positional))
            else:
                key = parameter.name
                names.append(key)
                if parameter.default is None:
                    spare.append(key)
            if parameter.kind is not kinds.KEYWORD_ONLY:
                positional.append(key)
            if parameter.default is parameter.empty:
                required.append(key)
        used_kinds = {parameter.kind for parameter in parameters}
        if kinds.VAR_POSITIONAL in used_kinds and not names and not positional:
            positional = [_unnamed_key(position) for position in range(_MOST_UNNAMED)]
            spare = positional[1:]
        return cls(tuple(names), tuple(positional), tuple(required), tuple(spare), kinds.VAR_KEYWORD in used_kinds)

    @property
    def first(self) -> str:
        """The name of the argument that a lone input goes to."""
        return self.positional[0] if self.positional else ""


def _unnamed_key(position: int) -> str:
    """Give a sample's key for an argument that has no name."""
    return f"#{position + 1}" if position else ""


@dataclass(frozen=True)
class Packing:
    """The place of each part within an item."""

    inputs: Mapping[str, Place] = field(default_factory=lambda: {"": ()})  # by the model's argument
    label: Place | None = None
    unused: Sequence[Place] = ()
    pair: bool = False  # the two inputs are a pair of sentences
    as_tuple: bool = False  # the user gave several inputs by position
    remark: str | None = None  # what the user should check
    rate: Place | None = None  # of a recording

    def input_of(self, item: Any) -> Any:
        """Give the item without its label: one input, a pair of sentences, or a dict by the model's arguments."""
        parts = {name: _stack_frames(part_at(item, place)) for name, place in self.inputs.items()}
        if self.pair:
            return tuple(parts.values())
        return parts[""] if list(parts) == [""] else parts

    def as_given(self, inputs: Any) -> Any:
        """Put what `input_of` returned in a tuple, or under the keys that the user gave."""
        if not isinstance(inputs, Mapping) or inputs.keys() != self.inputs.keys():
            return inputs
        if self.as_tuple:
            return tuple(inputs.values())
        return {self._key(name): part for name, part in inputs.items()}

    def from_given(self, item: Any) -> Any:
        """Reverse `as_given`. What does not fit is returned as it is."""
        if self.as_tuple and isinstance(item, tuple | list) and len(item) == len(self.inputs):
            return dict(zip(self.inputs, item, strict=True))
        if isinstance(item, Mapping) and set(item) == set(map(self._key, self.inputs)):
            return {name: item[self._key(name)] for name in self.inputs}
        return item

    def _key(self, name: str) -> str:
        place = self.inputs[name]
        return place[-1] if place and isinstance(place[-1], str) else name

    def asides(self, item: Any, arguments: Arguments, at: Place = ()) -> list[Place]:
        """List the entries that cannot be meant for the model, such as a comment. Items may differ in these."""
        if not isinstance(item, Mapping):
            return self.asides(item[0], arguments, (*at, 0)) if is_packed(item) else []
        asides = []
        for key, part in item.items():
            place = (*at, key)
            if part is None or key in arguments.names or key in LABEL_KEYS or self._is_read(place):
                continue
            if isinstance(part, str) or not arguments.takes_any_name or place in self.unused:
                asides.append(place)
        return asides

    def _is_read(self, place: Place) -> bool:
        """Tell whether the part at this place is read, or holds one that is."""
        return any(read[: len(place)] == place for read in (*self.inputs.values(), self.rate or ()))

    def notes(self, title: str) -> list[str]:
        notes = [unused_note(self.unused, title)] if self.unused else []
        if self.remark:
            notes.append(self.remark)
        return notes


def unused_note(places: Sequence[Place], title: str) -> str:
    parts = ", ".join(map(in_words, places))
    return (
        f"The model is not given {parts} of the items of {title}, as it names no such argument. If it needs "
        f"{'them' if len(places) > 1 else 'that'}, make each item a dict with the argument names of its forward."
    )


def in_words(place: Place) -> str:
    return " of ".join(f"part {key + 1}" if isinstance(key, int) else f"the entry {key!r}" for key in place[::-1])


def part_at(item: Any, place: Place) -> Any:
    for key in place:
        if isinstance(key, str):
            item = fields_of(item) or item
        item = item[key]
    return item


def fields_of(item: Any) -> dict[str, Any] | None:
    """Give the parts of a named tuple or a dataclass."""
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return dict(zip(item._fields, item, strict=True))
    if is_dataclass(item) and not isinstance(item, Mapping | type):
        return {member.name: getattr(item, member.name) for member in fields(item)}
    return None


def by_name(item: Any, arguments: Arguments) -> Any:
    """Make a dict of a dataclass, or of a named tuple whose names say more than their order. Leave anything else."""
    parts = fields_of(item)
    if not parts:
        return item
    if not isinstance(item, tuple):
        return parts
    first, *others = parts
    meaningful = (*arguments.names, *LABEL_KEYS)
    if first == arguments.first:
        names_matter = any(name in meaningful for name in others)
    else:
        names_matter = first in meaningful or any(name in arguments.names for name in others)
    return parts if names_matter else item


def tuple_like(original: Any, parts: Iterable[Any]) -> tuple[Any, ...]:
    """Make a tuple with the names of `original`, if that has any."""
    return original._make(parts) if hasattr(original, "_make") else tuple(parts)


def outline(item: Any, ignored: Collection[Place] = (), at: Place = ()) -> Any:
    """Give a value that is equal for items that are packed alike."""
    if isinstance(item, Mapping):
        present = [key for key, part in item.items() if part is not None or key in LABEL_KEYS]
        return sorted(str(key) for key in present if (*at, key) not in ignored)
    if not is_packed(item):
        return None
    return [outline(item[0], ignored, (*at, 0))] + [None] * (len(item) - 1)


def is_packed(item: Any) -> bool:
    """Tell whether this is a tuple or a list of different parts, and not one input."""
    return isinstance(item, tuple | list) and not is_numbers(item) and not is_frames(item)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.bool_) or getattr(value, "ndim", None) == 0


def is_numbers(value: Any) -> bool:
    """Tell whether this is an array written as lists."""
    if not isinstance(value, list | tuple):
        return False
    if all(map(is_number, value)):
        return True
    return isinstance(value, list) and all(is_numbers(part) and len(part) == len(value[0]) for part in value)


def is_frames(value: Any) -> bool:
    """Tell whether this is a video written as a list of raw pictures."""
    if not isinstance(value, list) or len(value) < _FEWEST_FRAMES:
        return False
    form = _picture_form(value[0])
    return form is not None and all(_picture_form(frame) == form for frame in value)


def _picture_form(part: Any) -> tuple[Any, ...] | None:
    if isinstance(part, Image.Image):
        return part.size, part.mode
    if isinstance(part, np.ndarray) and part.dtype == np.uint8 and part.ndim in (2, 3):
        return part.shape
    return None


def _stack_frames(part: Any) -> Any:
    if not is_frames(part):
        return part
    if isinstance(part[0], Image.Image):
        return np.stack([np.array(to_rgb(frame)) for frame in part])
    return np.stack([np.atleast_3d(frame) for frame in part])
