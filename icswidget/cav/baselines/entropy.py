"""The nearest activation at which the prediction is uniform."""

from collections.abc import Callable, Iterator, Sequence

import torch

from icswidget.cav.baselines.base import Baseline, Batch, Start, Starts
from icswidget.cav.engine import Engine
from icswidget.models.head import Head, affine_head
from icswidget.models.recording import LayerRecord
from icswidget.support.algebra import times

_FULL_JACOBIAN = 32  # up to this many classes, a step is Gauss-Newton's; above, it follows one gradient
_SETTLED = 1e-3  # on the norm of the centred logits
_PULLS = (0.6, 0.25)  # the shares of the way back to the example that are tried, in turn
_NEARER = 0.9995  # a point counts as nearer below this share of the distance
Residual = Callable[[torch.Tensor, list[int]], torch.Tensor]


class _UncertainStarts(Starts):
    def __call__(self, batch: Batch) -> Iterator[Start]:
        yield _most_uncertain(batch.extractor.heads[batch.space.layer], batch.activations, batch.records, batch.target)


def _needs_probabilities(engine: Engine) -> str | None:
    raw = engine.torch_model.network.adapter.kind == "raw"
    return 'needs probabilities, and output="raw" has none. Use another baseline' if raw else None


MAX_ENTROPY = Baseline("max_entropy", "most uncertain", lambda *_: _UncertainStarts(), _needs_probabilities)


def _most_uncertain(head: Head, a: torch.Tensor, records: Sequence[LayerRecord], target: int) -> Start:
    """Find the nearest uniform point: exactly behind a linear head, and otherwise by a search."""
    exclusive = head.network.adapter.exclusive
    if affine := affine_head(head, records):
        logits = affine(a)
        if exclusive:
            move = times(logits @ affine.inverse_gram, affine.matrix)
        else:
            row = affine.matrix[target].double()
            move = logits[:, target, None] * row / row.square().sum()
        return Start(a - move.reshape(a.shape).to(a), uniform=True)

    def work(part: slice) -> torch.Tensor:
        def residual(x: torch.Tensor, rows: list[int]) -> torch.Tensor:
            logits = head.centred(head(x, records[part], torch.tensor(rows, device="cpu")))
            # Centred logits add up to 0, so a binary model has one equation.
            return logits if exclusive and logits.shape[1] > 2 else logits[:, target, None]

        return _search(residual, a[part])

    batches = head.network.batches.run(len(a), lambda: head.rows(records[0]), work)
    return Start(torch.cat(list(batches)), uniform=True, searched=True)


def _search(residual: Residual, a: torch.Tensor) -> torch.Tensor:
    """Reach a uniform prediction, then slide back towards the example for as long as that finds a nearer one."""
    best, miss = _settle(residual, a, 50)
    for pull in _PULLS:
        for _ in range(8):
            x, x_miss = _settle(residual, best + pull * (a - best), 12)
            nearer = (x - a).flatten(1).norm(dim=1) < _NEARER * (best - a).flatten(1).norm(dim=1)
            better = nearer & (x_miss <= miss.clamp(min=_SETTLED))
            if not better.any():
                break
            best[better] = x[better]
            miss[better] = x_miss[better]
    return best


def _settle(residual: Residual, start: torch.Tensor, rounds: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Take the shortest steps to the root of the linearised residual, and halve those that do not help."""
    x = start.clone()
    rows = list(range(len(start)))
    miss = residual(x, rows).norm(dim=1)
    for _ in range(rounds):
        rows = [row for row in rows if miss[row] > _SETTLED / 10]
        if not rows:
            break
        step = _step(residual, x[rows], rows)
        trying = rows
        for _ in range(12):
            moved = x[trying] - step
            now = residual(moved, trying).norm(dim=1)
            good = now < miss[trying]
            taken = torch.tensor(trying, device=x.device)[good]
            x[taken] = moved[good]
            miss[taken] = now[good]
            step = step[~good] / 2
            trying = [row for row, helped in zip(trying, good.tolist(), strict=True) if not helped]
            if not trying:
                break
        rows = [row for row in rows if row not in trying]
    return x, miss


def _step(residual: Residual, x: torch.Tensor, rows: list[int]) -> torch.Tensor:
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        r = residual(x, rows)
        if r.shape[1] > _FULL_JACOBIAN:
            r = r.norm(dim=1, keepdim=True)
        gradients = [torch.autograd.grad(column.sum(), x, retain_graph=True)[0].flatten(1) for column in r.T]
    jacobian = torch.stack(gradients, 1).double()
    inverse = torch.linalg.pinv(jacobian @ jacobian.mT, rtol=1e-8, hermitian=True)
    return (r.detach()[:, None] @ inverse @ jacobian).reshape(x.shape).to(x.dtype)
