"""The linear probes whose weights are a concept's CAVs: real ones on resamples, and null ones on permuted labels.

Copies and near-copies of an item are drawn together, and share a label. A resample or shuffle is drawn again unless
both labels occur among the items that were drawn, and among those that were left out. Every concept's random numbers
depend on the seed alone, so adding another concept changes none of its scores.

With more than 50 tests, 1,000 nulls cannot give a corrected p-value of 0.05. A concept whose AUC beats all of its first
nulls then gets further ones, 1,000 at a time, up to the number of tests divided by `alpha`. A score is set against the
further nulls only if none of the first reached it, which keeps the test exact. The null's interval and `null_draws` are
of the first nulls alone. With `permutations` under 10, none are added and a warning says so.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata

from icswidget.cav.directions import Directions, Draws, HeldOut, Probes
from icswidget.cav.items import Items
from icswidget.cav.logistic import fit_logistic
from icswidget.data.samples import chunks
from icswidget.support.algebra import gram, times
from icswidget.support.limits import require_memory
from icswidget.support.progress import duration, track
from icswidget.support.statistics import Array

_FEW_ITEMS = 10  # with fewer on a side, little can be found
_DUPLICATE_SHARE = 0.1  # of a side's items, which may be near-copies without a warning
_VALUES_AT_ONCE = 2**19  # probes times rows
_PARALLEL_SECONDS = 20  # shorter work stays in this process, since starting others takes seconds
_REMEDY = 'Use pool="mean", a later layer, fewer items or fewer permutations.'


@dataclass(frozen=True)
class Resamples:
    """A row for each probe, the `real` ones first, and a column for each training row."""

    counts: Array  # how often the row was drawn; 0 is out of the bag
    labels: Array
    real: int
    fewest: int  # the number of different items on the smaller side


class TooFewItemsError(ValueError):
    """One side has fewer than two different items."""


def training_rows(
    name: str, items: Items, negatives: Items, in_baseline: set[str], copies: int
) -> tuple[list[int], list[int], list[str]]:
    """Choose the rows of a concept and of its negatives to train on, and say what to warn of.

    No item trains under both labels, and none that is in the baseline trains at all.
    """
    in_concept = set(items.identities)
    taken = in_concept | in_baseline
    item_rows = [row for row, identity in enumerate(items.identities) if identity not in in_baseline]
    negative_rows = [row for row, identity in enumerate(negatives.identities) if identity not in taken]
    notes = []
    if shared := in_concept & {*negatives.identities, *in_baseline}:
        notes.append(
            f"has {len(shared)} of the same items as its negatives. These duplicates are used once: "
            "in the concept, or in the baseline. Remove them from the negatives."
        )
    notes += _check_side(name, "items", items, item_rows, copies)
    notes += _check_side(name, "negatives", negatives, negative_rows, copies)
    return item_rows, negative_rows, notes


def _check_side(name: str, side: str, items: Items, rows: list[int], copies: int) -> Iterator[str]:
    """Refuse a side that has too few different items, and yield notes on one that has few."""
    counts = Counter(items.families[row] for row in rows)
    given = len(rows) // (1 + copies)
    if len(counts) < 2:
        raise TooFewItemsError(
            f"The concept {name!r} has {len(counts)} distinct {side} once duplicates, and items that are both "
            "in it and in its negatives, are counted once. Give it different items on each side."
        )
    if len(counts) < _FEW_ITEMS:
        yield f"is fitted on only {len(counts)} {side}. With fewer than {_FEW_ITEMS}, little can be found: add more."
    if given - len(counts) > _DUPLICATE_SHARE * given or max(counts.values()) > 2 * (1 + copies):
        yield (
            f"has duplicates: only {len(counts)} of its {given} {side} differ by more than a little noise "
            "or movement. Copies add no evidence."
        )
    if items.clumps:
        yield (
            f"has {side} that fall into about {items.clumps} tight groups. If those are frames or crops of a few "
            "pictures, almost anything will seem to be encoded: keep one of each, and add others."
        )


def resample(labels: Array, groups: Array, bootstraps: int, permutations: int, seed: int) -> Resamples:
    """Draw the bootstrap resamples, and permute the labels of each.

    Rows with one of `groups` (numbered from 0) are copies of one item: drawn together, and labelled alike.

    Each label needs two items or more. Every probe has both labels in its bag and both out of it.
    """
    rng = np.random.default_rng([seed, 1])
    truth = np.zeros(groups.max() + 1, dtype=bool)
    truth[groups] = labels
    counts = np.zeros((bootstraps, len(truth)), dtype=np.int16)
    for stratum in (np.flatnonzero(truth), np.flatnonzero(~truth)):
        n = len(stratum)
        redo = np.arange(bootstraps)
        while len(redo):
            drawn = rng.multinomial(n, np.full(n, 1 / n), size=len(redo))
            counts[np.ix_(redo, stratum)] = drawn
            redo = redo[drawn.all(1)]
    null_counts = np.repeat(counts, permutations, axis=0)
    null_labels = np.zeros(null_counts.shape, dtype=bool)
    redo = np.arange(len(null_counts))
    while len(redo):
        shuffled = rng.permuted(np.tile(truth, (len(redo), 1)), axis=1)
        null_labels[redo] = shuffled
        bag = null_counts[redo] > 0
        occurs = [(side & label).any(1) for side in (bag, ~bag) for label in (shuffled, ~shuffled)]
        redo = redo[~np.all(occurs, axis=0)]
    return Resamples(
        counts=np.concatenate([counts, null_counts])[:, groups],
        labels=np.concatenate([np.tile(truth, (bootstraps, 1)), null_labels])[:, groups],
        real=bootstraps,
        fewest=int(min(truth.sum(), (~truth).sum())),
    )


def held_out_auc(margins: Array, counts: Array, labels: Array) -> Array:
    """Give each probe's ROC AUC on the rows that its resample left out."""
    out = counts == 0
    # Rows in the bag rank above all others, so they shift no rank that is used.
    ranks = rankdata(np.where(out, margins, np.inf), axis=1)
    positive, negative = (out & labels).sum(1), (out & ~labels).sum(1)
    return ((ranks * (out & labels)).sum(1) - positive * (positive + 1) / 2) / (positive * negative)


