"""Reading whatever a model returns as logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from icswidget.models.parts import LINEAR, Ancestry, row_width, scores_part

OUTPUTS = ("auto", "logits", "probabilities", "multilabel", "raw")
ZERO_PROBABILITY = 1e-6  # stands for a probability of exactly 0, whose logit is infinite
_SQUASHES = {"softmax", "sigmoid", "special_expit", "log_sigmoid"}
_BOUNDING = _SQUASHES | {"sigmoid_", "exp", "clamp", "clip", "hardsigmoid", "hardtanh", "tanh", "erf"}


class _LastSteps(TorchFunctionMode):
    """Sees how a pass ends. The input of a final softmax keeps the digits that its output rounds away."""

    def __init__(self) -> None:
        super().__init__()
        self.squash: tuple[torch.Tensor, torch.Tensor] | None = None
        self.linear = self.bounded = self.logged = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in LINEAR:
            self.linear, self.bounded, self.squash = True, False, None
        elif name in _BOUNDING:
            self.bounded, self.logged = True, name == "log_sigmoid"
            self.squash = (args[0], result) if name in _SQUASHES and args else None
        return result


@dataclass(frozen=True)
class Reader:
    kind: str  # logits, probabilities, multilabel or raw
    bounded: bool = False  # the values returned are probabilities
    squashed: bool = False  # and their logits can be taken from the final softmax or sigmoid
    part: int = 0  # which tensor of a tuple

    def __call__(self, run: Callable[[], Any], n: int) -> torch.Tensor:
        """(n, C) logits. One logit t is a binary model's (-t/2, t/2)."""
        if self.squashed:
            with _LastSteps() as steps:
                run()
            assert steps.squash is not None
            values = _as_rows(steps.squash[0], n)
        else:
            values = _as_rows(_candidates(run())[self.part], n)
            if self.bounded:
                values = values.double()
                apart = self.kind == "multilabel" or values.shape[1] == 1
                values = _log(values) - _log(1 - values) if apart else _log(values)
        if values.shape[1] == 1 and self.kind in ("logits", "probabilities"):
            return torch.cat([-values / 2, values / 2], 1)
        return values

    @property
    def exclusive(self) -> bool:
        """Whether the outputs are classes whose probabilities add up to 1."""
        return self.kind in ("logits", "probabilities")

    def log_odds(self, logits: torch.Tensor, target: int) -> torch.Tensor:
        """Rises with the target's probability, and has a gradient where that underflows."""
        logits = logits.double()
        if not self.exclusive:
            return logits[..., target]
        others = torch.cat([logits[..., :target], logits[..., target + 1 :]], -1)
        return logits[..., target] - others.logsumexp(-1)

    def values(self, logits: torch.Tensor) -> torch.Tensor:
        """`value` for every class."""
        logits = logits.double()
        return logits.softmax(-1) if self.exclusive else logits if self.kind == "raw" else logits.sigmoid()

    def value(self, logits: torch.Tensor, target: int) -> torch.Tensor:
        """The quantity explained: the target's probability, or a regression's output."""
        return self.values(logits)[..., target] if self.exclusive else self.values(logits[..., target])


def quantity_name(kind: str) -> str:
    """What `Reader.value` is for a reader of this kind: the quantity that ICS and effects are of."""
    return {"raw": "raw output", "multilabel": "sigmoid probability"}.get(kind, "softmax probability")


def _log(p: torch.Tensor) -> torch.Tensor:
    return torch.where(p <= 0, ZERO_PROBABILITY, p).log()


def _candidates(output: Any) -> list[torch.Tensor]:
    if (logits := getattr(output, "logits", None)) is not None:
        output = logits
    elif isinstance(output, Mapping):
        if "logits" not in output and len(output) != 1:
            raise ValueError(
                f"The model returns {list(output)}, and none is named 'logits'. "
                "Use a model with a classifier head, or wrap it to return its class scores."
            )
        output = output["logits"] if "logits" in output else next(iter(output.values()))
    if isinstance(output, torch.Tensor):
        return [output]
    if isinstance(output, tuple | list) and any(isinstance(item, torch.Tensor) for item in output):
        tensors = [item for item in output if isinstance(item, torch.Tensor)]
        return [item for item in tensors if item.ndim] or tensors
    try:
        values = np.asarray(output)
        return [torch.tensor(values if values.dtype.kind in "biu" and values.ndim < 2 else values.astype(np.float64))]
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The model returns a {type(output).__name__} that holds no scores. Wrap it to return (batch, classes)."
        ) from error


def _as_rows(values: torch.Tensor, n: int) -> torch.Tensor:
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


def learn_reader(run: Callable[[], Any], n: int, output: str) -> tuple[Reader, torch.Tensor]:
    """How to read this model, from one pass over `n` inputs, and that pass's logits."""
    with _LastSteps() as steps, Ancestry() as ancestry:
        result = run()
    candidates = _candidates(result)
    seen = steps.linear or isinstance(result, torch.Tensor)  # NumPy's steps cannot be watched
    part = scores_part(candidates, n, ancestry, output != "auto")
    returned = _as_rows(candidates[part], n)
    values = returned.detach()
    if values.isnan().any() or values.isposinf().any():
        raise ValueError("The model returns NaN or infinity for the first item. Check its weights and its inputs.")
    last = steps.squash
    squashed = last is not None and last[1].numel() == values.numel() and torch.equal(last[1].reshape(n, -1), values)
    if squashed and steps.logged:
        values = values.exp()
    inside = bool(((values >= 0) & (values <= 1 + 1e-6)).all())
    slack = max(1e-4, 2 * torch.finfo(values.dtype).eps)
    sums_to_one = inside and values.shape[1] > 1 and bool(((values.double().sum(1) - 1).abs() < slack).all())
    if output == "auto":
        if sums_to_one or (squashed and values.shape[1] == 1):
            output = "probabilities"
        elif not inside or (seen and not steps.bounded):
            output = "logits"  # log-probabilities are logits too
        else:
            raise ValueError(
                "The model's outputs lie between 0 and 1 but do not add up to 1, so what they are cannot be told. "
                'Pass output="multilabel", "probabilities", "logits" or "raw".'
            )
    if output == "probabilities" and not (sums_to_one or (inside and values.shape[1] == 1)):
        raise ValueError(
            'output="probabilities", but the outputs are not probabilities that add up to 1. '
            'Pass output="logits", or "multilabel" for independent sigmoids.'
        )
    bounded = output == "probabilities" or (output == "multilabel" and inside and steps.bounded)
    reader = Reader(output, bounded, bounded and squashed, part)
    if reader.squashed and last is not None:
        return reader, Reader(output)(lambda: last[0], n)
    return reader, Reader(output, bounded)(lambda: returned, n)
