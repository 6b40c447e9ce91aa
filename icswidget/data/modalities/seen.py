"""What the modalities share that are shown and split as the model sees them: after `preprocess`, input by input."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from icswidget.data.dataset import Dataset
from icswidget.data.fill import ByInput, Fill
from icswidget.data.layouts import TOKEN_COMPANIONS, doubt
from icswidget.data.layouts.base import Field, Layout, Split
from icswidget.data.layouts.rows import Fixed, Row, Tokens
from icswidget.data.layouts.signals import SHORTEST, Signal
from icswidget.data.masking import Columns, Features, Grid, Masked, joined
from icswidget.data.modalities.base import Modality
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Preview, as_preview, together
from icswidget.data.samples import Sample, main_key

DIVISIONS = 4  # for an input that the chosen features do not suit


class Seen(Modality):
    def _leading(self, sample: Sample, preprocessor: Preprocessor) -> Layout:
        """The input that `features=` is mainly about."""
        layouts = self.layouts(sample, preprocessor)
        fields = [one for one in layouts.values() if isinstance(one, Field)]
        return max(fields, key=lambda one: len(one.axes), default=layouts[main_key(sample)])

    def preview(self, dataset: Dataset, index: int, preprocessor: Preprocessor) -> Preview:
        layouts = self.layouts(sample := preprocessor.sample(dataset, index), preprocessor)
        order = sorted(layouts, key=lambda key: key != main_key(sample))
        shown = {
            key: layouts[key].preview() for key in order if not (isinstance(layouts[key], Fixed) and sample[key].ndim)
        }
        return together(shown) if len(shown) > 1 else as_preview(layouts[next(iter(shown), order[0])].preview())

    def _doubts(self, sample: Sample, layouts: Mapping[str, Layout], preprocessor: Preprocessor) -> list[str]:
        return [
            said for key, one in layouts.items() if (said := doubt(key, one, preprocessor, key == main_key(sample)))
        ]

    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> Features:
        leading = self._leading(fill.preprocessor.sample(dataset, 0), fill.preprocessor)
        if isinstance(leading, Tokens) and not isinstance(fill.value, str | Mapping | None) and not leading.is_pair:
            return Columns()  # an id, or a row of them, fills every position
        if isinstance(leading, Signal):  # which may differ in length
            every = (self._leading(sample, fill.preprocessor) for sample in _readable(dataset, fill.preprocessor))
            leading = min(every, key=lambda one: one.values.numel())
        return leading.default_features(divisions)

    def default_fill(self, dataset: Dataset, key: str, layout: Layout, fill: Fill) -> str | float:
        """For the input `key`, which has this layout in the first example."""
        return layout.default_fill(fill, partial(_extent, dataset, key, fill.preprocessor))

    def settled_fill(self, dataset: Dataset, features: Features, fill: Fill) -> Any:
        if not isinstance(fill.value, Mapping | None):
            return fill.value
        sample = fill.preprocessor.sample(dataset, 0)
        varied = _varied(self.layouts(sample, fill.preprocessor), features)
        if len(varied) == 1:
            [(key, layout)] = varied.items()
            if fill.value is None:
                return self.default_fill(dataset, key, layout, fill)
            if len(sample) == 1 or _is_encoding(fill.value, key):
                return fill.value
        settled = ByInput(fill.value or {})
        for key, layout in varied.items():
            if settled.get(key) is None:
                settled[key] = self.default_fill(dataset, key, layout, fill)
        return settled

    def feature_choices(self, dataset: Dataset, preprocessor: Preprocessor) -> Sequence[Features]:
        return self._leading(preprocessor.sample(dataset, 0), preprocessor).feature_choices

    def splitting_advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return self._leading(preprocessor.sample(dataset, 0), preprocessor).splitting_advice

    def split(self, example: Dataset, layout: Layout, features: Features, fill: Fill) -> Split | None:
        """Any input can be split into its values."""
        found = layout.split(features, fill)
        return (
            Row.of(layout.values, fill.preprocessor.use_of(fill.key or "")).split(features, fill)
            if found is None
            else found
        )

    def mask(self, example: Dataset, features: Features, fill: Fill) -> Masked | None:
        preprocessor = fill.preprocessor
        layouts = self.layouts(sample := preprocessor.sample(example, 0), preprocessor)
        varied = _varied(layouts, features)
        notes = self._doubts(sample, layouts, preprocessor) + held_notes([key for key in layouts if key not in varied])
        parts, suited = dict[str, Masked](), False
        for key, layout in varied.items():
            own = fill if len(sample) == 1 else _fill_of(key, sample, fill, len(varied) == 1)
            split = self.split(example, layout, features, own)
            suited = suited or split is not None
            if split is None and len(varied) > 1:
                split = layout.split(layout.default_features(DIVISIONS), own)
            if split is not None:
                parts[key] = _masked(layout, split, own, sample if len(varied) == 1 else {key: layout.values})
        if not suited:
            return None
        held = {key: value.clone() for key, value in sample.items() if key not in varied}

        def merge(batches: dict[str, Any]) -> Sample:
            n = len(next(iter(batches.values()))[next(iter(batches))])
            return {key: held[key].expand(n, *held[key].shape) if key in held else batches[key][key] for key in layouts}

        found = joined(parts, merge) if len(parts) > 1 else next(iter(parts.values()))
        return replace(found, notes=(*found.notes, *notes))


def _readable(dataset: Dataset, preprocessor: Preprocessor) -> Iterator[Sample]:
    """The examples as the model gets them. One that cannot be read is reported when its turn comes to be explained."""
    for index in range(len(dataset)):
        try:
            sample = preprocessor.sample(dataset, index)
        except Exception:
            continue
        yield sample


def _extent(dataset: Dataset, key: str, preprocessor: Preprocessor) -> tuple[float, float]:
    ends = [[float(end) for end in sample[key].double().aminmax()] for sample in _readable(dataset, preprocessor)]
    return float(np.min(ends)), float(np.max(ends))


def _varied(layouts: Mapping[str, Layout], features: Features) -> dict[str, Layout]:
    """The inputs that have features."""
    varied = {key: layout for key, layout in layouts.items() if not isinstance(layout, Fixed)}
    if not varied:
        raise ValueError('Every input is "fixed", so there is nothing to explain. Leave one out of modality=.')
    key, layout = next(iter(varied.items()))
    if len(varied) == 1 and isinstance(features, Grid) and _is_long_row(layout):
        return {key: Signal(layout.values, (0,))}  # windows were asked for
    return varied


def _is_encoding(value: Any, key: str) -> bool:
    """Whether a fill is a tokenizer's whole output."""
    return isinstance(value, Mapping) and "attention_mask" in value and key in value


