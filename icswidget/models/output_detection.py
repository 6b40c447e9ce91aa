"""Deciding what kind of output a model has.

The user's word comes first, then what the model declares, then its last step. Values decide only where that step cannot
be watched or leaves the kind open: those of examples from the whole dataset, and of inputs far beyond them.

Where values decide, as in NumPy or an ONNX session, one outside 0 to 1 shows logits. Outputs that stay between 0 and 1
are probabilities: of exclusive classes if they always add up to 1, and otherwise of independent labels. Percentages are
refused, and so is a clamp or a tanh whose outputs do not add up to 1.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from icswidget.models.devices import is_out_of_memory
from icswidget.models.huggingface import DeclaredOutput
from icswidget.models.outputs import OutputAdapter, add_up_to_one, are_inside, as_rows, candidates_in, row_width
from icswidget.models.steps import PROBABILITIES, Ending, History, InputTracer, same_values, watching
from icswidget.support.progress import muted, warn
from icswidget.support.randomness import borrowed_generators

Batch = TypeVar("Batch")
_SAMPLED = 16  # examples, which is enough to meet several classes and costs few passes
_FACTORS = (0, 100, -100)  # logits leave the range from 0 to 1 on such multiples of an input, and probabilities cannot
_SATURATED = 0.99  # independent labels add up to 1 as well, in a row that has one label for certain
_LIKE_CLASS_SCORES = {Ending.LINEAR, Ending.SOFTMAX, Ending.LOG_SOFTMAX}


@dataclass(frozen=True)
class OutputRequest:
    """What the caller knows of the output."""

    output: str = "auto"
    multi_hot: bool = False  # some example has several labels


@dataclass(frozen=True)
class FirstPass:
    """What one watched pass shows."""

    returned: torch.Tensor  # (n, C)
    part: int  # which tensor of a tuple that is
    ending: Ending
    history: History
    scripted: bool

    def logits(self, adapter: OutputAdapter) -> torch.Tensor:
        return adapter.read(self.returned, self.history.squash.input if adapter.squashed else None)


def first_pass(
    run: Callable[[], Any], n: int, request: OutputRequest, inputs: InputTracer, scripted: bool
) -> FirstPass:
    """Watch one pass. `inputs` follows the `n` inputs that `run` gives to the model."""
    history = History(inputs.origins)
    with inputs, watching(history, scripted):
        result = run()
    candidates = candidates_in(result)
    part = _scores_part(candidates, n, history, request.output != "auto")
    with inputs:
        returned = as_rows(candidates[part], n)
    if returned.isnan().any() or returned.isposinf().any():
        raise ValueError("The model returns NaN or infinity for the first item. Check its weights and its inputs.")
    return FirstPass(returned, part, history.ending(candidates[part]), history, scripted)


def _scores_part(returned: Sequence[torch.Tensor], n: int, history: History, told: bool) -> int:
    """Choose the first tensor that leads to no other, as features do. `told` is whether the user named the output."""
    widths = {}
    for i, part in enumerate(returned):
        width = row_width(part, n)
        if width and part.is_floating_point():
            widths[i] = width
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


def spread_over(count: int) -> list[int]:
    """The positions of the examples whose outputs are looked at."""
    return np.unique(np.linspace(0, count - 1, _SAMPLED).round().astype(int)).tolist()


def amplified(batch: Batch) -> Iterator[Batch]:
    """Multiples of a batch, in its own types. Texts and token ids have none."""
    for factor in _FACTORS:
        if isinstance(batch, pd.DataFrame):
            table = batch.copy()
            numeric = [name for name, column in batch.items() if column.dtype.kind in "if"]
            table[numeric] = batch[numeric] * factor
            yield table
        elif isinstance(batch, dict) and any(x.is_floating_point() for x in batch.values()):
            yield {key: x * factor if x.is_floating_point() else x.clone() for key, x in batch.items()}  # type: ignore[misc]


class OutputSamples:
    """The model's outputs on further inputs. They are computed only if the decision needs them."""

    def __init__(
        self,
        first: FirstPass,
        run: Callable[[Any, OutputAdapter], torch.Tensor],
        examples: Callable[[], Iterable[Any]],
        made_up: Iterable[Any] = (),
    ) -> None:
        """`run` gives what an adapter makes of a batch. `examples` and `made_up` hold batches."""
        self.first = first.returned.detach().cpu().double()
        self._run = run
        self._plain = OutputAdapter("raw", part=first.part)
        self._examples = examples
        self._made_up = made_up

    @cached_property
    def real(self) -> torch.Tensor:
        return self._joined(self.first, self._examples)

    @cached_property
    def widest(self) -> torch.Tensor:
        return self._joined(self.real, lambda: self._made_up)

    def run_examples(self) -> None:
        """Run the examples, for a caller that watches the model's calls itself."""
        _ = self.real

    def _joined(self, known: torch.Tensor, batches: Callable[[], Iterable[Any]]) -> torch.Tensor:
        """An item that cannot be read or run is passed over here, and is refused when its turn comes."""
        parts = [known]
        with borrowed_generators(0), muted(), np.errstate(all="ignore"), suppress(ValueError, TypeError):
            for batch in batches():
                try:
                    parts.append(self._run(batch, self._plain).detach().cpu().double())
                except (ValueError, RuntimeError) as error:
                    if isinstance(error, RuntimeError) and not is_out_of_memory(error):
                        raise
        values = torch.cat([rows for rows in parts if rows.shape[1] == known.shape[1]])
        return values[~values.isnan().any(1)]


