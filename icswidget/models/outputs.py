"""Reading whatever a model returns as logits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from icswidget.models.configs import Declared
from icswidget.models.parts import LINEAR, Ancestry, row_width, scores_part

OUTPUTS = ("auto", "logits", "probabilities", "multilabel", "raw")
Returned = tuple[torch.Tensor, torch.Tensor | None]  # a pass's scores, and what entered its last softmax or sigmoid
_SQUASHES = {"softmax", "sigmoid", "special_expit", "log_sigmoid"}
_BOUNDING = _SQUASHES | {"sigmoid_", "exp", "clamp", "clip", "hardsigmoid", "hardtanh", "tanh", "erf"}


class _LastSteps(TorchFunctionMode):
    """Sees how a pass ends. The input of a final softmax keeps the digits that its output rounds away."""

    def __init__(self) -> None:
        super().__init__()
        self.squash: tuple[torch.Tensor, torch.Tensor] | None = None
        self.linear: torch.Tensor | None = None  # what the last linear step gave
        self.bounded = self.logged = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in LINEAR:
            self.linear, self.bounded, self.squash = result, False, None
        elif name in _BOUNDING:
            self.bounded, self.logged = True, name == "log_sigmoid"
            self.squash = (args[0], result) if name in _SQUASHES and args else None
        return result


@dataclass
class Zeros:
    """What a probability of exactly 0 is read as, since its logit is infinite. All is in logarithms.

    Trees give 0 where they mean "rare", and 1e-6 suits that. In a model that also gives smaller probabilities, a 0 has
    underflowed, and must be read as less than them.
    """

    stand_in: float = math.log(1e-6)
    met: bool = False
    least: float = 0.0  # of the others

    def finite(self, logs: torch.Tensor) -> torch.Tensor:
        zero = logs.isneginf()
        self.met, self.least = (
            self.met or bool(zero.any()),
            min(self.least, float(logs.detach().masked_fill(zero, 0).min())),
        )
        return logs.masked_fill(zero, self.stand_in)

    def log(self, p: torch.Tensor) -> torch.Tensor:
        return self.finite(p.masked_fill(p <= 0, 1).log().masked_fill(p <= 0, -math.inf))

    def corrected(self) -> "Zeros | None":
        """If a 0 has been read as more than some other probability: the reading to start again with."""
        return Zeros(self.least - math.log(2)) if self.met and self.least < self.stand_in else None


class Versus(int):
    """A target whose probability is taken among two classes alone: itself and `other`. It is the target's index."""

    other: int

    @classmethod
    def of(cls, target: int, other: int) -> "Versus":
        made = cls(target)
        made.other = other
        return made


@dataclass
class Reader:
    kind: str  # logits, probabilities, multilabel or raw
    bounded: bool = False  # the values returned are probabilities
    squashed: bool = False  # and their logits can be taken from the final softmax or sigmoid
    part: int = 0  # which tensor of a tuple
    logged: bool = False  # the values returned are the logarithms of a sigmoid's
    reason: str = ""  # why it is read as this kind
    declared: bool = False  # the model said so itself
    rewritten: bool = False  # the model writes into what its last softmax or sigmoid gave
    zeros: Zeros = field(default_factory=Zeros)

    def __call__(self, run: Callable[[], Any], n: int) -> torch.Tensor:
        """(n, C) logits. One logit t is a binary model's (-t/2, t/2)."""
        return self.read(*self.returned(run, n))

    def returned(self, run: Callable[[], Any], n: int) -> Returned:
        if not self.squashed:
            return _as_rows(_candidates(run())[self.part], n), None
        with _LastSteps() as steps:
            result = run()
        return _as_rows(_candidates(result)[self.part], n), steps.squash[0] if steps.squash else None

    def read(self, values: torch.Tensor, before_squash: torch.Tensor | None) -> torch.Tensor:
        if self.bounded:
            values = self._logits(values.exp() if self.logged else values, before_squash)
        if values.shape[1] == 1 and self.exclusive:
            return torch.cat([-values / 2, values / 2], 1)
        return values

    def _logits(self, p: torch.Tensor, before_squash: torch.Tensor | None) -> torch.Tensor:
        """The input of the last softmax or sigmoid is used only for the rows whose real output it accounts for."""
        apart, holds = self.kind == "multilabel" or p.shape[1] == 1, None
        if before_squash is not None and before_squash.numel() == p.numel():
            shortcut, precision = before_squash.reshape(p.shape), torch.finfo(p.dtype)
            expected = (shortcut.sigmoid() if apart else shortcut.softmax(1)).detach().to(p)
            holds = ((expected - p).abs() <= 16 * precision.eps * expected + precision.tiny).all(1, keepdim=True).cpu()
            if holds.all():
                return shortcut
        p = p.cpu().double()  # not every device has float64
        logits = self.zeros.log(p) - self.zeros.log(1 - p) if apart else self.zeros.log(p)
        return logits if holds is None else torch.where(holds, shortcut.cpu().double(), logits)

    @property
    def statement(self) -> str:
        """How the output is read, as a sentence."""
        return f"The model's output is read as {_KINDS[self.kind, self.bounded]}, {self.reason}."

    @property
    def notes(self) -> list[str]:
        """The statement, if the reading is not one that the user gave or would expect."""
        return [self.statement] if self.declared else []

    @property
    def exclusive(self) -> bool:
        """Whether the outputs are classes whose probabilities add up to 1."""
        return self.kind in ("logits", "probabilities")

    def log_odds(self, logits: torch.Tensor, target: int) -> torch.Tensor:
        """Rises with the target's probability, and has a gradient where that underflows."""
        logits = logits.double()
        if not self.exclusive:
            return logits[..., target]
        if isinstance(target, Versus):
            return logits[..., target] - logits[..., target.other]
        others = torch.cat([logits[..., :target], logits[..., target + 1 :]], -1)
        return logits[..., target] - others.logsumexp(-1)

    def values(self, logits: torch.Tensor) -> torch.Tensor:
        """`value` for every class."""
        logits = logits.double()
        return logits.softmax(-1) if self.exclusive else logits if self.kind == "raw" else logits.sigmoid()

    def value(self, logits: torch.Tensor, target: int) -> torch.Tensor:
        """The quantity explained: the target's probability, or a regression's output."""
        if isinstance(target, Versus):
            return self.log_odds(logits, target).sigmoid()
        return self.values(logits)[..., target] if self.exclusive else self.values(logits[..., target])


