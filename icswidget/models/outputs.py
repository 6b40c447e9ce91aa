"""Reading whatever a model returns as logits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from icswidget.models.parts import as_rows, candidates_in
from icswidget.models.private import HALF
from icswidget.models.steps import LastSquash, watching

OUTPUTS = ("auto", "logits", "probabilities", "multilabel", "raw")
Returned = tuple[torch.Tensor, torch.Tensor | None]  # a pass's scores, and what entered its last softmax or sigmoid
_SLACK = 1e-4  # by which float32 probabilities may miss their range, or their sum
_MOST_SLACK = 0.05


def are_inside(values: torch.Tensor) -> bool:
    """Whether none is below 0 or above 1."""
    return not bool(((values < -_SLACK) | (values > 1 + _SLACK)).any())


def add_up_to_one(probabilities: torch.Tensor, rounding: float) -> bool:
    """Allows for the `rounding` of the model's arithmetic, and for values that were cut short afterwards."""
    values = probabilities.detach().cpu().double()
    values = values[values.isfinite().all(1)]
    miss = (values.sum(1) - 1).abs()
    if (miss <= max(_SLACK, rounding)).all():
        return True
    steps = [10.0**-decimals for decimals in (2, 3, 4) if (values.round(decimals=decimals) - values).abs().max() < 1e-7]
    slacks = [values.shape[1] * step / 2 for step in steps]
    slacks += [torch.finfo(half).eps for half in HALF if values.to(half).double().equal(values)]
    return bool(slacks) and bool((miss <= min(max(slacks) + _SLACK, _MOST_SLACK)).all())


@dataclass
class Zeros:
    """What a probability of exactly 0 is read as, since its logit is infinite. All is in logarithms.

    Trees give 0 where they mean "rare", and 1e-6 suits that. LIME and SHAP choose a floor that suits the model.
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


class Versus(int):
    """A target whose probability is taken among two classes alone: itself and `other`. It is the target's index."""

    other: int

    @classmethod
    def of(cls, target: int, other: int) -> "Versus":
        made = cls(target)
        made.other = other
        return made


@dataclass
class OutputAdapter:
    kind: str  # logits, probabilities, multilabel or raw
    bounded: bool = False  # the values returned are probabilities
    squashed: bool = False  # and their logits can be taken from the final softmax or sigmoid
    part: int = 0  # which tensor of a tuple
    logged: bool = False  # the values returned are the logarithms of a sigmoid's
    reason: str = ""  # why it is read as this kind
    remarkable: bool = False  # the user neither gave this reading nor would expect it
    rewritten: bool = False  # the model writes into what its last softmax or sigmoid gave
    scripted: bool = False  # the model runs TorchScript
    rounding: float = 0.0  # how far two runs may differ, if the model computes more coarsely than float32
    zeros: Zeros = field(default_factory=Zeros)

    def __call__(self, run: Callable[[], Any], n: int) -> torch.Tensor:
        """(n, C) logits. One logit t is a binary model's (-t/2, t/2)."""
        return self.read(*self.returned(run, n))

    def returned(self, run: Callable[[], Any], n: int) -> Returned:
        if not self.squashed:
            return as_rows(candidates_in(run())[self.part], n), None
        squash = LastSquash()
        with watching(squash, self.scripted):
            result = run()
        return as_rows(candidates_in(result)[self.part], n), squash.input

    def read(self, values: torch.Tensor, before_squash: torch.Tensor | None, replayed: bool = False) -> torch.Tensor:
        """Values that were `replayed` from a layer come from no real input, and so are not held to the reading."""
        if self.bounded:
            probabilities = values.exp() if self.logged else values
            if not replayed:
                self._require_probabilities(probabilities.detach())
            values = self._logits(probabilities, before_squash)
        if values.shape[1] == 1 and self.exclusive:
            return torch.cat([-values / 2, values / 2], 1)
        return values

    def _require_probabilities(self, values: torch.Tensor) -> None:
        if not are_inside(values):
            raise ValueError(
                f"{self.statement} But it gives values outside 0 to 1, which are not probabilities. "
                'Pass output="logits", or "raw" for a regression. For independent labels, wrap it to end in a sigmoid.'
            )
        if self.exclusive and values.shape[1] > 1 and not add_up_to_one(values, self.rounding):
            raise ValueError(
                f"{self.statement} But it gives values that do not add up to 1. "
                'Pass output="multilabel" for independent labels, or "logits".'
            )

    def _logits(self, p: torch.Tensor, before_squash: torch.Tensor | None) -> torch.Tensor:
        """The input of the last softmax or sigmoid is used only for the rows whose real output it accounts for."""
        apart, holds = self.kind == "multilabel" or p.shape[1] == 1, None
        if before_squash is not None and p.requires_grad and not before_squash.requires_grad:
            before_squash = None  # TorchScript may compute it outside the graph of gradients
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
        return [self.statement] if self.remarkable else []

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
