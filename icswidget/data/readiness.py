"""Whether arrays and tensors are model-ready although `preprocess` is given, which is then not applied to them.

That is right if they have been through it already, and it is there for other sources. Raw values must not slip past.
"""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from icswidget.data.dataset import Dataset
from icswidget.data.modalities.pictures import PICTURES, forms_for, is_processor
from icswidget.data.preprocessor import Preprocessor, is_tokenizer, transformer_of
from icswidget.data.samples import as_sample, main_input
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators

_LOOKED_AT = 16
_LEEWAY = 0.25  # of the range, since resampling overshoots a little
_USUAL_SIZE = 3  # the root mean square of scaled values stays below this
_TAME = 20  # normalised values stay below this


def require_ready(dataset: Dataset, preprocessor: Preprocessor) -> None:
    preprocess = preprocessor.preprocess
    if not dataset.modality.model_ready or preprocess is None or is_tokenizer(preprocess):
        return
    items = [dataset.load(index) for index in range(0, len(dataset), 1 + len(dataset) // _LOOKED_AT)]
    if preprocessor.extractor is not None or (is_processor(preprocess) and isinstance(items[0], Mapping)):
        return
    values = [main_input(as_sample(item)).detach().cpu() for item in items]
    with muted(), borrowed_generators(0):
        ends = _black_and_white(values[0], dataset, preprocessor) if callable(preprocess) else None
        if dataset.transformed and not (ends is not None and _lack_normalising(values, ends)):
            return
        if ends is not None and _are_its_pictures(values, ends, preprocess):
            return
        if transformer_of(preprocess) and _are_its_rows(values, preprocessor):
            return
        if callable(preprocess) and _are_its_tokens(values[0], preprocessor):
            return
        if callable(preprocess) and all(_leaves_alone(preprocess, item) for item in items):
            return
    if dataset.transformed:
        raise ValueError(
            f"preprocess would not be applied to {dataset.title}, whose dataset has a transform of its own. That gives "
            "values from 0 to 1, and preprocess normalises them. Make the transform all that the model needs and leave "
            "out preprocess, or pass a dataset with no transform."
        )
    if values[0].ndim == 1 or transformer_of(preprocess):
        remedy = 'pass rows as a DataFrame, and other arrays with modality="scan"'
    else:
        remedy = 'pass pictures as uint8, and other arrays with modality="scan" or "audio"'
    raise ValueError(
        f"preprocess would not be applied to {dataset.title}: arrays and tensors go to the model as they are, and these "
        f"do not look like what preprocess returns. To have it applied, {remedy}. If they are ready for the model, "
        "leave out preprocess, and prepare any other sources alike."
    )


def _extremes(values: Iterable[torch.Tensor]) -> tuple[float, float]:
    pairs = [(float(part.min()), float(part.max())) for part in values]
    return min(low for low, _ in pairs), max(high for _, high in pairs)


def _lack_normalising(values: list[torch.Tensor], ends: torch.Tensor) -> bool:
    least, most = _extremes(values)
    return float(ends.min()) < -0.1 and -0.01 <= least <= most <= 1.01 and (least < 0.05 or len(values) > 3)


def _are_its_pictures(values: list[torch.Tensor], ends: torch.Tensor, preprocess: Any) -> bool:
    """They must lie between what it makes of black and of white. If it normalises, they must show that."""
    (low, high), (least, most) = _extremes([ends]), _extremes(values)
    leeway = _LEEWAY * (high - low)
    if low < -1.5 and 0.75 < max(-least, most) <= 1.001:
        return False  # scaled to run from -1 to 1, which is not what it does
    if least < low - leeway or most > high + leeway:
        return least < 0 and most < _TAME and low < 0  # normalised, though with other numbers
    if low < -0.1:
        return least < -0.01 or (most > 1.01 and high < _TAME)
    made = _applied(preprocess, values[0])
    changes_them = made is not None and made.shape == values[0].shape and not _leaves_alone(preprocess, values[0])
    return values[0].shape == ends.shape[1:] and (most > 1.01) == (high > 1.01) and not changes_them


def _black_and_white(like: torch.Tensor, dataset: Dataset, preprocessor: Preprocessor) -> torch.Tensor | None:
    """What `preprocess` makes of two plain pictures, given as bytes or else as floats from 0 to 1."""
    if like.ndim < 2 or not like.is_floating_point():
        return None
    plain = [Image.new("RGB", (min(max(like.shape), 1024),) * 2, colour) for colour in ("black", "white")]
    for form, grey in product(forms_for(dataset, preprocessor), (False, True)):
        with suppress(ValueError, TypeError):
            trial = replace(preprocessor, form=form, grey=grey)
            ends = torch.stack([main_input(trial.prepare(PICTURES, picture, "a picture")) for picture in plain])
            # A function of floats runs on bytes too, but what it then returns is nothing like a model's input.
            if ends.ndim > 2 and ends.is_floating_point() and (form == "pillow" or ends.abs().max() < _TAME):
                return ends
    made = [_applied(preprocessor.preprocess, torch.full_like(like, level)) for level in (0, 1)]
    if made[0] is None or made[1] is None or like.ndim != 3 or like.shape[0] not in (1, 3):
        return None
    return torch.stack([made[0], made[1]]) if made[0].max() < -0.1 and made[1].min() > 0.1 else None


def _misfit(rows: torch.Tensor, transformer: Any) -> torch.Tensor:
    """For each column, whether it is unlike what a fitted scaler returns."""
    if bounds := getattr(transformer, "feature_range", None):
        leeway = _LEEWAY * (bounds[1] - bounds[0])
        return ((rows < bounds[0] - leeway) | (rows > bounds[1] + leeway)).double().mean(0) > 0.5
    return rows.square().mean(0).sqrt() > _USUAL_SIZE


def _rescaled_share(rows: torch.Tensor, preprocessor: Preprocessor) -> float:
    """Of rows that look scaled, the share of columns that no longer do once the transformer has had them."""
    transformer = preprocessor.preprocess
    if _misfit(rows, transformer).double().mean() > _LEEWAY:
        return 0
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        again = preprocessor.transformed(
            pd.DataFrame(rows.numpy(), columns=getattr(transformer, "feature_names_in_", None))
        )
        return float(_misfit(again.double(), transformer).double().mean())
    return 0


def _are_its_rows(values: list[torch.Tensor], preprocessor: Preprocessor) -> bool:
    """A fitted transformer cannot take its own output, or else moves it far from where scaled values lie."""
    if values[0].ndim != 1 or len({row.shape for row in values}) > 1:
        return False
    rows = torch.stack(values).double()
    return rows.shape[1] != getattr(preprocessor.preprocess, "n_features_in_", rows.shape[1]) or (
        _rescaled_share(rows, preprocessor) > _LEEWAY
    )


def require_unscaled(rows: np.ndarray, title: str, preprocessor: Preprocessor) -> None:
    """For a NumPy array, which a scikit-learn transformer is applied to."""
    if (
        rows.dtype.kind == "f"
        and len(rows)
        and _rescaled_share(torch.from_numpy(rows[:200].astype(float)), preprocessor) > _LEEWAY
    ):
        raise ValueError(
            f"The rows of {title} look as if they had been through preprocess already, and a NumPy array would go "
            "through it again. If they have, leave out preprocess or pass them as a tensor. If not, pass a DataFrame."
        )


def _are_its_tokens(values: torch.Tensor, preprocessor: Preprocessor) -> bool:
    if values.is_floating_point():
        return False
    with suppress(Exception):
        return not main_input(replace(preprocessor).call("the", batched_ndim=2)).is_floating_point()
    return False


def _applied(preprocess: Any, item: Any) -> torch.Tensor | None:
    """What it makes of a tensor or of its array, if it takes either."""
    for as_array in (False, True) if isinstance(item, torch.Tensor) else ():
        with suppress(Exception):
            return torch.as_tensor(preprocess(item.cpu().numpy().copy() if as_array else item.clone()), device="cpu")
    return None


def _leaves_alone(preprocess: Any, item: Any) -> bool:
    """As one does that only turns an array into a tensor."""
    made = _applied(preprocess, item)
    return made is not None and made.shape == item.shape and torch.allclose(made.double(), item.double().cpu())
