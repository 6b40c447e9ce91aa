"""The head's gradient: at an example, and averaged by Captum along the line from a baseline to it.

Paths that bypass the layer keep the example's own values.

If the layers after the cut are linear, the logits move along a line as well. Captum then integrates over the logits,
without running the model, and one backward pass carries its result to the layer. The point halfway is run to confirm
this.

With `steps="auto"`, steps are added for each example until the error is at most 0.005 (for a regression, 0.5% of the
change) or the sum reaches 384 steps. If the head is linear, the steps are doubled from 24. Otherwise:

1. Captum takes 24 steps along the whole line, and its result stands if it is close enough. This is skipped if a step
   costs over 100 million multiply-adds.
2. The line is cut into quarters. A probability leaps within a short stretch, which forward passes locate: a stretch is
   halved while its change in probability times its change in log-odds is over 1.
3. Captum takes two steps on each stretch, with many stretches and examples in one call. The gradient is the sum of its
   results, weighted by the lengths of the stretches.
4. A stretch's error is how far its result misses the change across it. While the sum of these errors, or the root of
   the sum of their squares, is over the tolerance, the worst stretches are halved and integrated again.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from icswidget.models.head import Head
from icswidget.models.outputs import OutputAdapter
from icswidget.models.recording import LayerRecord
from icswidget.support.statistics import Array
from icswidget.support.workers import cpu_by_default, default_device, present_device

TOLERANCE = 0.005  # by which an integral may miss the change in a probability; for a raw output, a share of the change
_FIRST_STEPS = 24
_MOST_STEPS = 384
_STRETCH_STEPS = 2
_LONGEST = 0.25  # a stretch, as a share of its line
_SHORTEST = 1e-6  # float32 cannot tell closer points apart
_STEEPEST = 1.0  # a stretch's change in probability times its change in log-odds
_WORST = 2 / 3  # of a line's largest error; a stretch with more is halved
_MOST_STRETCHES = _MOST_STEPS // _STRETCH_STEPS
_USUAL_STRETCHES = 16  # of a line, whose gradients are all held until it is finished
_COSTLY = 1e8  # multiply-adds in one step; a head with more is not tried on the whole line first
_LOGITS_AT_ONCE = 2**19


class Endpoints(NamedTuple):
    """The lines from a baseline to some examples."""

    a: torch.Tensor
    start: torch.Tensor
    records: Sequence[LayerRecord]
    start_logits: torch.Tensor
    logits: torch.Tensor  # at `a`

    def take(self, rows: list[int]) -> "Endpoints":
        records = [self.records[row] for row in rows]
        return Endpoints(self.a[rows], self.start[rows], records, self.start_logits[rows], self.logits[rows])


def output_slope(log_odds: Array, raw: bool) -> Array:
    """Give the output's derivative by its log-odds, in a form that keeps its digits near a probability of 1."""
    return np.ones_like(log_odds) if raw else expit(log_odds) * expit(-log_odds)


def logits_at(head: Head, a: torch.Tensor, records: Sequence[LayerRecord]) -> torch.Tensor:
    batches = head.network.batches.run(len(a), lambda: head.rows(records[0]), lambda part: head(a[part], records[part]))
    return torch.cat(list(batches))


