"""The bootstrap resamples and permuted labels behind a concept's real and null CAVs."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from icswidget.cav.items import Items
from icswidget.support.statistics import Array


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
    name: str, own: Items, other: Items, in_baseline: set[str], copies: int
) -> tuple[list[int], list[int], list[str]]:
    """The rows of a concept and of its negatives to train on, and what to warn of.

    No item trains under both labels, and none that is in the baseline trains at all.
    """
    inside = set(own.identities)
    ours = [i for i, identity in enumerate(own.identities) if identity not in in_baseline]
    theirs = [
        i for i, identity in enumerate(other.identities) if identity not in in_baseline and identity not in inside
    ]
    notes = []
    if shared := inside & {*other.identities, *in_baseline}:
        notes.append(
            f"has {len(shared)} of the same items as its negatives. These duplicates are used once: "
            "in the concept, or in the baseline. Remove them from the negatives."
        )
    for side, items, rows in (("items", own, ours), ("negatives", other, theirs)):
        counts = Counter(items.families[i] for i in rows)
        given = len(rows) // (1 + copies)
        if len(counts) < 2:
            raise TooFewItemsError(
                f"The concept {name!r} has {len(counts)} distinct {side} once duplicates, and items that are both "
                "in it and in its negatives, are counted once. Give it different items on each side."
            )
        if len(counts) < 10:
            notes.append(f"is fitted on only {len(counts)} {side}. With fewer than 10, little can be found: add more.")
        if given - len(counts) > 0.1 * given or max(counts.values()) > 2 * (1 + copies):
            notes.append(
                f"has duplicates: {len(counts)} of its {given} {side} differ by more than a little noise "
                "or movement. Copies add no evidence."
            )
        if items.clumps:
            notes.append(
                f"has {side} that fall into about {items.clumps} tight groups. If those are frames or crops of a few "
                "pictures, almost anything will seem to be encoded: keep one of each, and add others."
            )
    return ours, theirs, notes


def resample(labels: Array, groups: Array, bootstraps: int, permutations: int, seed: int) -> Resamples:
    """Rows with one of `groups` (numbered from 0) are copies of one item: drawn together, and labelled alike.

    Each label needs two items or more. Every probe has both labels in its bag and both out of it.
    """
    rng = np.random.default_rng([seed, 1])
    truth = np.zeros(groups.max() + 1, dtype=bool)
    truth[groups] = labels
    counts = np.zeros((bootstraps, len(truth)), dtype=np.int16)
    for stratum in (np.flatnonzero(truth), np.flatnonzero(~truth)):
        n, redo = len(stratum), np.arange(bootstraps)
        while len(redo):
            drawn = rng.multinomial(n, np.full(n, 1 / n), size=len(redo))
            counts[np.ix_(redo, stratum)] = drawn
            redo = redo[drawn.all(1)]
    null_counts = np.repeat(counts, permutations, axis=0)
    null_labels = np.zeros(null_counts.shape, dtype=bool)
    redo = np.arange(len(null_counts))
    while len(redo):
        null_labels[redo] = shuffled = rng.permuted(np.tile(truth, (len(redo), 1)), axis=1)
        bag = null_counts[redo] > 0
        redo = redo[~np.all([(side & label).any(1) for side in (bag, ~bag) for label in (shuffled, ~shuffled)], axis=0)]
    return Resamples(
        np.concatenate([counts, null_counts])[:, groups],
        np.concatenate([np.tile(truth, (bootstraps, 1)), null_labels])[:, groups],
        bootstraps,
        int(min(truth.sum(), (~truth).sum())),
    )


def held_out_auc(margins: Array, counts: Array, labels: Array) -> Array:
    """Each probe's ROC AUC on the rows that its resample left out."""
    out = counts == 0
    # Rows in the bag rank above all others, so they shift no rank that is used.
    ranks = rankdata(np.where(out, margins, np.inf), axis=1)
    positive, negative = (out & labels).sum(1), (out & ~labels).sum(1)
    return ((ranks * (out & labels)).sum(1) - positive * (positive + 1) / 2) / (positive * negative)
