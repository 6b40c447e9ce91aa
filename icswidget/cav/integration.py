"""The head's gradient: at an example, and averaged along the line from a baseline to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from icswidget.data.samples import chunks
from icswidget.models.head import Head
from icswidget.models.outputs import OutputAdapter, Versus
from icswidget.models.recording import LayerRecord
from icswidget.support.statistics import Array
from icswidget.support.workers import cpu_by_default, default_device

TOLERANCE = 0.005  # by which an integral may miss the change in a probability; for a raw output, a share of the change
_FIRST_STEPS = 24
_COSTLY = 1e8  # multiply-adds in one step; a head with more starts from `_FEW_STEPS`
_FEW_STEPS = np.array([0.25, 0.5, 0.75])
_MARGIN = 0.5  # of the tolerance, for refining: one direction can be further off than the sum over all
_LOGITS_AT_ONCE = 2**19
_MOST_STEPS = 384
_SHORTEST = 1e-6  # a stretch; float32 cannot tell closer points apart
_FINE = (np.arange(32) + 0.5) / 32  # where the interpolated log-odds are read, within a stretch
_MOST_OF_THE_CHANGE = 1 / 3  # in one stretch, since the gradient can turn in ways that its error does not show
Steps = Callable[[list[int], Array], tuple[Array, Array, torch.Tensor]]


class Endpoints(NamedTuple):
    """The lines from a baseline to some examples."""

    a: torch.Tensor
    start: torch.Tensor
    records: Sequence[LayerRecord]
    start_logits: torch.Tensor
    logits: torch.Tensor  # at `a`

    def part(self, rows: slice) -> "Endpoints":
        return Endpoints(*(values[rows] for values in self))  # type: ignore[arg-type]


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


def integrate(head: Head, ends: Endpoints, target: int, steps: int | str) -> tuple[torch.Tensor, bool]:
    """Give the mean gradient, and whether the head was seen to be linear along all of the lines.

    With automatic steps, each line is refined until it accounts for the change in the output.
    """
    if head.affine and (gradient := _behind_linear(head, ends, target, steps)) is not None:
        return gradient, True
    if isinstance(steps, int):
        return _by_captum(head, ends, target, steps), False
    parts = head.network.batches.run(
        len(ends.a), lambda: head.rows(ends.records[0]), lambda part: _refined(head, ends.part(part), target), 8
    )
    return torch.cat(list(parts)), False


@cache
def _gauss_legendre(steps: int) -> tuple[Array, Array]:
    """Give the places and weights, from 0 to 1."""
    places, weights = np.polynomial.legendre.leggauss(steps)
    return (places + 1) / 2, weights / 2


def _change(adapter: OutputAdapter, ends: Endpoints, target: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the change in the output along each line, and how closely an integral must account for it."""
    change = adapter.value(ends.logits, target) - adapter.value(ends.start_logits, target)
    return change, TOLERANCE * (change.abs() if adapter.kind == "raw" else torch.ones_like(change))


