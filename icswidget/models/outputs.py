"""Reading whatever a model returns as logits.

A single output is taken for a binary model with classes 0 and 1. Every batch is held to the reading: if outputs that
were read as probabilities later leave their range or stop adding up to 1, an error names the `output=` to pass.

The model may return an object with `.logits`, a dict or a tuple. If it returns several tensors, such as `(features,
logits)`, icswidget skips those from which another is computed, and uses the first of the rest. It is an error if the
rest come from different heads or differ in width, or if a skipped tensor could be the class scores itself. Passing
`output=` makes it use the first of the rest.

A function may also name its classes. It can return a `{class: probability}` dict for each input, a list of `{"label":
..., "score": ...}` for each input as a Hugging Face pipeline does with `top_k=None`, or a DataFrame with a column for
each class. Scores are matched by name. The classes are numbered in the order of `class_names` if that is given, and
otherwise in the function's own order. If that order changes from row to row, as it does in a pipeline's lists, they are
sorted by name.

If the model ends in a softmax or a sigmoid, icswidget reads the logits that go into it, because a probability near 0 or
1 has lost digits. It checks them against the real output for every input, and uses the real output where they disagree.
"""

import math
import numbers
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.models.devices import HALF
from icswidget.models.steps import LastSquash, watching
from icswidget.support.wording import first_few

OUTPUTS = ("auto", "logits", "probabilities", "multilabel", "raw")
Returned = tuple[torch.Tensor, torch.Tensor | None]  # a pass's scores, and what entered its last softmax or sigmoid
_SLACK = 1e-4  # by which float32 probabilities may miss their range, or their sum
_MOST_SLACK = 0.05  # however many rounded probabilities there are, their sum may miss by no more
_DECIMALS = (2, 3, 4)  # that people round probabilities to
_SQUASH_STEPS = 16  # of a type's precision, by which a softmax or a sigmoid may differ when it is computed again
_KINDS = {
    ("logits", False): "the logits of exclusive classes",
    ("probabilities", False): "the probabilities of exclusive classes",
    ("probabilities", True): "the probabilities of exclusive classes",
    ("multilabel", False): "the logits of independent labels",
    ("multilabel", True): "the probabilities of independent labels",
    ("raw", False): "plain numbers, which are no probabilities",
}


def candidates_in(output: Any) -> list[torch.Tensor]:
    """The tensors that may be the scores."""
    if getattr(output, "logits", None) is not None:
        output = output.logits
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
    has_batch_axis = values.shape[:1] == (n,)
    if not values.numel() or not (has_batch_axis or n == 1):
        return None
    row_shape = values.shape[1:] if has_batch_axis else values.shape
    return values.numel() // n if sum(size > 1 for size in row_shape) <= 1 else None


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


def are_inside(values: torch.Tensor) -> bool:
    """Whether none is below 0 or above 1."""
    return not bool(((values < -_SLACK) | (values > 1 + _SLACK)).any())


def add_up_to_one(probabilities: torch.Tensor, rounding: float) -> bool:
    """Whether each row does, but for the `rounding` of the model's arithmetic and for digits that were cut off."""
    values = probabilities.detach().cpu().double()
    values = values[values.isfinite().all(1)]
    miss = (values.sum(1) - 1).abs()
    if (miss <= max(_SLACK, rounding)).all():
        return True
    steps = [10.0**-decimals for decimals in _DECIMALS if (values.round(decimals=decimals) - values).abs().max() < 1e-7]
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
        self.met = self.met or bool(zero.any())
        self.least = min(self.least, float(logs.detach().masked_fill(zero, 0).min()))
        return logs.masked_fill(zero, self.stand_in)

    def log(self, p: torch.Tensor) -> torch.Tensor:
        return self.finite(p.masked_fill(p <= 0, 1).log().masked_fill(p <= 0, -math.inf))


class Versus(int):
    """A target whose probability is taken among two classes alone: itself and `other`. It is the target's index."""

    other: int

    @classmethod
    def of(cls, target: int, other: int) -> "Versus":
        versus = cls(target)
        versus.other = other
        return versus


@dataclass
class OutputAdapter:
    """Turns what a model returns into logits, and logits into the quantity that is explained."""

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
        """Run a pass, and read its logits (n, C). One logit t is a binary model's (-t/2, t/2)."""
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
        independent = self.kind == "multilabel" or p.shape[1] == 1
        if before_squash is None or before_squash.numel() != p.numel():
            return self._logarithms(p, independent)
        if p.requires_grad and not before_squash.requires_grad:  # TorchScript may compute it outside the graph
            return self._logarithms(p, independent)
        exact = before_squash.reshape(p.shape)
        expected = (exact.sigmoid() if independent else exact.softmax(1)).detach().to(p)
        precision = torch.finfo(p.dtype)
        allowed = _SQUASH_STEPS * precision.eps * expected + precision.tiny
        holds = ((expected - p).abs() <= allowed).all(1, keepdim=True).cpu()
        if holds.all():
            return exact
        return torch.where(holds, exact.cpu().double(), self._logarithms(p, independent))

    def _logarithms(self, p: torch.Tensor, independent: bool) -> torch.Tensor:
        p = p.cpu().double()  # not every device has float64
        return self.zeros.log(p) - self.zeros.log(1 - p) if independent else self.zeros.log(p)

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
        """The log-odds rise with the target's probability, and have a gradient where that underflows."""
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
        if self.exclusive:
            return logits.softmax(-1)
        return logits if self.kind == "raw" else logits.sigmoid()

    def value(self, logits: torch.Tensor, target: int) -> torch.Tensor:
        """The quantity explained: the target's probability, or a regression's output."""
        if isinstance(target, Versus):
            return self.log_odds(logits, target).sigmoid()
        return self.values(logits)[..., target] if self.exclusive else self.values(logits[..., target])


