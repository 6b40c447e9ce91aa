"""Finding how a source's items are packed, from its first item and the model's arguments."""

import numbers
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from icswidget.data.arguments import Arguments
from icswidget.data.packing import (
    LABEL_KEYS,
    Packing,
    Place,
    by_name,
    in_words,
    is_frames,
    is_numbers,
    is_packed,
    part_at,
)

_LOOKED_AT = 64  # items, to see whether some values could all be classes
_RATE = "sampling_rate"
_MOSTLY = 0.6


def _is_array(value: Any) -> bool:
    return is_numbers(value) or is_frames(value) or isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 0


def _is_string(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.bool_) or getattr(value, "ndim", None) == 0


def _is_raw(value: Any) -> bool:
    """Whether `preprocess` may make several inputs of it."""
    picture = isinstance(value, Image.Image) or str(getattr(value, "dtype", "")).endswith("uint8")
    return picture or _is_string(value) or is_frames(value)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def _are_sentences(texts: Sequence[str]) -> bool:
    """Labels have no full stop, and are single words or come again and again."""

    def is_closed(text: str) -> bool:
        return text.rstrip()[-1:] in "\u3002\uff01\uff1f" or (text.rstrip()[-1:] in ".!?" and " " in text.strip())

    different = set(filter(str.strip, texts))
    several_words = sum(" " in text.strip() for text in different)
    seldom_repeat = len(different) > _MOSTLY * len(texts)
    return 2 * sum(map(is_closed, different)) > len(different) or (
        seldom_repeat and 2 * several_words >= len(different)
    )


