"""Items with several named inputs of which some are raw, such as a picture with a table's row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from PIL import Image
from torch import nn

from icswidget.data import pictures
from icswidget.data.dataset import Dataset, Store
from icswidget.data.display import Preview, together
from icswidget.data.layouts import layouts_of
from icswidget.data.layouts.rows import FixedLayout
from icswidget.data.modalities.arrays import ARRAYS, is_bytes
from icswidget.data.modalities.pictures import forms_for, is_processor
from icswidget.data.modalities.raw_arrays import SCANS
from icswidget.data.modalities.tables import TABLES
from icswidget.data.modality import Modality, takes_grey
from icswidget.data.packing import Arguments
from icswidget.data.preprocessor import (
    Preprocessor,
    Readable,
    blaming_preprocess,
    is_albumentation,
    is_tokenizer,
    transformer_of,
)
from icswidget.data.samples import Sample


class ReadySample(dict[str, torch.Tensor]):
    """In the place of an input: the sample that has already been made of it."""


class NamedInput(NamedTuple):
    """One input of an item, as a dataset of its own with a preprocessor of its own."""

    dataset: Dataset
    preprocessor: Preprocessor
    fixed: bool  # it describes another input, as lengths and masks do

    @property
    def modality(self) -> Modality:
        return self.dataset.modality


def _is_raw(part: Any) -> bool:
    return isinstance(part, str | Path | Image.Image | pd.DataFrame | pd.Series) or (is_bytes(part) and part.ndim > 1)


@dataclass(frozen=True, eq=False)
class Mixed(Modality):
    """A loaded item is a dict. Each input is prepared, shown and edited by a modality of its own.

    If `preprocess` takes the whole dict, only what it returns is known, and that is what is shown.
    """

    kinds: Sequence[Modality]  # those that one input can have

    name = "set of inputs"
    slow_to_decode = True
    varies_in_length = True
    takes_named_preprocess = True

    def holds(self, item: Any, as_text: bool) -> bool:
        return isinstance(item, Mapping)

    def claims(self, first: Any, as_text: bool, preprocessor: Preprocessor) -> bool:
        named = isinstance(preprocessor.preprocess, Mapping)
        return self.holds(first, as_text) and (named or any(map(_is_raw, first.values())))

    def load(self, item: Any, name: str) -> Any:
        return {key: _loaded(part, f"{key!r} of {name}") for key, part in item.items()}

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        if not isinstance(example, Mapping):
            return example
        is_lone = any(isinstance(part, str | Path | Image.Image) for part in example.values())
        return [example] if is_lone else example

    def inputs(self, item: Mapping[str, Any], preprocessor: Preprocessor, name: str) -> dict[str, NamedInput]:
        """Each input of the item that has yet to be prepared."""
        if isinstance(preprocessor.preprocess, Mapping):
            for key in preprocessor.preprocess:
                if key not in item:
                    raise ValueError(f"preprocess names {key!r}, and {name} has only {list(item)}. Use those names.")
        companions = _companions(item, preprocessor)
        inputs = {}
        for key, value in item.items():
            if isinstance(value, ReadySample):
                continue
            said = preprocessor.said_of(key, main=key == next(iter(item)))
            inner = _preprocessor_for(key, value, preprocessor, said)
            kind = next(kind for kind in self.kinds if kind.claims(value, True, inner))
            if kind is ARRAYS and inner.preprocess and not is_tokenizer(inner.preprocess):
                kind = SCANS
            if kind is SCANS and not is_albumentation(inner.preprocess) and isinstance(value, torch.Tensor):
                inner.form = "stored"
            if kind is TABLES and inner.columns is None:
                value = preprocessor.align(value, f"the input {key!r} of {name}")
                inner.columns = preprocessor.columns
            fixed = said == "fixed" or (said is None and key in companions)
            inputs[key] = NamedInput(Dataset.of(name, kind, Store([value], private=True), [key]), inner, fixed)
        return inputs

    def inputs_at(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> dict[str, NamedInput]:
        return self.inputs(dataset.load(index), preprocessor, dataset.describe(index))

    def samples(self, item: Mapping[str, Any], preprocessor: Preprocessor, name: str) -> dict[str, Sample]:
        """For each input, the model's arguments that it becomes."""
        inputs = self.inputs(item, preprocessor, name)
        arguments = preprocessor.arguments
        samples: dict[str, Sample] = {}
        for key, value in item.items():
            if isinstance(value, ReadySample):
                samples[key] = value
                continue
            sample = inputs[key].preprocessor.sample(inputs[key].dataset, 0)
            if len(sample) == 1 and (key in arguments.names or "" in sample):
                # A raw input under a name of the user's own goes to the model's first argument, if that is free.
                unnamed = key not in arguments.names and _is_raw(value) and arguments.first not in item
                argument = arguments.first if unnamed and arguments.names else key
                sample = {argument: next(iter(sample.values()))}
            samples[key] = sample
        return samples

    def ways_to_feed(
        self, dataset: Readable, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        grey = takes_grey(modules)
        forms = list(dict.fromkeys([*forms_for(dataset, preprocessor), "planes"]))
        ways = [(grey, forms[0])]
        if callable(preprocessor.preprocess) and not is_tokenizer(preprocessor.preprocess):
            ways.append((False, "whole"))
        for form in forms:
            ways += [(grey, form), (not grey, form)]
        return ways

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        if preprocessor.form == "whole":
            with blaming_preprocess(name):
                return preprocessor.call(dict(item), batched_ndim=4)
        merged: Sample = {}
        for key, sample in self.samples(item, preprocessor, name).items():
            if twice := merged.keys() & sample.keys():
                raise ValueError(
                    f"Two inputs of {name}, {key!r} among them, both become the argument {twice.pop()!r}. Make "
                    "preprocess a function of the whole dict that returns the model's arguments by name."
                )
            merged |= sample
        return merged

    def to_witness(self, item: Any, preprocessor: Preprocessor) -> Any:
        return [
            [key, part.modality.name, part.modality.to_witness(part.dataset.load(0), part.preprocessor)]
            for key, part in self.inputs(item, _input_by_input(preprocessor), "an item").items()
        ]

    def from_witness(self, saved: Any, preprocessor: Preprocessor) -> Any:
        kinds = {kind.name: kind for kind in self.kinds}
        item = {}
        for key, kind, part in saved:
            inner = preprocessor
            if isinstance(preprocessor.preprocess, Mapping):
                inner = Preprocessor(preprocessor.preprocess.get(key))
            value = kinds[kind].from_witness(part, inner if inner.columns else preprocessor)
            item[key] = value[""] if isinstance(value, dict) else value
        return item

    def preview(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> Preview:
        if preprocessor.form == "whole":
            return super().preview(dataset, index, preprocessor)
        inputs = self.inputs_at(dataset, index, preprocessor)
        return together(
            {key: part.modality.preview(part.dataset, 0, part.preprocessor) for key, part in inputs.items()}
        )

    def shown_as(self, item: Any, key: str, preprocessor: Preprocessor) -> str:
        samples = {} if preprocessor.form == "whole" else self.samples(item, preprocessor, "an example")
        return next((name for name, sample in samples.items() if key in sample), key)

    def words(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> list[tuple[str, list[int]]] | None:
        if preprocessor.form == "whole":
            return None
        for part in self.inputs_at(dataset, index, preprocessor).values():
            if words := part.modality.words(part.dataset, 0, part.preprocessor):
                return words
        return None

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        inputs = self.inputs(item, _input_by_input(preprocessor), "an example")
        return {key: part.modality.parts(part.dataset.load(0), part.preprocessor)[""] for key, part in inputs.items()}

    def with_parts(self, item: Any, edited: Mapping[Any, Any]) -> Any:
        return {key: _in_type_of(edited[key], old) if key in edited else old for key, old in item.items()}


def _loaded(part: Any, name: str) -> Any:
    if isinstance(part, Path):
        return pictures.read_picture(part)
    if isinstance(part, pd.Series):
        return part.to_frame().T.infer_objects()
    return part if isinstance(part, str | Image.Image | pd.DataFrame) else ARRAYS.load(part, name)


def _companions(item: Mapping[str, Any], preprocessor: Preprocessor) -> set[str]:
    """The tensors that describe another input, as lengths and masks do."""
    tensors = {key: part for key, part in item.items() if isinstance(part, torch.Tensor)}
    sample = {"input_ids": torch.zeros(1, device="cpu"), **tensors}  # so that none is taken for the main input
    layouts = layouts_of(sample, replace(preprocessor, modality=None))
    return {key for key, layout in layouts.items() if isinstance(layout, FixedLayout)}


def _preprocess_for(key: str, value: Any, preprocess: Any) -> Any:
    """The share of the user's `preprocess` that one input gets."""
    if isinstance(preprocess, Mapping):
        preprocess = preprocess.get(key)
    elif isinstance(value, pd.DataFrame):
        return transformer_of(preprocess)
    elif not _is_raw(value) or transformer_of(preprocess):
        return None
    if isinstance(value, str) and is_processor(preprocess):  # a processor of pictures and text holds a tokenizer
        return getattr(preprocess, "tokenizer", preprocess)
    return preprocess


def _preprocessor_for(key: str, value: Any, outer: Preprocessor, said: str | None) -> Preprocessor:
    use = outer.use_of(key if key in outer.arguments.names else "")
    return Preprocessor(
        _preprocess_for(key, value, outer.preprocess),
        grey=outer.grey,
        form=outer.form,
        max_tokens=outer.max_tokens,
        arguments=Arguments(channels=outer.arguments.channels),
        modality=said,
        uses={"": use} if use else {},
        reads_padding=outer.reads_padding,
        unread=outer.unread,
    )


def _input_by_input(preprocessor: Preprocessor) -> Preprocessor:
    """The preprocessor without a `preprocess` that takes the whole dict, which suits no single input."""
    return replace(preprocessor, preprocess=None) if preprocessor.form == "whole" else preprocessor


def _in_type_of(new: Any, old: Any) -> Any:
    if not isinstance(old, torch.Tensor) or not isinstance(new, torch.Tensor):
        return new
    return (new if old.is_floating_point() else new.double().round()).to(old.dtype)
