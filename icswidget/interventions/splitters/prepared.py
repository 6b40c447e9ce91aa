"""Splitting an example as the model sees it: after `preprocess`, input by input."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from icswidget.data.dataset import Dataset
from icswidget.data.display import GREY
from icswidget.data.layouts import TOKEN_COMPANIONS, doubts
from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.data.layouts.rows import FixedLayout, RowLayout, TokenLayout
from icswidget.data.layouts.signals import SHORTEST, Signal
from icswidget.data.modalities.pictures import Pictures
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import Sample, main_input, main_key, own_sample
from icswidget.interventions.features import Columns, FeatureScheme, Grid, Masked, joined, same_everywhere
from icswidget.interventions.fill import ByInput, Fill, Level
from icswidget.interventions.imputers import imputer_named
from icswidget.interventions.replacing import replace_values, write_values
from icswidget.interventions.splitters.base import Splitter
from icswidget.interventions.splitters.inputs import InputSplit, RowSplitter, input_splitter
from icswidget.support.statistics import Array

DIVISIONS = 4  # for an input that the chosen features do not suit


class PreparedSplitter(Splitter):
    """It suits any modality, since all that it needs is the layouts of a prepared item."""

    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> FeatureScheme:
        preprocessor = fill.preprocessor
        leading = _leading(dataset, preprocessor.sample(dataset, 0), preprocessor)
        if (
            isinstance(leading, TokenLayout)
            and not isinstance(fill.value, str | Mapping | None)
            and not leading.is_pair
        ):
            return Columns()  # an id, or a row of them, fills every position
        if isinstance(leading, Signal):  # which may differ in length
            every = (_leading(dataset, sample, preprocessor) for sample in _readable(dataset, preprocessor))
            leading = min(every, key=lambda layout: layout.values.numel())
        return input_splitter(leading).default_features(divisions)

    def settled_fill(self, dataset: Dataset, features: FeatureScheme, fill: Fill) -> Any:
        if not isinstance(fill.value, Mapping | None):
            return fill.value
        sample = fill.preprocessor.sample(dataset, 0)
        varied = _varied(dataset.modality.layouts(sample, fill.preprocessor), features)
        if len(varied) == 1:
            [(key, layout)] = varied.items()
            if fill.value is None:
                return self._default_fill(dataset, key, layout, fill)
            if len(sample) == 1 or _is_encoding(fill.value, key):
                return fill.value
        settled = ByInput(fill.value or {})
        for key, layout in varied.items():
            if settled.get(key) is None:
                settled[key] = self._default_fill(dataset, key, layout, fill)
        return settled

    def feature_choices(self, dataset: Dataset, preprocessor: Preprocessor) -> Sequence[FeatureScheme]:
        return input_splitter(_leading(dataset, preprocessor.sample(dataset, 0), preprocessor)).choices

    def advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return input_splitter(_leading(dataset, preprocessor.sample(dataset, 0), preprocessor)).advice

    def split(self, example: Dataset, features: FeatureScheme, fill: Fill) -> Masked | None:
        sample = fill.preprocessor.sample(example, 0)
        layouts = example.modality.layouts(sample, fill.preprocessor)
        varied = _varied(layouts, features)
        parts: dict[str, Masked] = {}
        suited = False
        for key, layout in varied.items():
            input_fill = fill if len(sample) == 1 else _fill_of(key, sample, fill, alone=len(varied) == 1)
            split = self._split_input(example, layout, features, input_fill)
            if split is not None:
                suited = True
            elif len(varied) > 1:
                splitter = input_splitter(layout)
                split = splitter.split(same_everywhere(splitter.default_features(DIVISIONS)), input_fill)
            if split is not None:
                parts[key] = _masked(layout, split, input_fill, sample if len(varied) == 1 else {key: layout.values})
        if not suited:
            return None
        held = {key: value.clone() for key, value in sample.items() if key not in varied}
        masked = joined(parts, partial(_merged, list(layouts), held)) if len(parts) > 1 else next(iter(parts.values()))
        notes = [*self._doubts(sample, layouts, fill.preprocessor), *held_notes(list(held))]
        return replace(masked, notes=(*masked.notes, *notes))

    def _default_fill(self, dataset: Dataset, key: str, layout: Layout, fill: Fill) -> str | float:
        """The default for the input `key`, which has this layout in the first example."""
        return input_splitter(layout).default_fill(fill, partial(_extent, dataset, key, fill.preprocessor))

    def _split_input(self, example: Dataset, layout: Layout, features: FeatureScheme, fill: Fill) -> InputSplit | None:
        """Split one input by its layout, or else into its values, as any input can be."""
        split = input_splitter(layout).split(features, fill)
        if split is not None:
            return split
        row = RowLayout.of(layout.values, fill.preprocessor.use_of(fill.key or ""))
        return RowSplitter(row).split(features, fill)

    def _doubts(self, sample: Sample, layouts: Mapping[str, Layout], preprocessor: Preprocessor) -> list[str]:
        return doubts(sample, layouts, preprocessor)


class RawPictureSplitter(PreparedSplitter):
    """For pictures that need `preprocess`, through which their fill goes too."""

    def split(self, example: Dataset, features: FeatureScheme, fill: Fill) -> Masked | None:
        x = main_input(fill.preprocessor.sample(example, 0))
        if x.ndim not in (2, 3) and fill.preprocessor.modality is None:
            raise ValueError(
                f"preprocess turns {example.describe(0)} into shape {tuple(x.shape)}, which is no picture. "
                "Flatten inside the model instead."
            )
        return super().split(example, features, fill)

    def _default_fill(self, dataset: Dataset, key: str, layout: Layout, fill: Fill) -> str | float:
        """Grey goes through `preprocess`, unless that makes nothing of a plain picture, as when it standardises it."""
        if fill.background is None and isinstance(layout, PictureLayout) and layout.undo is not None:
            return GREY
        default = super()._default_fill(dataset, key, layout, fill)
        return default if isinstance(default, str) else Level(default)

    def _split_input(self, example: Dataset, layout: Layout, features: FeatureScheme, fill: Fill) -> InputSplit | None:
        picture = _raw_fill(fill, layout)
        if picture is not None:
            sample = fill.preprocessor.prepare(example.modality, picture.resize(example.load(0).size), "the fill")
            fill = replace(fill, value=fill.own_part(sample), key=fill.key or "")
        return input_splitter(layout).split(features, fill)

    def _doubts(self, sample: Sample, layouts: Mapping[str, Layout], preprocessor: Preprocessor) -> list[str]:
        return []


def _raw_fill(fill: Fill, layout: Layout) -> Image.Image | None:
    """The fill as a raw picture, if it is one, a colour or a grey level."""
    named = imputer_named(fill.value) or fill.averages
    if named or isinstance(fill.value, Level) or not isinstance(layout, PictureLayout):
        return None
    if isinstance(fill.value, numbers.Real):
        return _colour([fill.value] * 3)
    if fill.is_numbers:
        return _colour(list(fill.value))
    dataset = fill.as_input(layout.values.ndim)
    return dataset.load(0) if isinstance(dataset.modality, Pictures) else None


def _colour(levels: list[Any]) -> Image.Image:
    shares = max(levels, default=0) <= 1 and not all(isinstance(level, numbers.Integral) for level in levels)
    if len(levels) != 3 or not all(0 <= level <= 255 for level in levels):
        raise ValueError("fill is not a grey level or an RGB triple. Use 0 to 255, or 0.0 to 1.0.")
    scale = 255 if shares else 1
    return Image.new("RGB", (1, 1), tuple(round(float(level) * scale) for level in levels))


def _leading(dataset: Dataset, sample: Sample, preprocessor: Preprocessor) -> Layout:
    """The input that `features=` is mainly about."""
    layouts = dataset.modality.layouts(sample, preprocessor)
    fields = [layout for layout in layouts.values() if isinstance(layout, GridLayout)]
    return max(fields, key=lambda layout: len(layout.axes), default=layouts[main_key(sample)])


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


def _varied(layouts: Mapping[str, Layout], features: FeatureScheme) -> dict[str, Layout]:
    """The inputs that have features."""
    varied = {key: layout for key, layout in layouts.items() if not isinstance(layout, FixedLayout)}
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
    return type(layout) is RowLayout and not layout.codes and layout.values.ndim == 1 and len(layout.values) >= SHORTEST


def held_notes(names: Sequence[str]) -> list[str]:
    return [
        f"The input {name!r} is taken to describe another, as lengths and masks do, so it goes to the model as it is "
        f'and has no features. To make it one, pass modality={{"{name}": "table"}}.'
        for name in names
        if name not in TOKEN_COMPANIONS
    ]


def _fill_of(key: str, sample: Sample, fill: Fill, alone: bool) -> Fill:
    """The fill of one input. A tokenizer's whole output, given as the fill, loses its padding as any input does."""
    if alone and _is_encoding(fill.value, key):
        whole = fill.preprocessor.sample(fill.as_input(0), 0)[key]
        return Fill(whole, None, fill.preprocessor, fill.device, (), fill.read, key)
    return fill.of_input(key, list(sample), lambda: {"key": key})