@dataclass(frozen=True)
class Unpacker:
    """Finds the packing of some items."""

    items: Sequence[Any]
    title: str
    arguments: Arguments
    as_text: bool
    preprocessed: Collection[str]  # the entries that `preprocess` names
    has_rate: bool  # `preprocess` states the sampling rate that it takes
    trial: Callable[[Packing], torch.Tensor | None]  # the model's outputs with this packing, if it runs

    def packing(self) -> Packing:
        return self._of(self.items[0], ())

    def _of(self, item: Any, at: Place) -> Packing:
        if isinstance(item := by_name(item, self.arguments) or item, Mapping):
            return self._of_dict(item, at)
        return self._of_tuple(item, at) if is_packed(item) else Packing({"": at})

    # Dicts.

    def _of_dict(self, item: Mapping[Any, Any], at: Place) -> Packing:
        arguments, label = self.arguments, self._label_key(item)
        present = [key for key, part in item.items() if part is not None and key != label]
        data = {key: item[key] for key in present if key not in LABEL_KEYS or self._is_input(item, key)}
        inside = [key for key, part in data.items() if isinstance(part, Mapping) and _RATE in part]
        if len(inside) == 1 and not any(key in arguments.names for key in data.keys() - inside):
            sound = self._of_dict(item[inside[0]], (*at, inside[0]))
            unused = [*sound.unused, *((*at, key) for key in present if key not in inside)]
            return replace(sound, label=sound.label if label is None else (*at, label), unused=unused)
        rate = (*at, _RATE) if self.has_rate and _RATE in data and _RATE not in arguments.names else None
        if rate:
            del data[_RATE]
            present.remove(_RATE)

        def packed(inputs: Mapping[str, Any], pair: bool = False) -> Packing:
            """`inputs` maps arguments to entries. A lone input for the first argument is given by position."""
            places, name = {name: (*at, key) for name, key in inputs.items()}, next(iter(inputs))
            named = name in self.preprocessed or (name != arguments.first and name in arguments.names)
            if len(places) == 1 and not named and (arguments.positional or not arguments.trial):
                places = {"": places[name]}
            unused = [(*at, key) for key in present if key not in inputs.values()]
            return Packing(places, None if label is None else (*at, label), unused, pair, rate=rate)

        if self.as_text and all(isinstance(data.get(key), str) for key in ("text", "text_pair")):
            return packed({"text": "text", "text_pair": "text_pair"}, pair=True)
        inputs = {key: key for key in (*arguments.names, *self.preprocessed) if key in data}
        arrays = [key for key, part in data.items() if key not in inputs and _is_array(part)]
        strings = [key for key, part in data.items() if key not in inputs and _is_string(part)]
        has_first = arguments.first in inputs or bool(self.preprocessed)
        if arguments.takes_any_name and (has_first or arrays[1:] or (arrays and not arguments.first)):
            inputs |= {key: key for key in arrays}
        elif self._preprocessed_whole(data, inputs, packed):
            inputs = {key: key for key in data}
        elif not inputs or (
            not has_first and (arrays or (strings and (self.as_text or arguments.first in arguments.required)))
        ):
            inputs = {**self._main_input(item, arrays or strings or list(data)), **inputs}
        for key in data if arguments.takes_any_name and not arguments.conventional else ():
            if (
                key not in inputs.values()
                and _is_number(data[key])
                and self._matters(packed({**inputs, key: key}), packed(inputs))
            ):
                inputs[key] = key
        return packed(inputs)

    def _matters(self, wider: Packing, narrower: Packing) -> bool:
        """Whether the model runs with a further input, and its outputs then differ."""
        if (outputs := self.trial(wider)) is None:
            return False
        return (without := self.trial(narrower)) is None or not torch.equal(outputs, without)

    def _preprocessed_whole(
        self, data: Mapping[Any, Any], named: Collection[str], packed: Callable[[Any], Packing]
    ) -> bool:
        """Whether `preprocess` makes the model's arguments of entries that have other names."""
        missing, unnamed = set(self.arguments.required) - set(named), [key for key in data if key not in named]
        if len(missing) < 2 or len(unnamed) < 2 or not any(map(_is_raw, data.values())):
            return False
        return self.trial(packed({key: key for key in data})) is not None

    def _main_input(self, item: Mapping[Any, Any], candidates: list[Any]) -> dict[str, Any]:
        """The one entry that goes to the model's first argument, though it has another name."""
        if len(candidates) == 1 or (candidates and self.arguments.trial is None):
            raw = _is_raw(item[key := candidates[0]]) or isinstance(item[key], pd.DataFrame | pd.Series)
            return {key if raw else self.arguments.first: key}
        remedy = (
            'Pass one of them as a list, or for pairs of sentences, tuples of two: [("first", "second"), ...].'
            if candidates and all(_is_string(item[key]) for key in candidates)
            else f"Name the entries as the model's forward names its arguments: {', '.join(self.arguments.names)}."
        )
        raise TypeError(
            f"An item of {self.title} holds the entries {candidates or list(item)}, and which is the input cannot be "
            f"told. {remedy}"
        )

    def _is_input(self, item: Mapping[Any, Any], key: str) -> bool:
        """Of an entry with a label's name. A model that takes labels, to compute its loss, can do without them."""
        floats = _is_array(item[key]) and "float" in str(getattr(item[key], "dtype", ""))
        second = key == "y" and (floats or any(other in item for other in LABEL_KEYS[:-1]))
        return key in self.arguments.required or (key in self.arguments.names and second)

    def _label_key(self, item: Mapping[Any, Any]) -> str | None:
        return next((key for key in LABEL_KEYS if key in item and not self._is_input(item, key)), None)

    # Tuples.

    def _of_tuple(self, item: Sequence[Any], at: Place) -> Packing:
        first, places = item[0], [(*at, position) for position in range(len(item))]
        if self.as_text and len(item) > 1 and isinstance(first, str) and isinstance(item[1], str):
            return self._of_two_strings(places)
        if isinstance(first := by_name(first, self.arguments) or first, Mapping) or is_packed(first):
            inner = self._of(first, places[0])
            if not isinstance(first, Mapping) and inner.label:  # all that is inside is meant for the model
                inner = self._by_position(first, [(*places[0], i) for i in range(len(first))])
            return self._with_rest(inner, places[1:])
        if tokens := self._of_tokens(item, places):
            return tokens
        required = [name for name in self.arguments.positional if name in self.arguments.required]
        if _is_number(first) and len(required) < 2 and self.arguments.trial:
            raise self._refusal(item, "starts with a single number, such as an index, which cannot be the input")
        if len(required) > 1 and _is_raw(first):
            packing = self._after_raw(places, required)
        else:
            count = max(1, len(required))
            packing = self._by_position(item, places[:count], count)
        return self._with_spare(item, packing, places[len(packing.inputs) :])

    def _by_position(self, item: Sequence[Any], places: list[Place], count: int | None = None) -> Packing:
        names, count = self.arguments.positional, count or len(places)
        if count == 1 or self.arguments.trial is None:
            return Packing({"": places[0]})
        if len(places) < count or len(names) < count:
            raise self._refusal(item, f"does not have one part for each of the model's arguments ({', '.join(names)})")
        return Packing(dict(zip(names, places, strict=False)), as_tuple=True)

    def _after_raw(self, places: list[Place], required: list[str]) -> Packing:
        """`preprocess` may fill several arguments from the first part, so the other parts fill the last ones."""
        for count in range(min(len(places), len(required))):
            rest = dict(zip(required[len(required) - count :], places[1:], strict=False))
            packing = Packing({required[0]: places[0], **rest}, as_tuple=True) if rest else Packing({"": places[0]})
            if self.trial(packing) is not None:
                break
        return packing  # if none runs, the last one's error is the one to show

    def _with_spare(self, item: Sequence[Any], packing: Packing, rest: list[Place]) -> Packing:
        """A further part is the label, unless the model has an optional argument that takes it."""
        arguments, first = self.arguments, item[0]
        following = arguments.positional[max(len(packing.inputs), len(arguments.required)) :]
        if _is_raw(first):  # a tokenizer fills these
            following = tuple(name for name in following if name not in ("attention_mask", "token_type_ids"))
        name = following[0] if following and not arguments.conventional else ""
        if not rest or name not in arguments.spare or name in LABEL_KEYS:
            return self._with_rest(packing, rest)
        part = part_at(self.items[0], rest[0])
        inputs = {(key or arguments.first): place for key, place in packing.inputs.items()}
        wider = Packing({**inputs, name: rest[0]}, as_tuple=True)
        if _is_string(part) or (_is_number(part) and "mask" in name) or (outputs := self.trial(wider)) is None:
            return self._with_rest(packing, rest)
        without = self.trial(packing)
        if without is not None and self._could_be_labels(rest[0], without.shape[1]):
            if torch.equal(without, outputs) or without.shape != outputs.shape:  # a switch, such as return_features
                return self._with_rest(packing, rest)
            raise self._refusal(item, f"has {in_words(rest[0])}, which could be its label or the argument {name!r}")
        remark = (
            f"In {self.title}, {in_words(rest[0])} of each item is no label, and is given to the model as {name!r}."
        )
        found = self._with_spare(item, wider, rest[1:])
        return replace(found, remark=" ".join([remark, found.remark or ""]).strip())

    def _could_be_labels(self, place: Place, classes: int) -> bool:
        for index in range(min(len(self.items), _LOOKED_AT)):
            part = part_at(self.items[index], place)
            values = part.detach().cpu().numpy() if isinstance(part, torch.Tensor) else np.asarray(part)
            if values.size > 1 and values.shape != (classes,):
                return False
            if values.size == 1 < classes and values.item() not in range(-1, classes):
                return False
        return True

    def _with_rest(self, packing: Packing, rest: list[Place]) -> Packing:
        """Of the parts that the model does not take, the first that can be a label is one."""
        labels = [place for place in rest if getattr(part_at(self.items[0], place), "ndim", 0) < 2]
        label = next(iter(labels), packing.label)
        left = [place for place in (packing.label, *rest) if place and place != label]
        return replace(packing, label=label, unused=[*packing.unused, *left])

    def _of_two_strings(self, places: list[Place]) -> Packing:
        """The second is a label if it is always a class, and a sentence if it reads as one. Else it is refused."""
        seconds = [str(part_at(self.items[i], places[1])) for i in range(min(len(self.items), _LOOKED_AT))]
        firsts = [str(part_at(self.items[i], places[0])) for i in range(len(seconds))]
        classes = {_letters(name) for name in self.arguments.class_names}
        named = [_letters(second) in classes for second in seconds]
        if all(named) or all(re.fullmatch(r"-?\d{1,4}", second) for second in seconds):
            return self._with_rest(Packing({"": places[0]}), places[1:])
        is_pair = len(places) > 2 or (not any(named) and _are_sentences(seconds))
        starts_oddly = all(_letters(text) in classes or (text.isascii() and " " not in text) for text in firsts)
        if is_pair and starts_oddly and self.arguments.trial and _are_sentences(seconds):
            raise ValueError(
                f"Each item of {self.title} starts with a string such as {firsts[0][:40]!r}, which could be a label or "
                "an id, or a text for the model. Give each item as (text, label), or pairs as ics.Texts([...])."
            )
        if is_pair or self.arguments.trial is None:
            return self._with_rest(Packing({"text": places[0], "text_pair": places[1]}, pair=True), places[2:])
        unclear = seconds[named.index(False)][:40]
        raise ValueError(
            f"Each item of {self.title} holds two strings, and the second, such as {unclear!r}, "
            "could be a label or a text for the model. For labels, pass class_names= with all of them, or pass the "
            "texts alone. For pairs of texts, pass ics.Texts([...])."
        )

    def _of_tokens(self, item: Sequence[Any], places: list[Place]) -> Packing | None:
        """The usual (ids, mask, label) of a text dataset, whose mask must not pass for a label."""
        ids, arguments = item[0], self.arguments
        if getattr(ids, "ndim", 0) != 1 or len(ids) < 2:
            return None
        unnamed = not arguments.names and arguments.takes_any_name and "int" in str(ids.dtype)
        alike = [i for i in range(1, len(item)) if getattr(item[i], "shape", None) == ids.shape]
        if not alike or not (unnamed or "attention_mask" in arguments.names) or len(arguments.required) > 2:
            return None
        mask = torch.as_tensor(item[alike[0]], device="cpu")
        if arguments.trial and (alike[1:] or not (mask[0] or mask[-1]) or not ((mask == 0) | (mask == 1)).all()):
            raise TypeError(
                f"An item of {self.title} holds {1 + len(alike)} tensors with a value for each token, and which is "
                "which cannot be told. Make each item a dict with the model's argument names, or pass the tokenizer's "
                "output."
            )
        packing = Packing({arguments.first or "input_ids": places[0], "attention_mask": places[alike[0]]})
        if not unnamed and not set(arguments.required) <= set(packing.inputs):
            return None
        rest = [place for i, place in enumerate(places) if i and i != alike[0]]
        return (
            self._with_spare(item, packing, rest)
            if arguments.positional[1:2] == ("attention_mask",)
            else self._with_rest(packing, rest)
        )

    def _refusal(self, item: Sequence[Any], problem: str) -> TypeError:
        entries = ", ".join(f'"{name}": ...' for name in (*self.arguments.names[:3], "label"))
        return TypeError(
            f"An item of {self.title} is a tuple of {len(item)} that {problem}. Make each item a dict that names the "
            f"model's arguments and the label, such as {{{entries}}}."
        )
