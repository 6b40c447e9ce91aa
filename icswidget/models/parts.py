"""Which of the tensors that a model returns holds its class scores."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from icswidget.support.progress import warn

LINEAR = {"linear", "addmm", "matmul", "mm", "einsum", "conv1d", "conv2d", "conv3d"}


class Ancestry(TorchFunctionMode):
    """Notes, for each tensor of a pass, the linear steps that it was computed through: a bit for each."""

    def __init__(self) -> None:
        super().__init__()
        self._steps, self._count = WeakTensorKeyDictionary(), 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not (outputs := tensors_in(result)):
            return result
        steps = 0
        for given in tensors_in((args, kwargs)):
            steps |= self._steps.get(given, 0)
        if getattr(func, "__name__", "") in LINEAR:
            steps, self._count = steps | 1 << self._count, self._count + 1
        for made in outputs:
            self._steps[made] = steps
        return result

    def precedes(self, early: torch.Tensor, late: torch.Tensor) -> bool:
        """Whether `late` went through every step that `early` did, and more."""
        some, more = self._steps.get(early, 0), self._steps.get(late, 0)
        return some != more and some & more == some


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Of the arguments or the result of one of torch's functions. It runs for each, where pytrees would be slow."""
    if isinstance(value, tuple | list | dict):
        return [
            tensor for part in (value.values() if isinstance(value, dict) else value) for tensor in tensors_in(part)
        ]
    return [value] if isinstance(value, torch.Tensor) else []


def row_width(values: torch.Tensor, n: int) -> int | None:
    """How many values there are for each of `n` inputs, if the tensor can be read as (batch, classes)."""
    rest = values.shape[1:] if values.shape[:1] == (n,) else values.shape if n == 1 else None
    return None if rest is None or sum(size > 1 for size in rest) > 1 or not values.numel() else values.numel() // n


def scores_part(returned: Sequence[torch.Tensor], n: int, ancestry: Ancestry, told: bool) -> int:
    """The first that is not on the way to another, as features are. `told` is whether the user named the output."""
    widths = {i: width for i, part in enumerate(returned) if part.is_floating_point() and (width := row_width(part, n))}
    ends = [i for i in widths if not any(ancestry.precedes(returned[i], returned[j]) for j in widths)]
    if not ends:
        return 0
    shapes = ", ".join(str(tuple(part.shape)) for part in returned)
    if not told and len({widths[i] for i in ends}) > 1:
        raise ValueError(
            f"The model returns tensors of shapes {shapes}, and which holds the class scores cannot be told. If it is "
            f'the one with {widths[ends[0]]} columns, pass output="logits" or "probabilities". '
            "Otherwise wrap the model to return the scores alone."
        )
    if ends[0] != min(widths):
        warn(
            f"The model returns tensors of shapes {shapes}. Number {ends[0] + 1} is read as the class scores, since "
            "those before it lead to a later one. If that is wrong, wrap the model to return the scores alone."
        )
    return ends[0]