def fit_cavs(features: torch.Tensor, draws: Resamples, probe: Any, seed: int, progress: bool) -> Directions:
    """Fit a probe to each resample. `features` (n, d) are first centred and scaled to a mean squared norm of 1."""
    n, d = features.shape
    k = len(draws.counts)
    size = 8 * n * d + (40 * n + 8 * k) * min(n, d) + 12 * k * n
    require_memory(size, f"Fitting CAVs to {n:,} x {d:,} values", _REMEDY)
    centre = features.mean(0)
    centred = features - centre
    scale = float(torch.linalg.vector_norm(centred, dim=1).double().square().mean().sqrt())
    if scale <= 1e-6 * float(centre.norm()):
        raise ValueError("the concept and its negatives all have the same activation. Choose another layer.")
    centred /= scale
    fits = _fit_together(centred, draws) if probe is None else _fit_each(centred, draws, probe, seed, progress)

    def split(values: Any) -> Draws[Any]:
        return Draws(values[: draws.real], values[draws.real :])

    weights = fits.weights.float().double()  # no probe is fitted more finely, and files are then half the size
    directions = Directions(split(weights), fits.basis)
    offsets = split(scale * fits.intercepts - weights @ directions.coordinates(centre[None])[0])
    counts = draws.counts[: draws.real]
    labels = draws.labels[0]
    distances = (directions.coordinates(features) @ directions.weights.real.T + offsets.real).T.cpu().numpy()
    distance, sides = _when_held_out(distances, counts, labels)
    probes = Probes(offsets, split(fits.auc), fits.empty, calibrate(distance, sides), draws.fewest)
    gap = float(distance[sides].mean() - distance[~sides].mean())
    deviation = float(np.sqrt((distance[sides].var() + distance[~sides].var()) / 2))
    held_out = HeldOut([], [], gap, gap / (deviation + 1e-9 * scale))

    drawn = np.vstack([np.ones(n), counts])
    having, lacking = (drawn * side / (drawn * side).sum(1, keepdims=True) for side in (labels, ~labels))
    shifts = scale * torch.tensor(having - lacking, device=features.device)
    if fits.basis is None:
        shifts = times(shifts, centred)
    return replace(directions, probes=probes, shifts=shifts, held_out=held_out)


class _ProbeFits(NamedTuple):
    """A row for each resample."""

    weights: torch.Tensor  # of unit length
    intercepts: torch.Tensor
    auc: Array
    basis: torch.Tensor | None = None  # as in `Directions`
    empty: int = 0  # how many were regularised to nothing