def _merged(keys: Sequence[str], held: Sample, batches: dict[str, Any]) -> Sample:
    """One batch of what each input's masks gave, and of the inputs that have no features."""
    merged = {key: batch[key] for key, batch in batches.items()}
    count = len(next(iter(merged.values())))
    merged.update({key: x.expand(count, *x.shape) for key, x in held.items()})
    return {key: merged[key] for key in keys}


def _masked(layout: Layout, split: InputSplit, fill: Fill, sample: Sample) -> Masked:
    """One input of the sample, with features that can be switched off. The other inputs go along as they are."""
    x = layout.values
    averaged = fill.averages and not isinstance(layout, TokenLayout)
    fills = fill.stacked(x) if averaged else split.fill[None]
    count = int(split.segments.max()) + 1
    key = main_key(sample) if fill.key is None else fill.key
    inputs = {name: value.to(fill.device) for name, value in own_sample(sample).items()}
    if split.imputer is None or split.imputer.asked_once:
        make = partial(_cut_from_fills, inputs[key], split.segments.to(fill.device), fills.to(fill.device))
        same = _equal_to_fills(x, split.segments, fills, count)
    else:
        make = partial(_imputed, replace(layout, values=x.clone()), split, fill.device)
        same = None

    def render(masks: Array, rows: Array | None = None) -> Sample:
        removed = np.pad(np.logical_not(masks), [(0, 0), (0, 1)])  # the last is for values that are in no feature
        batch = {name: value.expand(len(masks), *value.shape) for name, value in inputs.items()}
        return {**batch, key: make(removed, rows)}

    by_value = "columns" in split.drawing
    notes = []
    if by_value and (fill.key == "input_ids" or isinstance(layout, TokenLayout)):
        notes.append(
            "Every token is a feature, special ones too. To keep those, pass the tokenizer as preprocess=, and no "
            "fill=."
        )
    other_fill = "a whole number that the model knows, such as the id of the padding"
    return Masked(
        kind="table" if by_value else layout.name,
        count=count,
        render=render,
        drawing=split.drawing,
        notes=tuple(notes),
        other_fill=None if x.is_floating_point() else other_fill,
        same=same,
        retyped=() if fills.dtype == x.dtype else (fill.preprocessor.name_of(fill.key or ""),),
    )