def detect_output(
    first: FirstPass, samples: OutputSamples, request: OutputRequest, declared: DeclaredOutput | None
) -> OutputAdapter:
    width = first.returned.shape[1]
    if request.output != "auto":
        return _as_told(first, samples, request.output, f"since output={request.output!r} was given")
    if declared and declared.width in (None, width) and not _is_softmax(first, samples):
        adapter = _as_told(first, samples, declared.kind, f"since {declared.reason}")
        adapter.remarkable = True
        return adapter
    if request.multi_hot and width > 1:
        return _for_multi_hot(first, samples)
    if _is_exclusive(first, samples):
        return _adapter(first, "probabilities", True, _reason(first))
    if not _is_bounded(first, samples):
        _require_no_percentages(first, samples)
        return _adapter(first, "logits", False, _reason(first))  # log-probabilities are logits too
    if first.ending is Ending.SQUEEZED:
        raise ValueError(
            "The model's outputs lie between 0 and 1, but come from no sigmoid and do not add up to 1, so what they "
            'are cannot be told. Pass output="multilabel", "probabilities", "logits" or "raw".'
        )
    adapter = _adapter(first, "multilabel" if width > 1 else "probabilities", True, _reason(first))
    adapter.remarkable = width > 1
    return adapter


def _as_told(first: FirstPass, samples: OutputSamples, kind: str, reason: str) -> OutputAdapter:
    bounded = kind == "probabilities" or (kind == "multilabel" and _is_bounded(first, samples))
    return _adapter(first, kind, bounded, reason)


def _for_multi_hot(first: FirstPass, samples: OutputSamples) -> OutputAdapter:
    if _is_softmax(first, samples) or _is_log_softmax(first, samples):
        raise ValueError(
            "Some example has several labels, or none, but the model's probabilities add up to 1, as those of a "
            "softmax do. Give one label for each example, or pass a model that scores each label on its own."
        )
    adapter = _as_told(first, samples, "multilabel", "since some example has several labels, or none")
    adapter.remarkable = True
    return adapter


def _is_softmax(first: FirstPass, samples: OutputSamples) -> bool:
    """Whether the outputs must add up to 1, and do not merely happen to."""
    if first.ending is Ending.SIGMOID or not _is_exclusive(first, samples):
        return False
    return first.ending is Ending.SOFTMAX or _has_doubt(samples.real)