def quantity_name(kind: str) -> str:
    """What `OutputAdapter.value` is for an output of this kind: the quantity that ICS and effects are of."""
    return {"raw": "raw output", "multilabel": "sigmoid probability"}.get(kind, "softmax probability")


class NamedScores:
    """Turns outputs that name their classes into arrays whose columns are always in one order.

    Such outputs are `{class: score}` rows, lists of `{"label", "score"}`, and DataFrames. The order is that of the
    user's `class_names`, or else the model's own. Where the model has none, as when each row is sorted by its scores,
    the classes are sorted by name.
    """

    def __init__(self, class_names: Collection[str]) -> None:
        self.classes: list[Any] | None = None  # None for a model whose outputs name no classes
        self.has_open_order = False  # the order is that of the first row, which other rows may not share
        self._class_names = list(class_names)
        self._order_varied = False

    def table(self, output: Any) -> Any:
        """Make an array of named scores. Any other output is returned as it is."""
        if isinstance(output, pd.DataFrame) and output.columns.is_unique:
            return self._from_frame(output)
        if not isinstance(output, list | tuple) or not output:
            return output
        if all(map(_is_labelled_score, output)):
            raise ValueError(
                "The model returns one label and its score for each input, and the score of every class is needed. "
                "Call the pipeline with top_k=None, or pass the pipeline itself."
            )
        if all(isinstance(row, list) and row and all(map(_is_labelled_score, row)) for row in output):
            return self._from_rows([{entry["label"]: entry["score"] for entry in row} for row in output], ranked=True)
        if all(isinstance(row, Mapping) for row in output):
            return self._from_rows(output, ranked=False)
        return output

    def names(self, count: int) -> list[Any] | None:
        """The names of `count` classes. A lone score is that of a binary model's second class."""
        if self.classes is None or len(self.classes) == count:
            return self.classes
        (name,) = self.classes
        return [f"not {name}", name] if isinstance(name, str) else None

    def settle_order(self) -> bool:
        """Fix the order, once rows from all over the examples have been seen. Say whether it has changed."""
        self.has_open_order = False
        if self._order_varied:
            self.classes = _sorted(self.classes or [])
        return self._order_varied

    def _from_frame(self, frame: pd.DataFrame) -> Any:
        columns = frame.columns.tolist()
        if self.classes is None:
            self.classes = self._in_given_order(columns) or columns
        self._require_classes(columns)
        return frame[self.classes].to_numpy()

    def _from_rows(self, rows: Collection[Mapping[Any, Any]], ranked: bool) -> Any:
        if self.classes is None:
            self.classes = self._first_order(list(next(iter(rows))), ranked)
        for row in rows:
            if list(row) != self.classes:
                self._require_classes(list(row))
                self._order_varied = True
        try:
            return np.array([[float(row[key]) for key in self.classes] for row in rows])
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The model returns rows with the keys {first_few(list(map(repr, self.classes)))}, and not all their "
                "values are numbers. Wrap it to return {class: probability} for each input."
            ) from error

    def _first_order(self, keys: list[Any], ranked: bool) -> list[Any]:
        if ordered := self._in_given_order(keys):
            return ordered
        if all(isinstance(key, numbers.Integral) for key in keys):
            return sorted(keys)
        if ranked and all(re.fullmatch(r"LABEL_\d+", str(key)) for key in keys):  # Hugging Face's names for indices
            return _sorted(keys)
        if self._class_names:
            raise ValueError(
                f"The model names its classes {first_few(list(map(repr, keys)))}, and class_names has "
                f"{first_few(list(map(repr, self._class_names)))}. Give the model's own names, or leave it out."
            )
        self.has_open_order = not ranked
        return _sorted(keys) if ranked else keys

    def _in_given_order(self, keys: list[Any]) -> list[Any] | None:
        """The keys in the order of `class_names`, or None unless that has just these classes."""
        for spelling in (str, lambda key: str(key).casefold()):
            by_name = {spelling(key): key for key in keys}
            names = list(map(spelling, self._class_names))
            if len(by_name) == len(keys) and sorted(by_name) == sorted(names):
                return [by_name[name] for name in names]
        return None

    def _require_classes(self, keys: list[Any]) -> None:
        if odd := set(keys) ^ set(self.classes or ()):
            raise ValueError(
                f"The model gives a score for {first_few(list(map(repr, _sorted(odd))))} for some inputs and not for "
                "others. Make it give one for every class, as a Hugging Face pipeline does with top_k=None."
            )


def _is_labelled_score(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "label" in entry and "score" in entry


def _sorted(keys: Collection[Any]) -> list[Any]:
    """Sort by name, with the numbers in a name read as numbers."""
    return sorted(keys, key=lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(key)))
