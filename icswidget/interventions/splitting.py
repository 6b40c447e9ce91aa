"""Splitting an example into the features that LIME and SHAP remove."""

from collections.abc import Sequence
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.data.fill import Fill
from icswidget.data.masking import Features, Masked
from icswidget.data.preprocessor import Preprocessor


def default_features(dataset: Dataset, fill: Fill, divisions: int) -> Features:
    return dataset.modality.default_features(dataset, fill, divisions)


def settled_fill(dataset: Dataset, features: Features, fill: Fill) -> Any:
    return dataset.modality.settled_fill(dataset, features, fill)


def feature_choices(dataset: Dataset, preprocessor: Preprocessor) -> Sequence[Features]:
    return dataset.modality.feature_choices(dataset, preprocessor)


def splitting_advice(dataset: Dataset, preprocessor: Preprocessor) -> str:
    return dataset.modality.splitting_advice(dataset, preprocessor)


def split(example: Dataset, features: Features, fill: Fill) -> Masked | None:
    return example.modality.mask(example, features, fill)
