"""Whether arrays and tensors are model-ready although `preprocess` is given, which is then not applied to them.

That is right if they have been through it already, and it is there for other sources. Raw values must not slip past.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from PIL import Image

from icswidget.inputs.feeder import Feeder, is_tokenizer, transformer_of
from icswidget.inputs.modalities.pictures import PICTURES, forms_for, is_processor
from icswidget.inputs.samples import as_sample, main_input
from icswidget.inputs.sources import Source
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators

_LOOKED_AT = 16
_LEEWAY = 0.25  # of the range, since resampling overshoots a little
_USUAL_SIZE = 3  # the root mean square of scaled values stays below this
_TAME = 20  # normalised values stay below this


def require_ready(source: Source, feeder: Feeder) -> None:
    preprocess = feeder.preprocess
    if not source.modality.model_ready or preprocess is None or is_tokenizer(preprocess) or source.transformed:
        return
    items = [source.load(index) for index in range(0, len(source), 1 + len(source) // _LOOKED_AT)]
    if feeder.extractor is not None or (is_processor(preprocess) and isinstance(items[0], Mapping)):
        return
    values = [main_input(as_sample(item)) for item in items]
    if transformer_of(preprocess) and _are_its_rows(values, feeder):
        return
    if callable(preprocess):
        with muted(), borrowed_generators(0):
            if _are_its_pictures(values, source, feeder) or _are_its_tokens(values[0], feeder):
                return
            if all(_leaves_alone(preprocess, item) for item in items):
                return
    if values[0].ndim == 1 or transformer_of(preprocess):
        remedy = 'pass rows as a DataFrame, and other arrays with modality="scan"'
    else:
        remedy = 'pass pictures as uint8, and other arrays with modality="scan" or "audio"'
    raise ValueError(
        f"preprocess would not be applied to {source.title}: arrays and tensors go to the model as they are, and these "
        f"do not look like what preprocess returns. To have it applied, {remedy}. If they are ready for the model, "
        "leave out preprocess, and prepare any other sources alike."
    )


def _are_its_pictures(values: list[torch.Tensor], source: Source, feeder: Feeder) -> bool:
    """They must lie between what it makes of black and of white. If it normalises, they must show that."""
    ends = _black_and_white(source, feeder, max(values[0].shape)) if values[0].ndim > 1 else None
    if ends is None or not values[0].is_floating_point():
        return False
    low, high = float(ends.min()), float(ends.max())
    least, most = min(float(x.min()) for x in values), max(float(x.max()) for x in values)
    leeway = _LEEWAY * (high - low)
    if least < low - leeway or most > high + leeway:
        return least < 0 and most < _TAME and low < 0  # normalised, though with other numbers
    if low < -0.1:
        return least < -0.01 or (most > 1.01 and high < _TAME)
    return values[0].shape == ends.shape[1:] and (most > 1.01) == (high > 1.01)


def _black_and_white(source: Source, feeder: Feeder, side: int) -> torch.Tensor | None:
    for form in forms_for(source, feeder):
        for grey in (False, True):
            with suppress(ValueError, TypeError):
                trial = replace(feeder, form=form, grey=grey)
                plain = [Image.new("RGB", (min(side, 1024),) * 2, colour) for colour in ("black", "white")]
                ends = torch.stack([main_input(trial.prepare(PICTURES, picture, "a picture")) for picture in plain])
                # A function of floats runs on bytes too, but what it then returns is nothing like a model's input.
                if ends.ndim > 2 and ends.is_floating_point() and (form == "pillow" or ends.abs().max() < _TAME):
                    return ends
    return None


def _are_its_rows(values: list[torch.Tensor], feeder: Feeder) -> bool:
    """A fitted transformer cannot take its own output, or else moves it far from the usual size of a scaled value."""
    if values[0].ndim != 1 or len({row.shape for row in values}) > 1:
        return False
    rows, transformer = torch.stack(values).double().cpu(), feeder.preprocess
    if rows.shape[1] != getattr(transformer, "n_features_in_", rows.shape[1]):
        return True
    with suppress(Exception):
        again = feeder.transformed(pd.DataFrame(rows.numpy(), columns=getattr(transformer, "feature_names_in_", None)))
        size, size_again = (float(table.double().square().mean().sqrt()) for table in (rows, again))
        return size < _USUAL_SIZE < size_again
    return False


def _are_its_tokens(values: torch.Tensor, feeder: Feeder) -> bool:
    if values.is_floating_point():
        return False
    with suppress(Exception):
        return not main_input(replace(feeder).call("the", batched_ndim=2)).is_floating_point()
    return False


def _leaves_alone(preprocess: Any, item: Any) -> bool:
    """As one does that only turns an array into a tensor."""
    for given in (item.clone(), item.numpy().copy()) if isinstance(item, torch.Tensor) else ():
        with suppress(Exception):
            made = torch.as_tensor(preprocess(given), device="cpu")
            return made.shape == item.shape and torch.allclose(made.double(), item.double())
    return False
