"""Whether arrays and tensors are model-ready although `preprocess` is given, which is then not applied to them.

That is right if they have been through it already, and it is there for other sources. Raw values must not slip past.

They are accepted if they come from a dataset with a transform of its own, or if they look like what `preprocess`
returns: normalised pictures, scaled rows or token ids. Otherwise they are refused. So is a dataset whose pictures run
from 0 to 1 beside a `preprocess` that normalises, and a NumPy array that looks scaled already. `modality="scan"`
applies `preprocess` to any array.
"""

import warnings
from collections.abc import Mapping, Sequence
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

_LOOKED_AT = 16  # items
_ROWS_LOOKED_AT = 200  # of an array, which cost far less than items
_LARGEST_SIDE = 1024  # pixels, of the plain pictures that `preprocess` is tried on
_LEEWAY = 0.25  # of the range, since resampling overshoots a little
_ROUNDING = 0.01  # by which values from 0 to 1 may lie outside that
_CENTRED = 0.1  # black that comes out this far below 0 has been normalised
_STANDARDISED = 1.5  # and this far below, has been divided by a spread as well
_NEARLY_BLACK = 0.05  # values from 0 to 1 usually come this close to 0
_FEW_PICTURES = 3  # so few may all be bright, and so have no negative value even when normalised
_NEARLY_FULL = 0.75  # pictures from -1 to 1 reach at least this far from 0
_FULL = 1.001  # and no further than this
_TAME = 20  # normalised values stay below this
_USUAL_SIZE = 3  # the root mean square of scaled values stays below this
_ODD_COLUMNS = 0.25  # the share of columns that may look unscaled in rows that are scaled