def _by_captum(head: Head, ends: Endpoints, target: int, steps: int) -> torch.Tensor:
    from captum.attr import IntegratedGradients  # imports matplotlib, so not before it is needed

    users_default = torch.get_default_device()

    def value(x: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
        with default_device(users_default):
            return head.network.adapter.value(head(x, ends.records, owners), target)

    def rows() -> int:
        return head.rows(ends.records[0])

    def work(part: slice) -> torch.Tensor:
        gradient = IntegratedGradients(value, multiply_by_inputs=False).attribute(
            ends.a[part],
            baselines=ends.start[part],
            additional_forward_args=(torch.arange(len(ends.a), device="cpu")[part],),
            n_steps=steps,
            method="gausslegendre",
            internal_batch_size=rows() if rows() < steps else None,
        )
        return gradient.detach().to(ends.a.dtype)

    with cpu_by_default():
        return torch.cat(list(head.network.batches.run(len(ends.a), rows, work, rows_per_item=steps)))


def _behind_linear(head: Head, ends: Endpoints, target: int, steps: int | str) -> torch.Tensor | None:
    """Integrate over the logits, which behind a linear head move along a line too, and carry that back in one pass.

    Give None if the point halfway shows that they do not.
    """
    adapter = head.network.adapter
    first, last = ends.start_logits, ends.logits
    count = steps if isinstance(steps, int) else _FIRST_STEPS
    change, tolerance = _change(adapter, ends, target)
    weights = _over_logits(adapter, first, last, target, count)
    while steps == "auto" and count < _MOST_STEPS:
        rough = integration_error(last, first, weights, change) > tolerance
        if not rough.any():
            break
        count *= 2
        weights[rough] = _over_logits(adapter, first[rough], last[rough], target, count)
    middle = (ends.a + ends.start) / 2
    gradient, halfway = _gradient(head, middle, ends.records, lambda logits, part: logits * weights[part])
    expected = head.centred((first.double() + last) / 2)
    return gradient if head.network.close(head.centred(halfway), expected, 2e-5) else None


def _over_logits(
    adapter: OutputAdapter, first: torch.Tensor, last: torch.Tensor, target: int, steps: int
) -> torch.Tensor:
    """Give the mean gradient of the output with respect to the logits, from its closed form at each step."""
    mean = torch.zeros_like(last, dtype=torch.float64)
    places, weights = (torch.from_numpy(values).to(mean) for values in _gauss_legendre(steps))
    if not adapter.exclusive or isinstance(target, Versus):
        z = torch.lerp(adapter.log_odds(first, target)[:, None], adapter.log_odds(last, target)[:, None], places)
        mean[:, target] = 1 if adapter.kind == "raw" else (z.sigmoid() * (-z).sigmoid()) @ weights
        if isinstance(target, Versus):
            mean[:, target.other] = -mean[:, target]
        return mean
    precision = torch.promote_types(last.dtype, torch.float32)
    first, last, places = (values.to(precision)[:, None] for values in (first, last, places))
    for part in chunks(len(last), max(1, _LOGITS_AT_ONCE // (steps * last.shape[2]))):
        rows = slice(part.start, part.stop)
        p = torch.addcmul(first[rows], places, last[rows] - first[rows]).softmax(2)
        mean[rows] = -((weights.to(p) * p[..., target])[:, None] @ p)[:, 0]
    mean[:, target] = 0
    mean[:, target] = -mean.sum(1)  # p (1 - p) would lose its digits near 1
    return mean


def _refined(head: Head, ends: Endpoints, target: int) -> torch.Tensor:
    """Integrate adaptively. Cheap steps start as Gauss and Legendre's, whose own sum stands if it is close enough."""
    adapter = head.network.adapter
    raw = adapter.kind == "raw"
    move = ends.a - ends.start
    n = len(move)
    change, tolerance = _change(adapter, ends, target)

    def steps(owners: list[int], places: Array) -> tuple[Array, Array, torch.Tensor]:
        along = torch.from_numpy(places).to(move).reshape(-1, *[1] * (move.ndim - 1))
        records = [ends.records[owner] for owner in owners]
        gradient, logits = odds_gradient(head, ends.start[owners] + along * move[owners], records, target)
        slopes = (gradient * move[owners]).reshape(len(owners), -1).sum(1, dtype=torch.float64)
        return adapter.log_odds(logits, target).cpu().numpy(), slopes.cpu().numpy(), gradient

    cheap = head.share * head.network.trace.multiply_adds < _COSTLY
    places = _gauss_legendre(_FIRST_STEPS)[0] if cheap else _FEW_STEPS
    odds, slopes, gradients = steps(np.arange(n).repeat(len(places)).tolist(), np.tile(places, n))
    odds = odds.reshape(n, -1)
    slopes = slopes.reshape(n, -1)
    gradients = gradients.unflatten(0, (n, -1))
    if cheap:
        weights = _gauss_legendre(_FIRST_STEPS)[1] * output_slope(odds, raw)
        mean = torch.einsum("nk,nk...->n...", torch.from_numpy(weights).to(move), gradients)
        rough = (integration_error(ends.a, ends.start, mean, change) > tolerance).nonzero()[:, 0].tolist()
    else:
        mean = torch.zeros_like(move)
        rough = list(range(n))

    first, last = (adapter.log_odds(logits, target).tolist() for logits in (ends.start_logits, ends.logits))
    integrals = {}
    for row in rough:
        integrals[row] = AdaptiveIntegral({0.0: first[row], 1.0: last[row]}, _MARGIN * float(tolerance[row]), raw)
        for step in zip(places, odds[row], slopes[row], gradients[row], strict=True):
            integrals[row].add(*step)
    _add_steps(integrals, steps)
    for row, integral in integrals.items():
        mean[row] = integral.total
    return mean


@dataclass
class AdaptiveIntegral:
    """The mean gradient from the baseline, at 0, to one example, at 1. Steps are added where needed, and all count.

    A probability leaps from 0 to 1 within a short stretch, but its log-odds z and their gradient change slowly. So
    those two are interpolated between the steps, and the sigmoid's slope is integrated along them at no cost in passes.
    A stretch between two steps is halved while the gradient that it contributes fails to account for the change across
    it. The line's ends are never steps: a gradient may not exist at a baseline of zeros.
    """

    odds: dict[float, float]  # z at both ends and at each step
    tolerance: float
    raw: bool  # z is itself the quantity explained
    slopes: dict[float, float] = field(default_factory=dict)  # of z along the line
    gradients: dict[float, torch.Tensor] = field(default_factory=dict)  # of z, at the steps beside an open stretch
    closed: set[float] = field(default_factory=set)  # the starts of the stretches that are in `total` for good
    total: torch.Tensor | float = 0.0

    def add(self, at: float, odds: float, slope: float, gradient: torch.Tensor) -> None:
        self.odds[at] = odds
        self.slopes[at] = slope
        self.gradients[at] = gradient

    def next_steps(self) -> list[float]:
        """Choose where to step next. If that is nowhere, `total` is the mean gradient."""
        places = sorted(self.odds)
        z = np.array([self.odds[at] for at in places])
        slopes = np.array([self.slopes.get(at, 0) for at in places])
        width = np.diff(places)
        left, right = self._weights(z, slopes, width)
        change = np.diff(z if self.raw else expit(z))
        error = left * slopes[:-1] + right * slopes[1:] - change
        moved = np.abs(change)
        large = moved > max(_MOST_OF_THE_CHANGE * moved.sum(), 10 * self.tolerance)
        # Errors within these shares cannot add up to more than the tolerance.
        share = self.tolerance * (width + moved / max(moved.sum(), 1e-300)) / 2
        was_open = np.array([at not in self.closed for at in places[:-1]])
        is_open = was_open & (width > _SHORTEST) & ((np.abs(error) > share) | large)
        rough = max(abs(error.sum()), float(np.linalg.norm(error))) > self.tolerance
        if not (rough or large.any()) or len(self.slopes) >= _MOST_STEPS:
            is_open[:] = False

        for i in np.flatnonzero(was_open & ~is_open):
            self.closed.add(places[i])
            for end, weight in ((places[i], left[i]), (places[i + 1], right[i])):
                if end in self.gradients:
                    self.total = self.total + float(weight) * self.gradients[end]
        needed = {places[i + end] for i in np.flatnonzero(is_open) for end in (0, 1)}
        self.gradients = {at: gradient for at, gradient in self.gradients.items() if at in needed}

        size = np.abs(error) * is_open
        halved = np.flatnonzero(is_open & (large | (rough & (size >= size.max() / 2))))
        return [(places[i] + places[i + 1]) / 2 for i in halved[: _MOST_STEPS - len(self.slopes)]]

    def _weights(self, z: Array, slopes: Array, width: Array) -> tuple[Array, Array]:
        """Weigh the gradients at the start and the end of each stretch. z is a cubic, or at an end a parabola."""
        rise = np.diff(z)
        t = _FINE[:, None]
        early = slopes[:-1] * width - rise
        late = slopes[1:] * width - rise
        early[0], late[-1] = -late[0], -early[-1]
        between = z[:-1] + t * rise + t * (1 - t) * (early * (1 - t) - late * t)
        density = width * output_slope(between, self.raw)
        whole = density.mean(0)
        right = (t * density).mean(0)
        right[0] = whole[0]
        right[-1] = 0
        return whole - right, right


def _add_steps(integrals: Mapping[int, AdaptiveIntegral], steps: Steps) -> None:
    """Finish integrals that each have a step. `steps(owners, places)` gives z, its slope and its gradient there."""
    unfinished = list(integrals)
    while wanted := [(row, at) for row in unfinished for at in integrals[row].next_steps()]:
        owners = [row for row, _ in wanted]
        places = np.array([at for _, at in wanted])
        for (row, at), odds, slope, gradient in zip(wanted, *steps(owners, places), strict=True):
            integrals[row].add(at, odds, slope, gradient)
        unfinished = list(dict.fromkeys(owners))
