"""Many weighted logistic regressions on one design matrix, solved together by Newton's method."""

import math

import torch
from torch.nn.functional import softplus

from icswidget.support.progress import checkpoint

C = 100.0  # weak regularisation: under a strong one, permuted CAVs fall onto the leading principal component
_TOLERANCE = 1e-10  # on Newton's decrement, relative to the objective
_MOST_ITERATIONS = 100
_MOST_HALVINGS = 30  # of a step


def fit_logistic(
    x: torch.Tensor, labels: torch.Tensor, counts: torch.Tensor, offsets: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Find weights (K, r) and intercepts (K,) that minimise |w|^2 / 2 + C sum(counts * log loss), as scikit-learn does.

    `x` is (n, r) in float64, best with orthogonal columns; `labels` and `counts` are (K, n). `offsets`, also
    (K, n), are log-odds that the fit is added to.
    """
    design = torch.cat([x, x.new_ones(len(x), 1)], 1)
    single = design.float()
    squares = single.square()
    penalised = torch.cat([x.new_ones(x.shape[1]), x.new_zeros(1)])
    solution = x.new_zeros(len(labels), design.shape[1])
    active = torch.arange(len(labels), device=x.device)
    signs = labels.to(x) * 2 - 1
    cost = C * counts.to(x)
    w = solution.clone()
    margins = torch.zeros_like(cost)  # signed: positive where the label is met
    objective = cost.sum(1) * math.log(2)
    if offsets is not None:
        margins = offsets * signs
        objective = (cost * softplus(-margins, threshold=40)).sum(1)
    for _ in range(_MOST_ITERATIONS):
        checkpoint()
        wrong = torch.sigmoid(-margins)
        pull = cost * wrong
        gradient = w * penalised - (pull * signs) @ design
        # The direction need only be approximate, so it is found in float32; the optimum is set by the gradient.
        step = _newton_step(single, squares, penalised.float(), (pull * (1 - wrong)).float(), gradient.float()).double()
        slope = (gradient * step).sum(1)
        change = (step @ design.T) * signs
        # Each step is halved until it lowers the objective enough, by Armijo's rule.
        size = torch.ones_like(slope)
        rows = torch.arange(len(w), device=x.device)
        for _ in range(_MOST_HALVINGS):
            take = slice(None) if len(rows) == len(w) else rows
            t = size[take, None]
            loss = (cost[take] * softplus(-(margins[take] + t * change[take]), threshold=40)).sum(1)
            value = loss + ((w[take] + t * step[take]) * penalised).square().sum(1) / 2
            good = value <= objective[take] * (1 + 1e-13) + 1e-4 * size[take] * slope[take]
            objective[rows[good]] = value[good]
            rows = rows[~good]
            if not len(rows):
                break
            size[rows] /= 2
        w = w + size[:, None] * step
        margins = margins + size[:, None] * change
        solution[active] = w
        going = -slope > _TOLERANCE * objective
        if not going.any():
            break
        if not going.all():
            active, w, margins, signs, cost, objective = (
                v[going] for v in (active, w, margins, signs, cost, objective)
            )
    return solution[:, :-1], solution[:, -1]


def _newton_step(
    design: torch.Tensor,
    squares: torch.Tensor,
    penalised: torch.Tensor,
    curvature: torch.Tensor,
    gradient: torch.Tensor,
) -> torch.Tensor:
    """Solve for each step by conjugate gradients on its Hessian, preconditioned by the diagonal."""
    tiny = torch.finfo(gradient.dtype).tiny
    diagonal = penalised + curvature @ squares + tiny
    step = torch.zeros_like(gradient)
    residual = -gradient
    direction = residual / diagonal
    energy = (residual * direction).sum(1, keepdim=True)
    goal = 0.005 * energy
    for _ in range(_MOST_ITERATIONS):
        product = torch.addmm(direction * penalised, (direction @ design.T).mul_(curvature), design)
        # A probe that has converged stands still, so its answer does not depend on the others.
        size = torch.where(energy > goal, energy / ((direction * product).sum(1, keepdim=True) + tiny), 0)
        step.addcmul_(size, direction)
        residual.addcmul_(size, product, value=-1)
        scaled = residual / diagonal
        before = energy
        energy = (residual * scaled).sum(1, keepdim=True)
        if (energy <= goal).all():
            break
        direction = scaled.addcmul_(torch.where(energy > goal, energy / (before + tiny), 0), direction)
    return step
