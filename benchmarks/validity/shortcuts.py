"""Discovery on small CNNs with a planted local mark. The truth is the same picture drawn without the mark.

Small CNNs are trained on `datasets.planted`. For those that rely on a mark, 95% of the squares have it and 5% of the
other shapes; for those that ignore it, half of each do. Both kinds are then shown 100 squares, 95% of which have the
mark. The mark's concept is the one whose regions hold the most of the mark's pixels. It counts as the mark if they hold
over half.
"""

import numpy as np
import pandas as pd

import icswidget as ics
from benchmarks.report import publish, table
from benchmarks.validity.planted import square
from icswidget import datasets

MARKS = ("stamp", "dot", "frame")
TIE, EXAMPLES = 0.9, 100


def share_covered(found, concept, masks):
    """Of the mark's pixels, over the examples that have it."""
    return np.mean([found.region(i, concept)[mask].mean() for i, mask in enumerate(masks) if mask.any()])


def the_mark(found, masks):
    """The concept whose regions hold most of the mark, with its row, its rank and that share."""
    shares = pd.Series({concept: share_covered(found, concept, masks) for concept in found})
    return {**found.summary.loc[shares.idxmax()], "rank": shares.argmax() + 1, "share": shares.max()}


def one_model(seed, relies, **options):
    """Both kinds of model are shown the same kind of squares, 95% of which have the mark."""
    mark = MARKS[seed % 3]
    model = datasets.planted_model(datasets.planted(3000, seed=seed, tied={mark: TIE * relies}), epochs=6, seed=seed)
    test, clean = (datasets.planted(500, seed=seed + 2000, tied={mark: TIE}, without=one) for one in (None, mark))
    chosen = np.flatnonzero(test.labels == 0)[:EXAMPLES]
    found = ics.discover(model, test.images[chosen], target=0, preprocess=datasets.to_tensor, progress=False, **options)
    truth = (square(model, test) - square(model, clean))[chosen][found.examples.held_out].mean()
    return {"mark": mark, "truth": truth, **the_mark(found, (test.images != clean.images).any(3)[chosen])}


def summarise(rows):
    significant = rows.verdict != "within_null"
    first = (rows["rank"] == 1) & (rows.verdict == "raises") & (rows.share > 0.5)
    return {
        "models": len(rows),
        "true effect": f"{rows.truth.mean():.2f}",
        "measured": f"{rows.effect.mean():.2f}",
        "control": f"{rows.control.mean():.2f}",
        "share of the mark in its region": f"{rows.share.mean():.2f}",
        "significant": (significant & (rows.share > 0.5)).sum(),
        "significant, whatever the share": significant.sum(),
        "first, and relied on": first.sum(),
    }


def main():
    lines = []
    for kind, seeds in (("relies on it", [*range(10), *range(300, 320)]), ("ignores it", range(10, 70))):
        rows = pd.DataFrame([one_model(seed, kind == "relies on it") for seed in seeds])
        for mark, part in (*rows.groupby("mark", sort=False), ("**all**", rows)):
            lines.append({"the model": kind, "mark": mark, **summarise(part)})
    publish("validity.md", "shortcuts", table(lines))