def _fit_together(x: torch.Tensor, draws: Resamples) -> _ProbeFits:
    """Fit the built-in probes. An L2 probe's weights lie in the span of its data, so min(n, d) coordinates do."""
    wide = x.shape[1] > len(x)
    values, vectors = torch.linalg.eigh(gram(x if wide else x.T))
    spanning = values > 1e-11 * values[-1]
    roots = values[spanning].sqrt()
    vectors = vectors[:, spanning]
    coordinates = vectors * roots if wide else x.double() @ vectors
    weights, intercepts, auc = [], [], []
    for part in chunks(len(draws.counts), max(1, _VALUES_AT_ONCE // len(x))):
        counts = draws.counts[part.start : part.stop]
        labels = draws.labels[part.start : part.stop]
        w, b = fit_logistic(coordinates, torch.tensor(labels, device=x.device), torch.tensor(counts, device=x.device))
        # Two labels with the same mean give no direction at all; the direction of most variance stands in.
        w[w.norm(dim=1) == 0, -1] = 1e-12
        norm = w.norm(dim=1)
        w = w / norm[:, None]
        weights.append((w / roots if wide else w) @ vectors.T)
        intercepts.append(b / norm)
        auc.append(held_out_auc((w @ coordinates.T).cpu().numpy().round(10), counts, labels))
    return _ProbeFits(torch.cat(weights), torch.cat(intercepts), np.concatenate(auc), basis=x if wide else None)


def check_probe(probe: Any) -> None:
    if probe is not None and (isinstance(probe, type) or not hasattr(probe, "fit") or not hasattr(probe, "get_params")):
        raise TypeError(f"probe must be a scikit-learn linear classifier, such as LogisticRegression(), not {probe!r}.")


def _fit_one(probe: Any, x: Array, counts: Array, labels: Array, seed: int) -> tuple[Array, float, bool]:
    """Fit one copy of the user's probe. Give its weights, its intercept, and whether it was regularised to nothing."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    model = clone(probe)
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, seed))
    bag = np.flatnonzero(counts)
    y = labels.astype(int)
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
    w = np.ravel(fitted.coef_).astype(float)
    b = float(np.ravel(fitted.intercept_)[0])
    if w.any():
        return w, b, False
    # An L1 penalty can leave nothing, mostly on permuted labels, and a null of zeros would make every score
    # significant. The feature that would enter first, were the penalty eased, stands in.
    pull = (counts * (y - np.average(y, weights=counts))) @ x
    first = np.abs(pull).argmax()
    w[first] = np.copysign(1, pull[first])
    return w, 0.0, True


def _fit_each(features: torch.Tensor, draws: Resamples, probe: Any, seed: int, progress: bool) -> _ProbeFits:
    """Fit a copy of the user's probe to each resample, in several processes if that would take long."""
    from joblib import Parallel, cpu_count, delayed

    k = len(draws.counts)
    require_memory(24 * k * features.shape[1], f"Keeping {k:,} CAVs from a scikit-learn probe", _REMEDY)
    x = features.double().cpu().numpy()
    jobs = [(probe, x, counts, labels, seed) for counts, labels in zip(draws.counts, draws.labels, strict=True)]
    fits = [_fit_one(*jobs[0])]
    began = perf_counter()
    fits.append(_fit_one(*jobs[-1]))  # timed, now that scikit-learn is imported
    seconds = (perf_counter() - began) * k
    workers = cpu_count() if seconds > _PARALLEL_SECONDS else 1
    with track(f"Fitting {k:,} probes (about {duration(seconds / workers)})", k, progress) as advance:
        advance(2)
        for fit in Parallel(workers, return_as="generator")(delayed(_fit_one)(*job) for job in jobs[1:-1]):
            fits.insert(-1, fit)
            advance(1)
    w, b, empty = (np.array(column) for column in zip(*fits, strict=True))
    norm = np.linalg.norm(w, axis=1)
    w /= norm[:, None]
    auc = held_out_auc((w @ x.T).round(10), draws.counts, draws.labels)
    device = features.device
    return _ProbeFits(
        torch.tensor(w, device=device), torch.tensor(b / norm, device=device), auc, empty=int(empty.sum())
    )


def _when_held_out(distances: Array, counts: Array, labels: Array) -> tuple[Array, Array]:
    """From (probes, rows), give the mean distance and the label of each row that some probe was not fitted to."""
    times_held_out = (counts == 0).sum(0)
    usable = times_held_out > 0
    return (distances * (counts == 0)).sum(0)[usable] / times_held_out[usable], labels[usable]


def calibrate(distance: Array, labels: Array) -> tuple[float, float]:
    """Fit the slope and intercept that turn a mean distance from the probes' planes into a log likelihood ratio.

    This is Platt's scaling on held-out distances.
    """
    sizes = np.where(labels, labels.sum(), (~labels).sum())
    right = (sizes + 0.1) / (sizes + 0.2)  # so that items that are told apart perfectly give no certainty
    shares = np.where(labels, right, 1 - right)
    centre = distance.mean()
    scale = distance.std() or 1.0

    # An item counts once for the concept, weighted by its share, and once against it.
    n = len(distance)
    x = torch.from_numpy(np.tile((distance - centre) / scale, 2))[:, None]
    y = torch.arange(2 * n, device="cpu") < n
    weights = torch.from_numpy(np.concatenate([shares, 1 - shares]) / np.tile(sizes, 2) * n / 2)
    slope, intercept = map(float, fit_logistic(x, y[None], weights[None]))
    if slope > 0:
        return float(slope / scale), float(intercept - slope * centre / scale)
    return 0.0, 0.0
