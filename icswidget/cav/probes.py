"""Fitting the linear probes whose weights are a concept's real and null CAVs."""

import warnings
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
import torch

from icswidget.cav.directions import Directions, Draws, Probes
from icswidget.cav.logistic import fit_logistic
from icswidget.cav.presence import calibrate
from icswidget.cav.resampling import Resamples, held_out_auc
from icswidget.data.samples import chunks
from icswidget.support.algebra import gram, times, times_transposed
from icswidget.support.limits import require_memory
from icswidget.support.progress import duration, track
from icswidget.support.statistics import Array

_REMEDY = 'Use pool="mean", a later layer, fewer items or fewer permutations.'


def fit_cavs(features: torch.Tensor, draws: Resamples, probe: Any, seed: int, progress: bool) -> Directions:
    """`features` is (n, d). They are centred and scaled to a mean squared norm of 1, for every kind of probe."""
    (n, d), k = features.shape, len(draws.counts)
    small = min(n, d)
    require_memory(
        8 * n * d + 40 * n * small + 8 * k * small + 12 * k * n, f"Fitting CAVs to {n:,} x {d:,} values", _REMEDY
    )
    centre = features.mean(0)
    centred = features - centre
    scale = float(torch.linalg.vector_norm(centred, dim=1).double().square().mean().sqrt())
    if scale <= 1e-6 * float(centre.norm()):
        raise ValueError("the concept and its negatives all have the same activation. Choose another layer.")
    centred /= scale
    if probe is None:
        weights, basis, intercepts, auc = _fit_together(centred, draws)
        empty = 0
    else:
        weights, intercepts, auc, empty = _fit_each(centred, draws, probe, seed, progress)
        basis = None
    weights = weights.float().double()  # no probe is fitted more finely, and files are then half the size
    along = centre[None].double() if basis is None else times_transposed(centre[None], basis)

    def split(values: Any) -> Draws[Any]:
        return Draws(values[: draws.real], values[draws.real :])

    found = Directions(split(weights), basis)
    offsets, counts, labels = (
        split(scale * intercepts - weights @ along[0]),
        draws.counts[: draws.real],
        draws.labels[0],
    )
    distances = (found.coordinates(features) @ found.weights.real.T + offsets.real).T.cpu().numpy()
    probes = Probes(offsets, split(auc), empty, calibrate(distances, counts, labels), draws.fewest)
    drawn = np.vstack([np.ones(n), counts])
    means = [drawn * side / (drawn * side).sum(1, keepdims=True) for side in (labels, ~labels)]
    shifts = scale * torch.tensor(means[0] - means[1], device=features.device)
    return replace(found, probes=probes, shifts=times(shifts, centred) if basis is None else shifts)


def _fit_together(x: torch.Tensor, draws: Resamples) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor, Array]:
    """An L2 probe's weights lie in the span of its data, so the fit needs min(n, d) coordinates."""
    wide = x.shape[1] > len(x)
    values, vectors = torch.linalg.eigh(gram(x if wide else x.T))
    keep = values > 1e-11 * values[-1]
    roots, vectors = values[keep].sqrt(), vectors[:, keep]
    coordinates = vectors * roots if wide else x.double() @ vectors
    weights, intercepts, auc = [], [], []
    for part in chunks(len(draws.counts), max(1, 2**19 // len(x))):
        counts, labels = draws.counts[part.start : part.stop], draws.labels[part.start : part.stop]
        w, b = fit_logistic(coordinates, torch.tensor(labels, device=x.device), torch.tensor(counts, device=x.device))
        # Two labels with the same mean give no direction at all; the direction of most variance stands in.
        w[w.norm(dim=1) == 0, -1] = 1e-12
        norm = w.norm(dim=1)
        w = w / norm[:, None]
        weights.append((w / roots if wide else w) @ vectors.T)
        intercepts.append(b / norm)
        auc.append(held_out_auc((w @ coordinates.T).cpu().numpy().round(10), counts, labels))
    return torch.cat(weights), x if wide else None, torch.cat(intercepts), np.concatenate(auc)


def check_probe(probe: Any) -> None:
    if probe is not None and (isinstance(probe, type) or not hasattr(probe, "fit") or not hasattr(probe, "get_params")):
        raise TypeError(f"probe must be a scikit-learn linear classifier, such as LogisticRegression(), not {probe!r}.")


def _fit_one(probe: Any, x: Array, counts: Array, labels: Array, seed: int) -> tuple[Array, float, bool]:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    model = clone(probe)
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, seed))
    bag, y = np.flatnonzero(counts), labels.astype(int)
    with warnings.catch_warnings(action="ignore"):  # a permuted probe that fails to converge is no news
        # Weights, not repeats, where it can be: a repeated row would leak across a cross-validated probe's folds.
        if has_fit_parameter(model, "sample_weight"):
            model.fit(x[bag], y[bag], sample_weight=counts[bag].astype(float))
        else:
            rows = np.repeat(bag, counts[bag])
            model.fit(x[rows], y[rows])
    fitted = getattr(model, "best_estimator_", model)
    if not hasattr(fitted, "coef_"):
        raise TypeError(f"The probe {type(probe).__name__} has no coef_, so it is not linear. Use a linear classifier.")
    w, b = np.ravel(fitted.coef_).astype(float), float(np.ravel(fitted.intercept_)[0])
    if w.any():
        return w, b, False
    # An L1 penalty can leave nothing, mostly on permuted labels, and a null of zeros would make every score
    # significant. The feature that would enter first, were the penalty eased, stands in.
    pull = (counts * (y - np.average(y, weights=counts))) @ x
    first = np.abs(pull).argmax()
    w[first] = np.copysign(1, pull[first])
    return w, 0.0, True


def _fit_each(
    features: torch.Tensor, draws: Resamples, probe: Any, seed: int, progress: bool
) -> tuple[torch.Tensor, torch.Tensor, Array, int]:
    from joblib import Parallel, cpu_count, delayed

    k = len(draws.counts)
    require_memory(24 * k * features.shape[1], f"Keeping {k:,} CAVs from a scikit-learn probe", _REMEDY)
    x = features.double().cpu().numpy()
    jobs = [(probe, x, counts, labels, seed) for counts, labels in zip(draws.counts, draws.labels, strict=True)]
    fits = [_fit_one(*jobs[0])]
    began = perf_counter()
    fits.append(_fit_one(*jobs[-1]))  # timed, now that scikit-learn is imported
    seconds = (perf_counter() - began) * k
    workers = cpu_count() if seconds > 20 else 1  # starting processes takes seconds
    with track(f"Fitting {k:,} probes (about {duration(seconds / workers)})", k, progress) as advance:
        advance(2)
        for fit in Parallel(workers, return_as="generator")(delayed(_fit_one)(*job) for job in jobs[1:-1]):
            fits.insert(-1, fit)
            advance(1)
    w, b, empty = (np.array(column) for column in zip(*fits, strict=True))
    norm = np.linalg.norm(w, axis=1)
    w /= norm[:, None]
    auc = held_out_auc((w @ x.T).round(10), draws.counts, draws.labels)
    return (
        torch.tensor(w, device=features.device),
        torch.tensor(b / norm, device=features.device),
        auc,
        int(empty.sum()),
    )
