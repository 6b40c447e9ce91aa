"""The head's gradient: at an example, and averaged along the line from a baseline to it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from icswidget.cav.refining import MOST_STEPS, Line, refine
from icswidget.data.samples import chunks
from icswidget.models.head import Head
from icswidget.models.outputs import OutputAdapter, Versus
from icswidget.models.recording import LayerRecord
from icswidget.support.statistics import Array
from icswidget.support.workers import cpu_by_default, default_device

TOLERANCE = 0.005
_FIRST_STEPS = 24
_COSTLY = 1e8  # multiply-adds in one step; a head with more starts from `_FEW_STEPS`
_FEW_STEPS = np.array([0.25, 0.5, 0.75])
_MARGIN = 0.5  # of the tolerance, for refining: one direction can be further off than the sum over all
_LOGITS_AT_ONCE = 2**19


class Ends(NamedTuple):
    """The lines from a baseline to some examples."""

    a: torch.Tensor
    start: torch.Tensor
    records: Sequence[LayerRecord]
    first: torch.Tensor  # the logits at `start`
    last: torch.Tensor  # and at `a`

    def part(self, rows: slice) -> "Ends":
        return Ends(*(values[rows] for values in self))  # type: ignore[arg-type]


def logits_at(head: Head, a: torch.Tensor, records: Sequence[LayerRecord]) -> torch.Tensor:
    batches = head.network.batches.run(len(a), lambda: head.rows(records[0]), lambda part: head(a[part], records[part]))
    return torch.cat(list(batches))


def _gradient(
    head: Head, a: torch.Tensor, records: Sequence[LayerRecord], score: Callable[[torch.Tensor, slice], torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The gradient of a `score` of each batch's logits, and the logits."""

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
    """The gradient of the target's log-odds, and the logits."""
    return _gradient(head, a, records, lambda logits, _: head.network.adapter.log_odds(logits, target))


def integration_error(a: torch.Tensor, start: torch.Tensor, g: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
    return (((a - start) * g).reshape(len(a), -1).double().sum(1) - change).abs()


def integrate(head: Head, ends: Ends, target: int, steps: int | str) -> tuple[torch.Tensor, bool]:
    """The mean gradient, and whether the head was seen to be linear along all of the lines.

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
    """Places and weights, from 0 to 1."""
    places, weights = np.polynomial.legendre.leggauss(steps)
    return (places + 1) / 2, weights / 2


def _change(adapter: OutputAdapter, ends: Ends, target: int) -> tuple[torch.Tensor, torch.Tensor]:
    """In the output along each line, and how closely an integral must account for it."""
    change = adapter.value(ends.last, target) - adapter.value(ends.first, target)
    return change, TOLERANCE * (change.abs() if adapter.kind == "raw" else torch.ones_like(change))


def _by_captum(head: Head, ends: Ends, target: int, steps: int) -> torch.Tensor:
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


def _behind_linear(head: Head, ends: Ends, target: int, steps: int | str) -> torch.Tensor | None:
    """The logits move along a line too, so the integral is taken over them, and carried back in one pass.

    None if the point halfway shows that they do not.
    """
    adapter, first, last = head.network.adapter, ends.first, ends.last
    count = steps if isinstance(steps, int) else _FIRST_STEPS
    (change, tolerance), weights = _change(adapter, ends, target), _over_logits(adapter, first, last, target, count)
    while steps == "auto" and count < MOST_STEPS:
        if not (rough := integration_error(last, first, weights, change) > tolerance).any():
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
    """The mean gradient of the output with respect to the logits, from its closed form at each step."""
    found = torch.zeros_like(last, dtype=torch.float64)
    places, weights = (torch.from_numpy(values).to(found) for values in _gauss_legendre(steps))
    if not adapter.exclusive or isinstance(target, Versus):
        z = torch.lerp(adapter.log_odds(first, target)[:, None], adapter.log_odds(last, target)[:, None], places)
        found[:, target] = 1 if adapter.kind == "raw" else (z.sigmoid() * (-z).sigmoid()) @ weights
        if isinstance(target, Versus):
            found[:, target.other] = -found[:, target]
        return found
    precision = torch.promote_types(last.dtype, torch.float32)
    first, last, places = first.to(precision)[:, None], last.to(precision)[:, None], places.to(precision)[:, None]
    for part in chunks(len(last), max(1, _LOGITS_AT_ONCE // (steps * last.shape[2]))):
        rows = slice(part.start, part.stop)
        p = torch.addcmul(first[rows], places, last[rows] - first[rows]).softmax(2)
        found[rows] = -((weights.to(p) * p[..., target])[:, None] @ p)[:, 0]
    found[:, target] = 0
    found[:, target] = -found.sum(1)  # p (1 - p) would lose its digits near 1
    return found


def _refined(head: Head, ends: Ends, target: int) -> torch.Tensor:
    """Where steps are cheap, they start as Gauss and Legendre's, whose own sum stands if it is close enough."""
    adapter, move, n = head.network.adapter, ends.a - ends.start, len(ends.a)
    (change, tolerance), raw = _change(adapter, ends, target), adapter.kind == "raw"

    def steps(owners: list[int], places: Array) -> tuple[Array, Array, torch.Tensor]:
        along = torch.from_numpy(places).to(move).reshape(-1, *[1] * (move.ndim - 1))
        records = [ends.records[owner] for owner in owners]
        gradient, logits = odds_gradient(head, ends.start[owners] + along * move[owners], records, target)
        slopes = (gradient * move[owners]).reshape(len(owners), -1).sum(1, dtype=torch.float64)
        return adapter.log_odds(logits, target).cpu().numpy(), slopes.cpu().numpy(), gradient

    cheap = head.share * head.network.trace.multiply_adds < _COSTLY
    places = _gauss_legendre(_FIRST_STEPS)[0] if cheap else _FEW_STEPS
    odds, slopes, gradients = steps(np.arange(n).repeat(len(places)).tolist(), np.tile(places, n))
    odds, slopes, gradients = odds.reshape(n, -1), slopes.reshape(n, -1), gradients.unflatten(0, (n, -1))
    found, rough = torch.zeros_like(move), list(range(n))
    if cheap:
        weights = _gauss_legendre(_FIRST_STEPS)[1] * (np.ones_like(odds) if raw else expit(odds) * expit(-odds))
        found = torch.einsum("nk,nk...->n...", torch.from_numpy(weights).to(move), gradients)
        rough = (integration_error(ends.a, ends.start, found, change) > tolerance).nonzero()[:, 0].tolist()
    first, last = (adapter.log_odds(logits, target).tolist() for logits in (ends.first, ends.last))
    lines = {row: Line({0.0: first[row], 1.0: last[row]}, _MARGIN * float(tolerance[row]), raw) for row in rough}
    for row, line in lines.items():
        for step in zip(places, odds[row], slopes[row], gradients[row], strict=True):
            line.add(*step)
    refine(lines, steps)
    for row, line in lines.items():
        found[row] = line.total
    return found