def _gradient(
    head: Head, a: torch.Tensor, records: Sequence[LayerRecord], score: Callable[[torch.Tensor, slice], torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the gradient of a `score` of each batch's logits, and the logits."""

    def work(part: slice) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.enable_grad():
            x = a[part].clone().requires_grad_()
            logits = head(x, records[part])
            return torch.autograd.grad(score(logits, part).sum(), x)[0], logits.detach()

    gradients, logits = zip(*head.network.batches.run(len(a), lambda: head.rows(records[0]), work), strict=True)
    return torch.cat(gradients), torch.cat(logits)


def odds_gradient(
    head: Head, a: torch.Tensor, records: Sequence[LayerRecord], target: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the gradient of the target's log-odds, and the logits."""
    return _gradient(head, a, records, lambda logits, _: head.network.adapter.log_odds(logits, target))


def integration_error(a: torch.Tensor, start: torch.Tensor, g: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
    """Give how far the mean gradient `g` is from accounting for the `change` along each line."""
    return (((a - start) * g).reshape(len(a), -1).double().sum(1) - change).abs()


def integrate(head: Head, ends: Endpoints, target: int, steps: int | str) -> torch.Tensor:
    """Give the mean gradient.

    With automatic steps, each line is refined until it accounts for the change in the output.
    """
    if head.affine and (gradient := _behind_linear(head, ends, target, steps)) is not None:
        return gradient
    if isinstance(steps, int):
        return _through_head(head, ends.a, ends.start, ends.records, target, steps)

    if head.share * head.network.trace.multiply_adds < _COSTLY:
        gradient = _through_head(head, ends.a, ends.start, ends.records, target, _FIRST_STEPS)
        change, tolerance = _change(head.network.adapter, ends, target)
        rough = (integration_error(ends.a, ends.start, gradient, change) > tolerance).nonzero()[:, 0].tolist()
    else:
        gradient = torch.empty_like(ends.a)
        rough = list(range(len(ends.a)))

    def work(part: slice) -> torch.Tensor:
        return _by_stretches(head, ends.take(rough[part]), target)

    if rough:
        parts = head.network.batches.run(len(rough), lambda: head.rows(ends.records[0]), work, _USUAL_STRETCHES)
        gradient[rough] = torch.cat(list(parts))
    return gradient


def _change(adapter: OutputAdapter, ends: Endpoints, target: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the change in the output along each line, and how closely an integral must account for it."""
    change = adapter.value(ends.logits, target) - adapter.value(ends.start_logits, target)
    return change, TOLERANCE * (change.abs() if adapter.kind == "raw" else torch.ones_like(change))


def _output(adapter: OutputAdapter, logits: torch.Tensor, target: int) -> torch.Tensor:
    """Give the output, less 1 for a probability over a half, so that its gradient keeps its digits near 1."""
    odds = adapter.log_odds(logits, target)
    return odds if adapter.kind == "raw" else torch.where(odds > 0, -(-odds).sigmoid(), odds.sigmoid())


def _by_captum(
    output: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    end: torch.Tensor,
    start: torch.Tensor,
    steps: int,
    rows: int,
) -> torch.Tensor:
    """Give the mean gradient of `output(points, their lines)` along each line, `rows` points at a time."""
    from captum.attr import IntegratedGradients  # imports matplotlib, so not before it is needed

    users_default = present_device()

    def total(points: torch.Tensor, lines: torch.Tensor) -> torch.Tensor:
        with default_device(users_default):
            return output(points, lines).sum()[None]  # the same gradients, without a node in the graph for each row

    with cpu_by_default():
        gradient = IntegratedGradients(total, multiply_by_inputs=False).attribute(
            end,
            baselines=start,
            additional_forward_args=(torch.arange(len(end), device="cpu"),),
            n_steps=steps,
            method="gausslegendre",
            internal_batch_size=rows if rows < steps * len(end) else None,
        )
    return gradient.detach().to(end.dtype)


def _through_head(
    head: Head, end: torch.Tensor, start: torch.Tensor, records: Sequence[LayerRecord], target: int, steps: int
) -> torch.Tensor:
    """Give the output's mean gradient between pairs of activations."""

    def rows() -> int:
        return head.rows(records[0])

    def work(part: slice) -> torch.Tensor:
        def output(points: torch.Tensor, lines: torch.Tensor) -> torch.Tensor:
            return _output(head.network.adapter, head(points, records[part], lines), target)

        return _by_captum(output, end[part], start[part], steps, rows())

    return torch.cat(list(head.network.batches.run(len(end), rows, work, rows_per_item=steps)))


def _through_logits(
    adapter: OutputAdapter, last: torch.Tensor, first: torch.Tensor, target: int, steps: int
) -> torch.Tensor:
    """Give the output's mean gradient between pairs of logits."""

    def output(points: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        return _output(adapter, points, target)

    rows = max(1, _LOGITS_AT_ONCE // last.shape[1])
    parts = zip(last.double().split(rows), first.double().split(rows), strict=True)
    return torch.cat([_by_captum(output, end, start, steps, rows) for end, start in parts])


def _behind_linear(head: Head, ends: Endpoints, target: int, steps: int | str) -> torch.Tensor | None:
    """Integrate over the logits, which behind a linear head move along a line too, and carry that back in one pass.

    Give None if the point halfway shows that they do not.
    """
    adapter = head.network.adapter
    first, last = ends.start_logits, ends.logits
    count = steps if isinstance(steps, int) else _FIRST_STEPS
    change, tolerance = _change(adapter, ends, target)
    mean = _through_logits(adapter, last, first, target, count)
    while steps == "auto" and count < _MOST_STEPS:
        rough = integration_error(last, first, mean, change) > tolerance
        if not rough.any():
            break
        count *= 2
        mean[rough] = _through_logits(adapter, last[rough], first[rough], target, count)
    middle = (ends.a + ends.start) / 2
    gradient, halfway = _gradient(head, middle, ends.records, lambda logits, part: logits * mean[part])
    expected = head.centred((first.double() + last) / 2)
    return gradient if head.network.close(head.centred(halfway), expected, 2e-5) else None


def _by_stretches(head: Head, ends: Endpoints, target: int) -> torch.Tensor:
    """Halve the lines where the probability leaps, integrate the stretches, and halve those that miss their change."""
    adapter = head.network.adapter
    raw = adapter.kind == "raw"
    move = ends.a - ends.start
    tolerance = _change(adapter, ends, target)[1].cpu().numpy()

    def points(lines: Array, places: Array) -> tuple[torch.Tensor, list[LayerRecord]]:
        along = torch.from_numpy(places).to(move).reshape(-1, *[1] * (move.ndim - 1))
        rows = lines.tolist()
        return ends.start[rows] + along * move[rows], [ends.records[row] for row in rows]

    def log_odds(logits: torch.Tensor) -> Array:
        return adapter.log_odds(logits, target).cpu().numpy()

    # Each array has a row for each stretch. Those that have a gradient come first.
    lines = np.arange(len(move))
    places = np.tile([0.0, 1.0], (len(move), 1))
    odds = np.column_stack([log_odds(ends.start_logits), log_odds(ends.logits)])
    gradients: list[torch.Tensor] = []
    slopes: list[float] = []
    while True:
        lengths = np.diff(places)[:, 0]
        changes = np.diff(odds if raw else expit(odds))[:, 0]
        steep = (changes * np.diff(odds)[:, 0] > _STEEPEST) & (not raw)
        divisible = (lengths > _SHORTEST) & (np.bincount(lines)[lines] < _MOST_STRETCHES)
        halved = divisible & (steep | (lengths > _LONGEST))
        if not halved.any():
            new = slice(len(gradients), None)
            start, records = points(lines[new], places[new, 0])
            end, _ = points(lines[new], places[new, 1])
            means = _through_head(head, end, start, records, target, _STRETCH_STEPS)
            gradients += means.unbind()
            slopes += (means * move[lines[new].tolist()]).reshape(len(means), -1).double().sum(1).tolist()
            halved = _worst(lines, divisible * (slopes * lengths - changes), tolerance)
        if not halved.any():
            break
        middles = places[halved].mean(1)
        odds = _halves(odds, halved, log_odds(logits_at(head, *points(lines[halved], middles))))
        places = _halves(places, halved, middles)
        lines = np.concatenate([lines[~halved], lines[halved], lines[halved]])
        gradients = list(compress(gradients, ~halved))
        slopes = list(compress(slopes, ~halved))

    mean = torch.zeros_like(move)
    for line, length, gradient in zip(lines.tolist(), lengths.tolist(), gradients, strict=True):
        mean[line] += length * gradient
    return mean


def _worst(lines: Array, errors: Array, tolerance: Array) -> Array:
    """Mark the worst stretches of each line whose errors are too large, in their sum or before they cancel."""
    total = np.abs(np.bincount(lines, errors))
    norm = np.sqrt(np.bincount(lines, errors**2))
    rough = np.maximum(total, norm) > tolerance
    largest = np.zeros_like(total)
    np.fmax.at(largest, lines, np.abs(errors))
    return np.asarray(rough[lines] & (np.abs(errors) > _WORST * largest[lines]))


def _halves(pairs: Array, halved: Array, middles: Array) -> Array:
    """Give the values at both ends of the stretches that stay, then of the first halves, then of the second."""
    low, high = pairs[halved].T
    return np.concatenate([pairs[~halved], np.column_stack([low, middles]), np.column_stack([middles, high])])