def _is_long_row(layout: Layout) -> bool:
    return type(layout) is Row and not layout.codes and layout.values.ndim == 1 and len(layout.values) >= SHORTEST


def held_notes(names: Sequence[str]) -> list[str]:
    return [
        f"The input {name!r} is taken to describe another, as lengths and masks do, so it goes to the model as it is "
        f'and has no features. To make it one, pass modality={{"{name}": "table"}}.'
        for name in names
        if name not in TOKEN_COMPANIONS
    ]


def _fill_of(key: str, sample: Sample, fill: Fill, alone: bool) -> Fill:
    """A tokenizer's whole output, given as the fill, loses its padding as any input does."""
    if alone and _is_encoding(fill.value, key):
        whole = fill.preprocessor.sample(fill.as_input(0), 0)[key]
        return Fill(whole, None, fill.preprocessor, fill.device, (), fill.read, key)
    return fill.of_input(key, list(sample), lambda: {"key": key})


def _masked(layout: Layout, split: Split, fill: Fill, sample: Sample) -> Masked:
    averaged = fill.averages and not isinstance(layout, Tokens)
    fills, count = fill.stacked(layout.values) if averaged else split.fill[None], int(split.segments.max()) + 1
    render = fill.renderer(sample, fills, split.segments)
    by_value, ids = "columns" in split.drawing, fill.key == "input_ids" or isinstance(layout, Tokens)
    notes = (
        ("Every token is a feature, special ones too. To keep those, pass the tokenizer as preprocess=, and no fill=.",)
        if by_value and ids
        else ()
    )
    other = (
        "a whole number that the model knows, such as the id of the padding"
        if not layout.values.is_floating_point()
        else None
    )
    features = split.segments.expand_as(layout.values) + 1
    same = [(features[one != layout.values].bincount(minlength=count + 1)[1:] == 0).numpy() for one in fills]
    kind = "table" if by_value else layout.name
    retyped = () if fills.dtype == layout.values.dtype else (fill.preprocessor.name_of(fill.key or ""),)
    return Masked(kind, count, render, split.drawing, notes, other, np.array(same), retyped)