def _cut_from_fills(
    x: torch.Tensor, segments: torch.Tensor, fills: torch.Tensor, removed: Array, rows: Array | None
) -> torch.Tensor:
    """A whole batch in one step. Each mask takes the first of `fills`, or the one that `rows` names."""
    masks = torch.tensor(removed, device=x.device)[:, segments.flatten()].reshape(-1, *segments.shape)
    return write_values(x, masks, fills[0] if rows is None else fills[torch.tensor(rows, device=x.device)])


def _imputed(
    layout: Layout, split: InputSplit, device: torch.device, removed: Array, rows: Array | None
) -> torch.Tensor:
    """A batch for which the imputer is asked mask by mask."""
    assert split.imputer is not None
    segments = split.segments.numpy().reshape(layout.sides if isinstance(layout, GridLayout) else layout.values.shape)
    batch = []
    for features in removed:
        mask = np.asarray(features[segments])
        batch.append(replace_values(layout, mask, split.imputer) if mask.any() else layout.values)
    return torch.stack(batch).to(device)


def _equal_to_fills(x: torch.Tensor, segments: torch.Tensor, fills: torch.Tensor, count: int) -> Array:
    """For each fill and each feature, whether the fill has the feature's own values."""
    features = segments.expand_as(x) + 1
    differing = [features[fill != x].bincount(minlength=count + 1)[1:] for fill in fills]
    return (torch.stack(differing) == 0).numpy()
