"""Choosing a study's fill: its default, how much of the background is averaged, and which integers are codes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from icswidget.comparing.budgets import MEDIUM
from icswidget.data.dataset import Dataset
from icswidget.data.fill import Fill
from icswidget.data.masking import Features, Inputs
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.modalities.tables import TABLES, as_table, column_like
from icswidget.interventions import splitting
from icswidget.models.model import Model

_FEWEST_ROWS, _MOST_ROWS = 10, 100  # of a background that is averaged by default
_USUAL_MASKS = 2_000  # for one example, at the default budget with two methods and five repeats
_SLOW_INPUTS = 20_000  # for one example, where each must be prepared on its own
_TRIED_VALUES = 20  # of a column, to see whether the model minds their type


def with_types_of(examples: Any, background: Any) -> Any:
    """A row given as a Series has lost its columns' types, as 3 has become 3.0. The background still has them."""
    if not (isinstance(examples, pd.Series) and isinstance(background, pd.DataFrame) and len(background)):
        return examples
    if background.columns.has_duplicates or set(examples.index) != set(background.columns):
        return examples
    like = background.iloc[:1].set_axis([examples.name or 0])
    return pd.DataFrame({name: column_like([value], like[name]) for name, value in examples.items()})


def settle(fill: Fill, dataset: Dataset, model: Model, splits: Sequence[Features], seed: int) -> Fill:
    """The fill that is really used, for the one that the user gave."""
    settled = replace(fill, value=splitting.settled_fill(dataset, splits[0], fill))
    if fill.background is None:
        return settled
    if settled.is_named("mean"):
        return replace(settled, coded={*fill.coded, *_integer_codes(dataset, fill.background, model)})
    if not settled.averages_any or _asks_to_average(fill.value):
        return settled
    count = _rows_to_average(replace(settled, sample=[0]), dataset, model, splits)
    if count >= len(fill.background):
        return settled
    chosen = np.random.default_rng([seed, 4]).choice(len(fill.background), count, replace=False)
    return replace(settled, sample=sorted(chosen.tolist()))


def _asks_to_average(value: Any) -> bool:
    parts = value.values() if isinstance(value, Mapping) else [value]
    return any(isinstance(part, str) and part == "background" for part in parts)


def _rows_to_average(fill: Fill, dataset: Dataset, model: Model, splits: Sequence[Features]) -> int:
    """Each costs a pass of the model for every mask. They are counted, never timed, so that a call repeats anywhere."""
    if model.multiply_adds >= MEDIUM:
        return _FEWEST_ROWS
    in_batches = dataset.modality is ARRAYS or (
        dataset.modality is TABLES and not callable(model.preprocessor.preprocess)
    )
    if in_batches:
        return _MOST_ROWS
    first = dataset.take([0])
    counts = [masked.count for split in splits if (masked := splitting.split(first, split, fill))]
    masks = min(2 ** max(counts, default=0), _USUAL_MASKS)
    return int(min(_SLOW_INPUTS // masks, _MOST_ROWS))


def _integer_codes(dataset: Dataset, background: Dataset, model: Model) -> set[int]:
    """The positions of the integer columns in which the model tells 3 from 3.0, so that a mean is no input."""
    if dataset.modality is TABLES and background.modality is TABLES:
        return _codes_of_table(dataset, background, model)
    if dataset.modality is ARRAYS:
        return _codes_of_array(dataset, background, model)
    return set()


def _codes_of_table(dataset: Dataset, background: Dataset, model: Model) -> set[int]:
    row = model.preprocessor.align(dataset.load(0), dataset.describe(0))
    table = model.preprocessor.align(as_table(background), "background")
    codes = set()
    for place, (name, column) in enumerate(row.items()):
        if column.dtype.kind not in "iu":
            continue
        values = table[name].value_counts().index[:_TRIED_VALUES].tolist()
        whole = row.iloc[[0] * len(values)].reset_index(drop=True)
        whole[name] = column_like(values, whole[name])
        if whole[name].dtype.kind in "iu" and _minds_type(model, whole, whole.astype({name: float})):
            codes.add(place)
    return codes


def _codes_of_array(dataset: Dataset, background: Dataset, model: Model) -> set[int]:
    row = model.preprocessor.sample(dataset, 0).get("")
    if row is None or row.ndim != 1 or row.is_floating_point():
        return set()
    others = [
        model.preprocessor.sample(background, index).get("") for index in range(min(len(background), _TRIED_VALUES))
    ]
    whole = torch.stack([row, *(other.to(row) for other in others if other is not None and other.shape == row.shape)])
    if _minds_type(model, {"": whole}, {"": whole.double()}):
        return set(range(len(row)))
    return set()


def _minds_type(model: Model, whole: Inputs, floats: Inputs) -> bool:
    try:
        expected = softmax(model.logits(whole), axis=1)
    except ValueError:
        return False
    try:
        found = softmax(model.logits(floats), axis=1)
    except ValueError:
        return True
    return model.deterministic and not np.allclose(found, expected, rtol=1e-3, atol=1e-9, equal_nan=True)