_KINDS = {
    ("logits", False): "the logits of exclusive classes",
    ("probabilities", False): "the probabilities of exclusive classes",
    ("probabilities", True): "the probabilities of exclusive classes",
    ("multilabel", False): "the logits of independent labels",
    ("multilabel", True): "the probabilities of independent labels",
    ("raw", False): "plain numbers, which are no probabilities",
}


def quantity_name(kind: str) -> str:
    """What `Reader.value` is for a reader of this kind: the quantity that ICS and effects are of."""
    return {"raw": "raw output", "multilabel": "sigmoid probability"}.get(kind, "softmax probability")


def _candidates(output: Any) -> list[torch.Tensor]:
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
        return [torch.tensor(values if values.dtype.kind in "biu" and values.ndim < 2 else values.astype(np.float64))]
    except (TypeError, ValueError) as error:
        piped = " If it calls a Hugging Face pipeline, pass the pipeline itself." * ("'score" in str(output)[:2000])
        raise TypeError(
            f"The model returns a {type(output).__name__} that holds no array of scores. Wrap it to return (batch, "
            f"classes).{piped}"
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


def _same(made: torch.Tensor | None, values: torch.Tensor) -> bool:
    return (
        made is not None
        and made.numel() == values.numel()
        and torch.equal(made.detach().cpu().reshape(values.shape).to(values), values)
    )


def learn_reader(
    run: Callable[[], Any], n: int, output: str, declared: Declared | None = None
) -> tuple[Reader, torch.Tensor]:
    """How to read this model, from one pass over `n` inputs, and that pass's logits.

    The user's `output` comes first, then what the model has `declared`, and only then what its values suggest.
    """
    with _LastSteps() as steps, Ancestry() as ancestry:
        result = run()
    candidates = _candidates(result)
    part = scores_part(candidates, n, ancestry, output != "auto")
    returned = _as_rows(candidates[part], n)
    values = returned.detach().cpu()
    if values.isnan().any() or values.isposinf().any():
        raise ValueError("The model returns NaN or infinity for the first item. Check its weights and its inputs.")
    squashed = steps.squash is not None and _same(steps.squash[1], values)
    logged = squashed and steps.logged
    values = values.exp() if logged else values
    inside = bool(((values >= 0) & (values <= 1 + 1e-6)).all())
    slack = max(1e-4, 2 * torch.finfo(values.dtype).eps)
    sums_to_one = inside and values.shape[1] > 1 and bool(((values.double().sum(1) - 1).abs() < slack).all())
    said = output == "auto" and declared is not None and declared.width in (None, values.shape[1])
    said = said and not (
        sums_to_one and declared is not None and declared.width
    )  # a wrapper's softmax has the last word
    reason = f"since output={output!r} was given"
    if said and declared:
        output, reason = declared.kind, f"since {declared.reason}"
    elif output == "auto":
        seen = steps.linear is not None or isinstance(result, torch.Tensor)  # NumPy's steps cannot be watched
        reason = "judging by its values and its last steps"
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
    in_numpy = isinstance(result, np.ndarray | list) and not _same(steps.linear, values)
    bounded = output == "probabilities" or (output == "multilabel" and inside and (steps.bounded or in_numpy))
    reader = Reader(output, bounded, bounded and squashed, part, bounded and logged, reason, said)
    reader.rewritten = steps.squash is not None and not steps.squash[1].is_inference() and steps.squash[1]._version > 0
    return reader, reader.read(returned, steps.squash[0] if reader.squashed and steps.squash else None)