def require_ready(dataset: Dataset, preprocessor: Preprocessor) -> None:
    """Refuse arrays that `preprocess` would not be applied to, unless they look like what it returns."""
    preprocess = preprocessor.preprocess
    if not dataset.modality.model_ready or preprocess is None or is_tokenizer(preprocess):
        return
    items = [dataset.load(index) for index in range(0, len(dataset), 1 + len(dataset) // _LOOKED_AT)]
    if preprocessor.extractor is not None or (is_processor(preprocess) and isinstance(items[0], Mapping)):
        return
    inputs = [main_input(as_sample(item)).detach().cpu() for item in items]
    with muted(), borrowed_generators(0):
        if _look_ready(items, inputs, dataset, preprocessor):
            return
    if dataset.transformed:
        raise ValueError(
            f"preprocess would not be applied to {dataset.title}, whose dataset has a transform of its own. That gives "
            "values from 0 to 1, and preprocess normalises them. Make the transform all that the model needs and leave "
            "out preprocess, or pass a dataset with no transform."
        )
    if inputs[0].ndim == 1 or transformer_of(preprocess):
        remedy = 'pass rows as a DataFrame, and other arrays with modality="scan"'
    else:
        remedy = 'pass pictures as uint8, and other arrays with modality="scan" or "audio"'
    raise ValueError(
        f"preprocess would not be applied to {dataset.title}: arrays and tensors go to the model as they are, and "
        f"these do not look like what preprocess returns. To have it applied, {remedy}. If they are ready for the "
        "model, leave out preprocess, and prepare any other sources alike."
    )


def _look_ready(items: list[Any], inputs: list[torch.Tensor], dataset: Dataset, preprocessor: Preprocessor) -> bool:
    preprocess = preprocessor.preprocess
    ends = _black_and_white(inputs[0], dataset, preprocessor) if callable(preprocess) else None
    if dataset.transformed and (ends is None or not _lack_normalising(inputs, ends)):
        return True
    if ends is not None and _are_its_pictures(inputs, ends, preprocess):
        return True
    if transformer_of(preprocess) and _are_its_rows(inputs, preprocessor):
        return True
    if not callable(preprocess):
        return False
    return _are_its_tokens(inputs[0], preprocessor) or all(_leaves_alone(preprocess, item) for item in items)


def _applied(preprocess: Any, item: Any) -> torch.Tensor | None:
    """Give what `preprocess` makes of a tensor or of its array, if it takes either."""
    if not isinstance(item, torch.Tensor):
        return None
    with suppress(Exception):
        return torch.as_tensor(preprocess(item.clone()), device="cpu")
    with suppress(Exception):
        return torch.as_tensor(preprocess(item.cpu().numpy().copy()), device="cpu")
    return None


def _leaves_alone(preprocess: Any, item: Any) -> bool:
    """Tell whether `preprocess` keeps the values, as one does that only turns an array into a tensor."""
    output = _applied(preprocess, item)
    return output is not None and output.shape == item.shape and torch.allclose(output.double(), item.double().cpu())


def _are_its_tokens(values: torch.Tensor, preprocessor: Preprocessor) -> bool:
    if values.is_floating_point():
        return False
    with suppress(Exception):
        return not main_input(replace(preprocessor).call("the", batched_ndim=2)).is_floating_point()
    return False


# Pictures.


def _black_and_white(like: torch.Tensor, dataset: Dataset, preprocessor: Preprocessor) -> torch.Tensor | None:
    """Give what `preprocess` makes of two plain pictures, given as bytes or else as floats from 0 to 1."""
    if like.ndim < 2 or not like.is_floating_point():
        return None
    side = min(max(like.shape), _LARGEST_SIDE)
    plain = [Image.new("RGB", (side, side), colour) for colour in ("black", "white")]
    for form, grey in product(forms_for(dataset, preprocessor), (False, True)):
        with suppress(ValueError, TypeError):
            variant = replace(preprocessor, form=form, grey=grey)
            ends = torch.stack([main_input(variant.prepare(PICTURES, picture, "a picture")) for picture in plain])
            # A function of floats runs on bytes too, but what it then returns is nothing like a model's input.
            if ends.ndim > 2 and ends.is_floating_point() and (form == "pillow" or ends.abs().max() < _TAME):
                return ends
    black = _applied(preprocessor.preprocess, torch.zeros_like(like))
    white = _applied(preprocessor.preprocess, torch.ones_like(like))
    if black is None or white is None or like.ndim != 3 or like.shape[0] not in (1, 3):
        return None
    return torch.stack([black, white]) if black.max() < -_CENTRED and white.min() > _CENTRED else None


def _extremes(tensors: Sequence[torch.Tensor]) -> tuple[float, float]:
    return min(float(tensor.min()) for tensor in tensors), max(float(tensor.max()) for tensor in tensors)


def _lack_normalising(inputs: list[torch.Tensor], ends: torch.Tensor) -> bool:
    """Tell whether the pictures run from 0 to 1, although `preprocess` normalises."""
    least, most = _extremes(inputs)
    in_unit_range = -_ROUNDING <= least <= most <= 1 + _ROUNDING
    is_no_chance = least < _NEARLY_BLACK or len(inputs) > _FEW_PICTURES
    return float(ends.min()) < -_CENTRED and in_unit_range and is_no_chance


def _are_its_pictures(inputs: list[torch.Tensor], ends: torch.Tensor, preprocess: Any) -> bool:
    """They must lie between what `preprocess` makes of black and of white. If it normalises, they must show that."""
    black, white = _extremes([ends])
    least, most = _extremes(inputs)
    leeway = _LEEWAY * (white - black)
    if black < -_STANDARDISED and _NEARLY_FULL < max(-least, most) <= _FULL:
        return False  # scaled to run from -1 to 1, which is not what it does
    if least < black - leeway or most > white + leeway:
        return least < 0 and most < _TAME and black < 0  # normalised, though with other numbers
    exceed_one = most > 1 + _ROUNDING
    if black < -_CENTRED:
        return least < -_ROUNDING or (exceed_one and white < _TAME)
    first = inputs[0]
    output = _applied(preprocess, first)
    if output is not None and output.shape == first.shape and not _leaves_alone(preprocess, first):
        return False
    return first.shape == ends.shape[1:] and exceed_one == (white > 1 + _ROUNDING)


# Rows.


def require_unscaled(rows: np.ndarray, title: str, preprocessor: Preprocessor) -> None:
    """Refuse a NumPy array that looks scaled, since a scikit-learn transformer is about to be applied to it."""
    if rows.dtype.kind != "f" or not len(rows):
        return
    if _are_scaled(torch.from_numpy(rows[:_ROWS_LOOKED_AT].astype(float)), preprocessor):
        raise ValueError(
            f"The rows of {title} look as if they had been through preprocess already, and a NumPy array would go "
            "through it again. If they have, leave out preprocess or pass them as a tensor. If not, pass a DataFrame."
        )


def _are_its_rows(inputs: list[torch.Tensor], preprocessor: Preprocessor) -> bool:
    """A fitted transformer cannot take its own output, or else moves it far from where scaled values lie."""
    if inputs[0].ndim != 1 or len({row.shape for row in inputs}) > 1:
        return False
    rows = torch.stack(inputs).double()
    width = rows.shape[1]
    return width != getattr(preprocessor.preprocess, "n_features_in_", width) or _are_scaled(rows, preprocessor)


def _are_scaled(rows: torch.Tensor, preprocessor: Preprocessor) -> bool:
    """Tell whether the rows look scaled as they are, and do not once the transformer has had them."""
    transformer = preprocessor.preprocess
    if _look_unscaled(rows, transformer):
        return False
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        table = pd.DataFrame(rows.numpy(), columns=getattr(transformer, "feature_names_in_", None))
        return _look_unscaled(preprocessor.transformed(table).double(), transformer)
    return False


def _look_unscaled(rows: torch.Tensor, transformer: Any) -> bool:
    """Tell whether many columns are unlike what a fitted scaler returns."""
    if bounds := getattr(transformer, "feature_range", None):
        low, high = bounds
        leeway = _LEEWAY * (high - low)
        outside = (rows < low - leeway) | (rows > high + leeway)
        odd = outside.double().mean(0) > 0.5
    else:
        odd = rows.square().mean(0).sqrt() > _USUAL_SIZE
    return float(odd.double().mean()) > _ODD_COLUMNS