def _is_log_softmax(first: FirstPass, samples: OutputSamples) -> bool:
    if first.ending in (Ending.LOG_SOFTMAX, Ending.LINEAR, Ending.LOG_SIGMOID):
        return first.ending is Ending.LOG_SOFTMAX
    return _sum_to_one(first, samples.first.exp()) and _sum_to_one(first, samples.real.exp())


def _is_exclusive(first: FirstPass, samples: OutputSamples) -> bool:
    """Whether the outputs are probabilities that add up to 1."""
    if first.ending is Ending.LINEAR or not _sum_to_one(first, samples.first):
        return False
    if first.ending is Ending.SOFTMAX:
        return True
    if first.ending is Ending.SIGMOID and not _are_opposite(first.history.squash.input):
        return False
    if not _sum_to_one(first, samples.real):
        return False
    if first.ending is not Ending.SIGMOID and _has_doubt(samples.real):
        return True
    return _sum_to_one(first, samples.widest)


def _is_bounded(first: FirstPass, samples: OutputSamples) -> bool:
    """Whether each output is a probability, or the logarithm of a sigmoid's."""
    if first.ending in (Ending.SIGMOID, Ending.SOFTMAX, Ending.LOG_SIGMOID):
        return True
    if first.ending in (Ending.LINEAR, Ending.SCORES, Ending.LOG_SOFTMAX):
        return False
    if not (are_inside(samples.first) and are_inside(samples.real)):
        return False
    return first.ending in PROBABILITIES or are_inside(samples.widest)


def _require_no_percentages(first: FirstPass, samples: OutputSamples) -> None:
    if _is_hundredfold(first):
        raise ValueError(
            "The model multiplies its probabilities by 100, which makes percentages. Wrap it to divide them by 100, "
            'or pass output="raw" to explain the percentages themselves.'
        )
    if first.ending is Ending.LINEAR or not _sum_to_one(first, samples.first / 100):
        return
    if _sum_to_one(first, samples.real / 100):
        raise ValueError(
            "The model's outputs add up to 100, as percentages do. Wrap it to divide them by 100, or pass "
            'output="logits" if that is what they are.'
        )


def _is_hundredfold(first: FirstPass) -> bool:
    """Whether the outputs are those of the last sigmoid or softmax, times 100."""
    squashed = first.history.squash.output
    return first.ending is Ending.MIXED and squashed is not None and same_values(100 * squashed, first.returned)


def _sum_to_one(first: FirstPass, values: torch.Tensor) -> bool:
    return values.shape[1] > 1 and are_inside(values) and add_up_to_one(values, first.history.rounding)


def _are_opposite(logits: torch.Tensor | None) -> bool:
    """Whether they are (-t, t), whose sigmoids are the two classes of one binary model."""
    if logits is None or logits.ndim != 2 or logits.shape[1] != 2:
        return False
    logits = logits.detach().cpu()
    return torch.allclose(logits[:, 0], -logits[:, 1])


def _has_doubt(probabilities: torch.Tensor) -> bool:
    return bool((probabilities.amax(1) < _SATURATED).any())


def _reason(first: FirstPass) -> str:
    if first.ending is Ending.UNKNOWN:
        return "judging by its values, since its last step cannot be watched"
    return "judging by its last steps"


def _adapter(first: FirstPass, kind: str, bounded: bool, reason: str) -> OutputAdapter:
    squash = first.history.squash.output
    logged = bounded and first.ending is Ending.LOG_SIGMOID
    squashed = bounded and squash is not None and (logged or same_values(squash, first.returned))
    return OutputAdapter(
        kind,
        bounded=bounded,
        squashed=squashed,
        part=first.part,
        logged=logged,
        reason=reason,
        rewritten=squash is not None and not squash.is_inference() and squash._version > 0,
        scripted=first.scripted,
        rounding=first.history.rounding,
    )
