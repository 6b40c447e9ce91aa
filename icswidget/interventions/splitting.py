"""Splitting an example into the features that LIME and SHAP remove, with the splitter that its modality needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.modalities.mixed import Mixed, NamedInput, ReadySample
from icswidget.data.modalities.pictures import Pictures
from icswidget.data.modalities.tables import Tables
from icswidget.data.modalities.text import Text
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import Sample
from icswidget.interventions.features import FeatureScheme, Masked, joined, same_everywhere
from icswidget.interventions.fill import ByInput, Fill
from icswidget.interventions.splitters.base import Splitter
from icswidget.interventions.splitters.prepared import DIVISIONS, PreparedSplitter, RawPictureSplitter, held_notes
from icswidget.interventions.splitters.tables import TableSplitter
from icswidget.interventions.splitters.text import TextSplitter

_SEVERAL_ADVICE = "features that suit one of its inputs, or none"


def default_features(dataset: Dataset, fill: Fill, divisions: int) -> FeatureScheme:
    return _splitter(dataset, fill.preprocessor).default_features(dataset, fill, divisions)


def settled_fill(dataset: Dataset, features: FeatureScheme, fill: Fill) -> Any:
    return _splitter(dataset, fill.preprocessor).settled_fill(dataset, features, fill)


def feature_choices(dataset: Dataset, preprocessor: Preprocessor) -> Sequence[FeatureScheme]:
    return _splitter(dataset, preprocessor).feature_choices(dataset, preprocessor)


def splitting_advice(dataset: Dataset, preprocessor: Preprocessor) -> str:
    return _splitter(dataset, preprocessor).advice(dataset, preprocessor)


def split(example: Dataset, features: FeatureScheme, fill: Fill) -> Masked | None:
    return _splitter(example, fill.preprocessor).split(example, features, fill)


def _splitter(dataset: Dataset, preprocessor: Preprocessor) -> Splitter:
    """A modality that has no splitter of its own is split as the model sees it."""
    modality = dataset.modality
    if isinstance(modality, Mixed):
        return _WholeItemSplitter() if preprocessor.form == "whole" else _MixedSplitter(modality)
    if isinstance(modality, Text):
        return TextSplitter()
    if isinstance(modality, Tables):
        return TableSplitter()
    if isinstance(modality, Pictures):
        return RawPictureSplitter()
    return PreparedSplitter()


class _WholeItemSplitter(PreparedSplitter):
    """For several named inputs that `preprocess` takes in one call, so that only what it returns is known."""

    def advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return _SEVERAL_ADVICE


@dataclass(frozen=True)
class _MixedSplitter(Splitter):
    """Each of several named inputs is split by the splitter of its own modality."""

    modality: Mixed

    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> FeatureScheme:
        leading = self._leading(dataset, fill.preprocessor)
        return default_features(leading.dataset, replace(fill, preprocessor=leading.preprocessor), divisions)

    def settled_fill(self, dataset: Dataset, features: FeatureScheme, fill: Fill) -> Any:
        if not isinstance(fill.value, Mapping | None):
            return fill.value
        inputs = self.modality.inputs_at(dataset, 0, fill.preprocessor)
        settled = ByInput(fill.value or {})
        for key, part in inputs.items():
            if not part.fixed:
                input_fill = _fill_of(key, inputs, fill)
                settled[key] = settled_fill(_input_of(dataset, key, part), features, input_fill)
        return settled

    def feature_choices(self, dataset: Dataset, preprocessor: Preprocessor) -> Sequence[FeatureScheme]:
        leading = self._leading(dataset, preprocessor)
        return feature_choices(leading.dataset, leading.preprocessor)

    def advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        return _SEVERAL_ADVICE

    def split(self, example: Dataset, features: FeatureScheme, fill: Fill) -> Masked | None:
        inputs = self.modality.inputs_at(example, 0, fill.preprocessor)
        parts: dict[str, Masked] = {}
        suited = False
        for key, part in inputs.items():
            if part.fixed:
                continue
            input_fill = _fill_of(key, inputs, fill)
            masked = split(part.dataset, features, input_fill)
            if masked is None:
                default = default_features(part.dataset, input_fill, DIVISIONS)
                masked = split(part.dataset, same_everywhere(default), input_fill)
            else:
                suited = True
            if masked is not None:
                parts[key] = masked
        if not suited:
            return None
        samples = self.modality.samples(example.load(0), fill.preprocessor, example.describe(0))
        masked = joined(parts, partial(_items, samples))
        fixed = [key for key, part in inputs.items() if part.fixed]
        return replace(masked, notes=(*masked.notes, *held_notes(fixed)))

    def _leading(self, dataset: Dataset, preprocessor: Preprocessor) -> NamedInput:
        """The input that `features=` is mainly about."""
        inputs = self.modality.inputs_at(dataset, 0, preprocessor).values()
        varied = [part for part in inputs if not part.fixed]
        return max(varied, key=lambda part: len(feature_choices(part.dataset, part.preprocessor)))


def _input_of(dataset: Dataset, key: str, part: NamedInput) -> Dataset:
    """One input of every item."""
    return Dataset.lazy(dataset.title, part.modality, dataset.names, lambda index: dataset.load(index)[key])


def _fill_of(key: str, inputs: Mapping[str, NamedInput], fill: Fill) -> Fill:
    part = inputs[key]

    def changes() -> dict[str, Any]:
        background = None
        if fill.background and key in fill.background.load(0):
            background = _input_of(fill.background, key, part)
        return {
            "background": background,
            "preprocessor": part.preprocessor,
            "key": "" if part.modality is ARRAYS else None,
        }

    return fill.of_input(key, list(inputs), changes)


def _items(samples: Mapping[str, Sample], batches: dict[str, Any]) -> list[Any]:
    """An item for each mask, from a batch of each masked input. `samples` has all the inputs as they are."""
    first = next(iter(batches.values()))
    count = len(next(iter(first.values()))) if isinstance(first, dict) else len(first)
    return [{key: _input_at(batches.get(key), row, sample) for key, sample in samples.items()} for row in range(count)]


def _input_at(batch: Any, row: int, unmasked: Sample) -> Any:
    if batch is None:
        return ReadySample(unmasked)
    if isinstance(batch, dict):
        return ReadySample(zip(unmasked, (values[row].cpu() for values in batch.values()), strict=True))
    return batch.iloc[[row]] if isinstance(batch, pd.DataFrame) else batch[row]
