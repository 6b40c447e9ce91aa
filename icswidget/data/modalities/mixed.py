"""Items with several named inputs of which some are raw, such as a picture with a table's row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from PIL import Image
from torch import nn

from icswidget.data import pictures
from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.fill import ByInput, Fill
from icswidget.data.layouts import layouts_of
from icswidget.data.layouts.rows import Fixed
from icswidget.data.masking import Features, Masked, joined
from icswidget.data.modalities.arrays import ARRAYS, is_bytes
from icswidget.data.modalities.base import Modality
from icswidget.data.modalities.pictures import forms_for, is_processor
from icswidget.data.modalities.seen import DIVISIONS, Seen, held_notes
from icswidget.data.modalities.stored import SCANS
from icswidget.data.modalities.tables import TABLES
from icswidget.data.preprocessor import Preprocessor, blaming_preprocess, is_albumentation, is_tokenizer, transformer_of
from icswidget.data.previews import Preview, together
from icswidget.data.samples import Sample


class _Ready(dict[str, torch.Tensor]):
    """In the place of an input: the sample that has already been made of it."""


class _Part(NamedTuple):
    """One input of an item, as a source of its own with a feeder of its own."""

    dataset: Dataset
    preprocessor: Preprocessor
    fixed: bool


def _input_of(dataset: Dataset, key: str, part: _Part) -> Dataset:
    """One input of every item."""
    items = Lazy(len(dataset), lambda index: dataset.load(index)[key])
    return Dataset.of(dataset.title, part.dataset.modality, Store(items, private=True), dataset.names)


def _is_raw(part: Any) -> bool:
    return isinstance(part, str | Path | Image.Image | pd.DataFrame | pd.Series) or (is_bytes(part) and part.ndim > 1)


@dataclass(frozen=True, eq=False)
class Mixed(Seen):
    """A loaded item is a dict. Each input is prepared, shown, split and edited by a modality of its own.

    If `preprocess` takes the whole dict, only what it returns is known, and that is what is shown and split.
    """

    kinds: Sequence[Modality]  # those that one input can have

    name = "set of inputs"
    slow_to_decode = varies_in_length = takes_named_preprocess = True

    def holds(self, item: Any, as_text: bool) -> bool:
        return isinstance(item, Mapping)

    def claims(self, first: Any, as_text: bool, preprocessor: Preprocessor) -> bool:
        named = isinstance(preprocessor.preprocess, Mapping)
        return self.holds(first, as_text) and (named or any(map(_is_raw, first.values())))

    def load(self, item: Any, name: str) -> Any:
        def loaded(key: str, part: Any) -> Any:
            if isinstance(part, Path):
                return pictures.read_picture(part)
            if isinstance(part, pd.Series):
                return part.to_frame().T.infer_objects()
            return (
                part if isinstance(part, str | Image.Image | pd.DataFrame) else ARRAYS.load(part, f"{key!r} of {name}")
            )

        return {key: loaded(key, part) for key, part in item.items()}

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        lone = isinstance(example, Mapping) and any(
            isinstance(part, str | Path | Image.Image) for part in example.values()
        )
        return [example] if lone else example

    def _parts(self, item: Mapping[str, Any], preprocessor: Preprocessor, name: str) -> Iterator[tuple[str, _Part]]:
        given = preprocessor.preprocess
        if isinstance(given, Mapping) and (absent := [key for key in given if key not in item]):
            raise ValueError(f"preprocess names {absent[0]!r}, and {name} has only {list(item)}. Use those names.")
        tensors = {key: part for key, part in item.items() if isinstance(part, torch.Tensor)}
        layouts = layouts_of(
            {"input_ids": torch.zeros(1, device="cpu"), **tensors}, replace(preprocessor, modality=None)
        )
        for key, value in item.items():
            if isinstance(value, _Ready):
                continue
            if isinstance(given, Mapping):
                preprocess = given.get(key)
            elif isinstance(value, pd.DataFrame):
                preprocess = transformer_of(given)
            else:
                preprocess = given if _is_raw(value) and not transformer_of(given) else None
            if isinstance(value, str):  # a processor of pictures and text holds a tokenizer
                preprocess = getattr(preprocess, "tokenizer", preprocess) if is_processor(preprocess) else preprocess
            use = preprocessor.use_of(key if key in preprocessor.arguments.names else "")
            said = preprocessor.said_of(key, main=key == next(iter(item)))
            own = Preprocessor(
                preprocess, preprocessor.grey, preprocessor.form, max_tokens=preprocessor.max_tokens, modality=said
            )
            own.reads_padding, own.unread = preprocessor.reads_padding, preprocessor.unread
            own.arguments, own.uses = (
                replace(own.arguments, channels=preprocessor.arguments.channels),
                {"": use} if use else {},
            )
            kind = next(kind for kind in self.kinds if kind.claims(value, True, own))
            kind = SCANS if kind is ARRAYS and preprocess and not is_tokenizer(preprocess) else kind
            if kind is SCANS and not is_albumentation(preprocess) and isinstance(value, torch.Tensor):
                own.form = "stored"
            if kind is TABLES and own.columns is None:
                value, own.columns = preprocessor.align(value, f"the input {key!r} of {name}"), preprocessor.columns
            fixed = said == "fixed" or (said is None and isinstance(layouts.get(key), Fixed))
            yield key, _Part(Dataset.of(name, kind, Store([value], private=True), [key]), own, fixed)

    def _samples(self, item: Mapping[str, Any], preprocessor: Preprocessor, name: str) -> dict[str, Sample]:
        """For each input, the model's arguments that it becomes."""
        made = {key: part.preprocessor.sample(part.dataset, 0) for key, part in self._parts(item, preprocessor, name)}
        arguments, found = preprocessor.arguments, {}
        for key, value in item.items():
            found[key] = sample = value if isinstance(value, _Ready) else made[key]
            if key in made and len(sample) == 1 and (key in arguments.names or "" in sample):
                # A raw input under a name of the user's own goes to the model's first argument, if that is free.
                unnamed = key not in arguments.names and _is_raw(value) and arguments.first not in item
                found[key] = {arguments.first if unnamed and arguments.names else key: next(iter(sample.values()))}
        return found

    def ways_to_feed(
        self, dataset: Dataset, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        grey = super().ways_to_feed(dataset, preprocessor, modules)[0][0]
        forms = dict.fromkeys([*forms_for(dataset, preprocessor), "planes"])
        whole = (
            [(False, "whole")]
            if callable(preprocessor.preprocess) and not is_tokenizer(preprocessor.preprocess)
            else []
        )
        return [(grey, next(iter(forms))), *whole, *((colour, form) for form in forms for colour in (grey, not grey))]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        if preprocessor.form == "whole":
            with blaming_preprocess(name):
                return preprocessor.call(dict(item), batched_ndim=4)
        merged: Sample = {}
        for key, sample in self._samples(item, preprocessor, name).items():
            if twice := merged.keys() & sample.keys():
                raise ValueError(
                    f"Two inputs of {name}, {key!r} among them, both become the argument {twice.pop()!r}. Make "
                    "preprocess a function of the whole dict that returns the model's arguments by name."
                )
            merged |= sample
        return merged

    def to_witness(self, item: Any, preprocessor: Preprocessor) -> Any:
        parts = self._parts(
            item, replace(preprocessor, preprocess=None) if preprocessor.form == "whole" else preprocessor, "an item"
        )
        return [
            [key, (kind := part.dataset.modality).name, kind.to_witness(part.dataset.load(0), part.preprocessor)]
            for key, part in parts
        ]

    def from_witness(self, saved: Any, preprocessor: Preprocessor) -> Any:
        kinds, given = {kind.name: kind for kind in self.kinds}, preprocessor.preprocess

        def restored(key: str, kind: str, part: Any) -> Any:
            own = Preprocessor(given.get(key)) if isinstance(given, Mapping) else preprocessor
            found = kinds[kind].from_witness(part, own if own.columns else preprocessor)
            return found[""] if isinstance(found, dict) else found

        return {key: restored(key, kind, part) for key, kind, part in saved}

    def _of_example(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> dict[str, _Part]:
        return dict(self._parts(dataset.load(index), preprocessor, dataset.describe(index)))

    def preview(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> Preview:
        if preprocessor.form == "whole":
            return super().preview(dataset, index, preprocessor)
        parts = self._of_example(dataset, index, preprocessor).items()
        return together({key: part.dataset.modality.preview(part.dataset, 0, part.preprocessor) for key, part in parts})

    def shown_as(self, item: Any, key: str, preprocessor: Preprocessor) -> str:
        samples = {} if preprocessor.form == "whole" else self._samples(item, preprocessor, "an example")
        return next((name for name, sample in samples.items() if key in sample), key)

    def words(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> list[tuple[str, list[int]]] | None:
        parts = () if preprocessor.form == "whole" else self._of_example(dataset, index, preprocessor).values()
        return next(
            filter(None, (part.dataset.modality.words(part.dataset, 0, part.preprocessor) for part in parts)), None
        )

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        bare = replace(preprocessor, preprocess=None) if preprocessor.form == "whole" else preprocessor
        return {
            key: part.dataset.modality.parts(part.dataset.load(0), part.preprocessor)[""]
            for key, part in self._parts(item, bare, "an example")
        }

    def with_parts(self, item: Any, edited: Mapping[Any, Any]) -> Any:
        def like(new: Any, old: Any) -> Any:
            whole = isinstance(old, torch.Tensor) and not old.is_floating_point()
            return (
                (new.double().round() if whole else new).to(old.dtype)
                if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor)
                else new
            )

        return {key: like(edited[key], old) if key in edited else old for key, old in item.items()}

    def _leading_part(self, dataset: Dataset, preprocessor: Preprocessor) -> _Part:
        parts = [part for part in self._of_example(dataset, 0, preprocessor).values() if not part.fixed]
        return max(parts, key=lambda part: len(part.dataset.modality.feature_choices(part.dataset, part.preprocessor)))

    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> Features:
        if fill.preprocessor.form == "whole":
            return super().default_features(dataset, fill, divisions)
        part = self._leading_part(dataset, fill.preprocessor)
        return part.dataset.modality.default_features(
            part.dataset, replace(fill, preprocessor=part.preprocessor), divisions
        )

    def settled_fill(self, dataset: Dataset, features: Features, fill: Fill) -> Any:
        if fill.preprocessor.form == "whole" or not isinstance(fill.value, Mapping | None):
            return super().settled_fill(dataset, features, fill)
        parts, settled = self._of_example(dataset, 0, fill.preprocessor), ByInput(fill.value or {})
        for key, part in parts.items():
            if not part.fixed:
                own = self._fill_of(key, parts, fill)
                settled[key] = part.dataset.modality.settled_fill(_input_of(dataset, key, part), features, own)
        return settled

    def feature_choices(self, dataset: Dataset, preprocessor: Preprocessor) -> Sequence[Features]:
        if preprocessor.form == "whole":
            return super().feature_choices(dataset, preprocessor)
        part = self._leading_part(dataset, preprocessor)
        return part.dataset.modality.feature_choices(part.dataset, part.preprocessor)

    def splitting_advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return "features that suit one of its inputs, or none"

    def _fill_of(self, key: str, parts: Mapping[str, _Part], fill: Fill) -> Fill:
        def changes() -> dict[str, Any]:
            whole, part, background = fill.background, parts[key], None
            if whole and key in whole.load(0):
                background = _input_of(whole, key, part)
            return {
                "background": background,
                "preprocessor": part.preprocessor,
                "key": "" if part.dataset.modality is ARRAYS else None,
            }

        return fill.of_input(key, list(parts), changes)

    def mask(self, example: Dataset, features: Features, fill: Fill) -> Masked | None:
        if fill.preprocessor.form == "whole":
            return super().mask(example, features, fill)
        item, parts, masked, suited = example.load(0), self._of_example(example, 0, fill.preprocessor), {}, False
        for key, part in parts.items():
            if not part.fixed:
                own, kind = self._fill_of(key, parts, fill), part.dataset.modality
                found = kind.mask(part.dataset, features, own)
                suited = suited or found is not None
                masked[key] = found or kind.mask(part.dataset, kind.default_features(part.dataset, own, DIVISIONS), own)
        if not suited:
            return None
        whole = self._samples(item, fill.preprocessor, example.describe(0))

        def one(key: str, batch: Any, row: int) -> Any:
            if isinstance(batch, dict):
                return _Ready(zip(whole[key], (values[row].cpu() for values in batch.values()), strict=True))
            return batch.iloc[[row]] if isinstance(batch, pd.DataFrame) else batch[row]

        def merge(batches: dict[str, Any]) -> list[Any]:
            first = next(iter(batches.values()))
            count = len(next(iter(first.values())) if isinstance(first, dict) else first)
            return [
                {key: one(key, batches[key], row) if key in batches else _Ready(whole[key]) for key in item}
                for row in range(count)
            ]

        found = joined({key: part for key, part in masked.items() if part}, merge)
        return replace(found, notes=(*found.notes, *held_notes([key for key in parts if key not in masked])))
