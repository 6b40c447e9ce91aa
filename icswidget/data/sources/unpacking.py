"""Finding how a source's items are packed, from its first item and the model's arguments."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pandas as pd
import torch
from PIL import Image

from icswidget.data.packing import (
    LABEL_KEYS,
    Arguments,
    Packing,
    Place,
    by_name,
    is_frames,
    is_numbers,
    is_packed,
    part_at,
)
from icswidget.data.preprocessor import Preprocessor

LOOKED_AT = 64  # items, to see whether some values could all be classes
_RATE = "sampling_rate"
_MOSTLY_DIFFERENT = 0.6  # of some strings; labels repeat more often than this allows
_WIDE_STOPS = "\u3002\uff01\uff1f"  # these end a sentence in scripts that have no spaces


@dataclass(frozen=True)
class DictItem:
    """An item that is a dict, or a dict within an item, with its entries sorted by what they may be."""

    at: Place
    present: list[Any]  # the keys that hold something, besides the label and the sampling rate
    candidates: dict[Any, Any]  # those of them that could be inputs, with their values
    label: Place | None
    rate: Place | None


@dataclass(frozen=True)
class Unpacker:
    """Finds the packing of some items when no model is known. A subclass settles what only a model can show."""

    knows_model: ClassVar[bool] = False  # with no model, what is unclear is let pass, as it will be read again

    items: Sequence[Any]
    title: str
    as_text: bool
    preprocessor: Preprocessor

    @property
    def arguments(self) -> Arguments:
        return self.preprocessor.arguments

    @property
    def _preprocessed(self) -> Collection[str]:
        """The entries that `preprocess` names."""
        preprocess = self.preprocessor.preprocess
        return preprocess if isinstance(preprocess, Mapping) else ()

    def packing(self) -> Packing:
        return self._of(self.items[0], ())

    def _of(self, item: Any, at: Place) -> Packing:
        item = by_name(item, self.arguments)
        if isinstance(item, Mapping):
            return self._of_dict(item, at)
        return self._of_tuple(item, at) if is_packed(item) else Packing({"": at})

    # What only a model can show.

    def _is_preprocessed_whole(self, entries: DictItem, inputs: Mapping[str, Any]) -> bool:
        """Tell whether `preprocess` makes the model's arguments of entries that have other names."""
        return False

    def _with_numbers(self, entries: DictItem, inputs: dict[str, Any]) -> dict[str, Any]:
        """Add the entries that are single numbers, and that the model reads though it does not name them."""
        return inputs

    def _of_required(self, item: Sequence[Any], places: list[Place]) -> Packing:
        """Pack the first parts of a tuple, for the arguments that the model cannot do without."""
        return Packing({"": places[0]})

    def _by_position(self, item: Sequence[Any], places: list[Place], count: int) -> Packing:
        """Give `count` parts of a tuple to the model's arguments, in order."""
        return Packing({"": places[0]})

    def _with_spare(self, item: Sequence[Any], packing: Packing, rest: list[Place]) -> Packing:
        """Take a further part for the label, unless the model has an optional argument that takes it."""
        return self._with_rest(packing, rest)

    # Dicts.

    def _of_dict(self, item: Mapping[Any, Any], at: Place) -> Packing:
        label_key = next((key for key in LABEL_KEYS if key in item and not self._is_input(item, key)), None)
        label = None if label_key is None else (*at, label_key)
        present = [key for key, part in item.items() if part is not None and key != label_key]
        candidates = {key: item[key] for key in present if key not in LABEL_KEYS or self._is_input(item, key)}

        recordings = [key for key, part in candidates.items() if isinstance(part, Mapping) and _RATE in part]
        if len(recordings) == 1 and not any(key in self.arguments.names for key in candidates.keys() - recordings):
            inner = self._of_dict(item[recordings[0]], (*at, recordings[0]))
            beside = [(*at, key) for key in present if key not in recordings]
            return replace(inner, label=label or inner.label, unused=[*inner.unused, *beside])

        rate = None
        if _RATE in candidates and _RATE not in self.arguments.names and self.preprocessor.extractor is not None:
            rate = (*at, _RATE)
            del candidates[_RATE]
            present.remove(_RATE)
        entries = DictItem(at, present, candidates, label, rate)
        if self.as_text and all(isinstance(candidates.get(key), str) for key in ("text", "text_pair")):
            return replace(self._pack(entries, {"text": "text", "text_pair": "text_pair"}), pair=True)
        return self._pack(entries, self._with_numbers(entries, self._inputs(item, entries)))

    def _is_input(self, item: Mapping[Any, Any], key: str) -> bool:
        """Judge an entry with a label's name. A model that takes labels, to compute its loss, can do without them."""
        if key in self.arguments.required:
            return True
        if key != "y" or key not in self.arguments.names:
            return False
        holds_floats = _is_array(item[key]) and "float" in str(getattr(item[key], "dtype", ""))
        return holds_floats or any(other in item for other in LABEL_KEYS if other != key)

    def _inputs(self, item: Mapping[Any, Any], entries: DictItem) -> dict[str, Any]:
        """Find the entry for each of the model's arguments."""
        arguments, candidates = self.arguments, entries.candidates
        named = {key: key for key in (*arguments.names, *self._preprocessed) if key in candidates}
        arrays = [key for key, part in candidates.items() if key not in named and _is_array(part)]
        strings = [key for key, part in candidates.items() if key not in named and is_string(part)]
        has_first = arguments.first in named or bool(self._preprocessed)
        if arguments.takes_any_name and (has_first or len(arrays) > 1 or (arrays and not arguments.first)):
            return named | {key: key for key in arrays}
        if self._is_preprocessed_whole(entries, named):
            return {key: key for key in candidates}
        takes_string = self.as_text or arguments.first in arguments.required
        could_fill_first = arrays or (strings and takes_string)
        if not named or (could_fill_first and not has_first):
            return self._main_input(item, arrays or strings or list(candidates)) | named
        return named

    def _main_input(self, item: Mapping[Any, Any], keys: list[Any]) -> dict[str, Any]:
        """Find the one entry that goes to the model's first argument, though it has another name."""
        if len(keys) == 1 or (keys and not self.knows_model):
            key = keys[0]
            keeps_name = is_raw(item[key]) or isinstance(item[key], pd.DataFrame | pd.Series)
            return {key if keeps_name else self.arguments.first: key}
        if keys and all(is_string(item[key]) for key in keys):
            remedy = 'Pass one of them as a list, or for pairs of sentences, tuples of two: [("first", "second"), ...].'
        else:
            remedy = f"Name the entries as the model's forward names its arguments: {', '.join(self.arguments.names)}."
        raise TypeError(
            f"An item of {self.title} holds the entries {keys or list(item)}, and which is the input cannot be "
            f"told. {remedy}"
        )

    def _pack(self, entries: DictItem, inputs: Mapping[str, Any]) -> Packing:
        """`inputs` maps arguments to entries. A lone input for the first argument is given by position."""
        arguments = self.arguments
        places = {name: (*entries.at, key) for name, key in inputs.items()}
        name = next(iter(inputs))
        needs_name = name in self._preprocessed or (name != arguments.first and name in arguments.names)
        if len(places) == 1 and not needs_name and (arguments.positional or not self.knows_model):
            places = {"": places[name]}
        unused = [(*entries.at, key) for key in entries.present if key not in inputs.values()]
        return Packing(places, entries.label, unused, rate=entries.rate)

    # Tuples.

    def _of_tuple(self, item: Sequence[Any], at: Place) -> Packing:
        places = [(*at, position) for position in range(len(item))]
        if self.as_text and len(item) > 1 and isinstance(item[0], str) and isinstance(item[1], str):
            return self._of_two_strings(places)
        first = by_name(item[0], self.arguments)
        if isinstance(first, Mapping) or is_packed(first):
            inner = self._of(first, places[0])
            if inner.label and not isinstance(first, Mapping):  # all that is inside is meant for the model
                inside = [(*places[0], position) for position in range(len(first))]
                inner = self._by_position(first, inside, len(inside))
            return self._with_rest(inner, places[1:])
        if tokens := self._of_tokens(item, places):
            return tokens
        packing = self._of_required(item, places)
        return self._with_spare(item, packing, places[len(packing.inputs) :])

    def _with_rest(self, packing: Packing, rest: list[Place]) -> Packing:
        """Of the parts that the model does not take, take the first that can be a label for one."""
        possible_labels = [place for place in rest if getattr(part_at(self.items[0], place), "ndim", 0) < 2]
        label = possible_labels[0] if possible_labels else packing.label
        left_over = [place for place in (packing.label, *rest) if place and place != label]
        return replace(packing, label=label, unused=[*packing.unused, *left_over])

    def _of_two_strings(self, places: list[Place]) -> Packing:
        """Take the second for a label if it is always a class, and for a sentence if it reads as one."""
        positions = range(min(len(self.items), LOOKED_AT))
        seconds = [str(part_at(self.items[position], places[1])) for position in positions]
        firsts = [str(part_at(self.items[position], places[0])) for position in positions]
        classes = {_letters(name) for name in self.arguments.class_names}
        are_classes = [_letters(second) in classes for second in seconds]
        if all(are_classes) or all(re.fullmatch(r"-?\d{1,4}", second) for second in seconds):
            return self._with_rest(Packing({"": places[0]}), places[1:])

        pair = self._with_rest(Packing({"text": places[0], "text_pair": places[1]}, pair=True), places[2:])
        if not self.knows_model:
            return pair
        are_sentences = _read_as_sentences(seconds)
        if len(places) == 2 and (any(are_classes) or not are_sentences):
            unclear = seconds[are_classes.index(False)][:40]
            raise ValueError(
                f"Each item of {self.title} holds two strings, and the second, such as {unclear!r}, "
                "could be a label or a text for the model. For labels, pass class_names= with all of them, or pass the "
                "texts alone. For pairs of texts, pass ics.Texts([...])."
            )
        if are_sentences and all(_letters(text) in classes or (text.isascii() and " " not in text) for text in firsts):
            raise ValueError(
                f"Each item of {self.title} starts with a string such as {firsts[0][:40]!r}, which could be a label or "
                "an id, or a text for the model. Give each item as (text, label), or pairs as ics.Texts([...])."
            )
        return pair

    def _of_tokens(self, item: Sequence[Any], places: list[Place]) -> Packing | None:
        """Recognise the usual (ids, mask, label) of a text dataset, whose mask must not pass for a label."""
        arguments = self.arguments
        ids = item[0]
        if getattr(ids, "ndim", 0) != 1 or len(ids) < 2:
            return None
        unnamed = not arguments.names and arguments.takes_any_name and "int" in str(ids.dtype)
        takes_mask = unnamed or "attention_mask" in arguments.names
        per_token = [
            position for position in range(1, len(item)) if getattr(item[position], "shape", None) == ids.shape
        ]
        if not per_token or not takes_mask or len(arguments.required) > 2:
            return None
        if self.knows_model and (len(per_token) > 1 or not _is_mask(item[per_token[0]])):
            raise TypeError(
                f"An item of {self.title} holds {1 + len(per_token)} tensors with a value for each token, and which is "
                "which cannot be told. Make each item a dict with the model's argument names, or pass the tokenizer's "
                "output."
            )
        mask = places[per_token[0]]
        packing = Packing({arguments.first or "input_ids": places[0], "attention_mask": mask})
        if not unnamed and not set(arguments.required) <= set(packing.inputs):
            return None
        rest = [place for place in places[1:] if place != mask]
        if arguments.positional[1:2] == ("attention_mask",):
            return self._with_spare(item, packing, rest)
        return self._with_rest(packing, rest)


def is_string(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_raw(value: Any) -> bool:
    """Tell whether `preprocess` may make several inputs of it."""
    is_picture = isinstance(value, Image.Image) or str(getattr(value, "dtype", "")).endswith("uint8")
    return is_picture or is_string(value) or is_frames(value)


def _is_array(value: Any) -> bool:
    return is_numbers(value) or is_frames(value) or isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 0


def _is_mask(values: Any) -> bool:
    """Tell whether these are 0 and 1, with padding at one end at most."""
    mask = torch.as_tensor(values, device="cpu")
    return bool(mask[0] or mask[-1]) and bool(((mask == 0) | (mask == 1)).all())


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def _read_as_sentences(texts: Sequence[str]) -> bool:
    """Tell sentences from labels, which have no full stop, and are single words or come again and again."""
    different = set(filter(str.strip, texts))
    if 2 * sum(map(_ends_sentence, different)) > len(different):
        return True
    with_several_words = sum(" " in text.strip() for text in different)
    return len(different) > _MOSTLY_DIFFERENT * len(texts) and 2 * with_several_words >= len(different)


def _ends_sentence(text: str) -> bool:
    text = text.strip()
    return text[-1] in _WIDE_STOPS or (text[-1] in ".!?" and " " in text)
