"""Which part of what a model returns holds its class scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from icswidget.models.steps import Ending, History
from icswidget.support.progress import warn

_LIKE_CLASS_SCORES = {Ending.LINEAR, Ending.SOFTMAX, Ending.LOG_SOFTMAX}


def candidates_in(output: Any) -> list[torch.Tensor]:
    """The tensors that may be the scores."""
    if (logits := getattr(output, "logits", None)) is not None:
        output = logits
    elif isinstance(output, Mapping):
        key = next((key for key in ("logits", "logits_per_image") if key in output), None)
        if key is None and len(output) != 1:
            raise ValueError(
                f"The model returns {list(output)}, and none is named 'logits'. "
                "Use a model with a classifier head, or wrap it to return its class scores."
            )
        output = next(iter(output.values())) if key is None else output[key]
    if isinstance(output, torch.Tensor):
        return [output]
    if isinstance(output, tuple | list) and any(isinstance(item, torch.Tensor) for item in output):
        tensors = [item for item in output if isinstance(item, torch.Tensor)]
        return [item for item in tensors if item.ndim] or tensors
    try:
        values = np.asarray(output)
        are_labels = values.dtype.kind in "biu" and values.ndim < 2
        return [torch.from_numpy(np.array(values, dtype=None if are_labels else np.float64))]
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The model returns a {type(output).__name__} that holds no array of scores. "
            "Wrap it to return (batch, classes)."
        ) from error


def row_width(values: torch.Tensor, n: int) -> int | None:
    """How many values there are for each of `n` inputs, if the tensor can be read as (batch, classes)."""
    rest = values.shape[1:] if values.shape[:1] == (n,) else values.shape if n == 1 else None
    return None if rest is None or sum(size > 1 for size in rest) > 1 or not values.numel() else values.numel() // n


def as_rows(values: torch.Tensor, n: int) -> torch.Tensor:
    if row_width(values, n) is None:
        raise ValueError(
            f"For {n} inputs the model returns shape {tuple(values.shape)}, not (batch, classes). "
            "Wrap it to return one score for each class."
        )
    if not values.is_floating_point():
        raise ValueError(
            f"The model returns {values.dtype} labels. Make it return logits or probabilities, as predict_proba does."
        )
    return values.reshape(n, -1)


def scores_part(returned: Sequence[torch.Tensor], n: int, history: History, told: bool) -> int:
    """The first that is not on the way to another, as features are. `told` is whether the user named the output."""
    widths = {i: width for i, part in enumerate(returned) if part.is_floating_point() and (width := row_width(part, n))}
    ends = [i for i in widths if not any(history.precedes(returned[i], returned[j]) for j in widths)]
    if not ends:
        return 0
    chosen = ends[0]

    def is_rival(i: int) -> bool:
        if i in ends:
            return widths[i] != widths[chosen] or not history.share_a_head(returned[i], returned[chosen])
        # Features are wider than the scores that they lead to, and scores are narrower than a reconstruction.
        return widths[i] < widths[chosen] and history.ending(returned[i]) in _LIKE_CLASS_SCORES

    shapes = ", ".join(str(tuple(part.shape)) for part in returned)
    if not told and any(map(is_rival, widths)):
        raise ValueError(
            f"The model returns tensors of shapes {shapes}, and which holds the class scores cannot be told. If it is "
            f'number {chosen + 1}, with {widths[chosen]} columns, pass output="logits" or "probabilities". '
            "Otherwise wrap the model to return the scores alone."
        )
    if chosen != min(widths):
        warn(
            f"The model returns tensors of shapes {shapes}. Number {chosen + 1} is read as the class scores, since "
            "those before it lead to a later one."
        )
    return chosen
