"""Where the dots of a beeswarm go. Figures and widgets share it, and it needs no matplotlib."""

import numpy as np
import pandas as pd

from icswidget.support.statistics import Array

_BINS = 80  # across the whole axis


def offsets(values: Array, width: float) -> Array:
    """Spread the dots of close values from -1 to 1. `width` is the range of the axis."""
    bins = np.round(_BINS * values / (width or 1))
    order = np.argsort(bins, kind="stable")
    places = np.empty(len(values))
    places[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    steps = np.ceil(places / 2) * (-1) ** (places % 2)
    return steps / np.abs(steps).max(initial=3)


def shades(numbers: Array) -> Array:
    """Rank the numbers from 0 to 1, so that one outlier does not take the whole scale. NaN stays NaN."""
    ranks = pd.Series(numbers).rank()
    spread = ranks.max() - ranks.min()
    if spread > 0:
        return ((ranks - ranks.min()) / spread).to_numpy()
    return np.where(ranks.isna(), np.nan, 0.5)
