"""With no feature removed, the model must answer as it does for the user's own example."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.data.masking import Inputs
from icswidget.models.model import Model
from icswidget.support.statistics import Array
from icswidget.support.wording import first_few, fixed

_ROUNDING = 1e-3  # in log-probabilities, as a share of the largest or of 1
_NEGLIGIBLE = -100  # a log-probability; below it a model may give 0 or not, by its rounding


def given_as_is(model: Model, example: Dataset, whole: Inputs) -> bool:
    """Whether `whole`, the batch of one that the full mask makes, is the very input that the example makes."""
    preprocessor, name = model.preprocessor, example.describe(0)
    if isinstance(whole, pd.DataFrame):
        return bool(whole.equals(preprocessor.align(example.load(0), name)))
    if isinstance(whole, dict):
        return digest({key: value[0] for key, value in whole.items()}) == digest(preprocessor.sample(example, 0))
    if example.modality.functions_take_raw:
        return bool(whole[0] == example.load(0))
    return digest(preprocessor.prepare(example.modality, whole[0], name)) == digest(preprocessor.sample(example, 0))


def require_same_output(model: Model, example: Dataset, whole: Inputs, retyped: Sequence[str]) -> None:
    name = example.describe(0)
    real = model.logits_of(example)[0]
    try:
        rebuilt = model.logits(whole, f"a copy of {name}")[0]
    except ValueError as error:
        raise ValueError(f"{_cause(whole, retyped)} {error}") from error
    if not model.deterministic or not np.isfinite(real.max()) or _agree(real, rebuilt):
        return
    top = int(real.argmax())
    raise ValueError(
        f"With nothing removed from {name}, the model gives “{model.class_names[top]}” {fixed(softmax(rebuilt)[top], 3)}, and "
        f"for the example itself {fixed(softmax(real)[top], 3)}. {_cause(whole, retyped)}"
    )


def _agree(real: Array, rebuilt: Array) -> bool:
    expected, found = (log_softmax(logits).clip(_NEGLIGIBLE) for logits in (real, rebuilt))
    return bool(np.abs(found - expected).max() <= _ROUNDING * max(1, np.abs(expected).max()))


def _cause(whole: Inputs, retyped: Sequence[str]) -> str:
    if retyped:
        return (
            f"The fill does not fit the type of {first_few(retyped)}, and the model minds the type. "
            "Give a fill or a background with the same types as the examples, and no value that those cannot hold."
        )
    if isinstance(whole, pd.DataFrame):
        return "The model reads the table's index, which masked rows do not keep. Make the index a column."
    return "The model reads something that splitting the example does not keep. Shorten a text that is over its limit."
