"""Where the dots of a beeswarm go. Figures and widgets share it, and it needs no matplotlib."""

import numpy as np
import pandas as pd

from icswidget.support.statistics import Array

_BINS = 80  # across the whole axis


def offsets(values: Array, width: float) -> Array:
    """From -1 to 1, to spread the dots of close values. `width` is the range of the axis."""
    bins = np.round(_BINS * values / (width or 1))
    order, places = np.argsort(bins, kind="stable"), np.empty(len(values))
    places[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    steps = np.ceil(places / 2) * (-1) ** (places % 2)
    return steps / np.abs(steps).max(initial=3)


def shades(numbers: Array) -> Array:
    """The rank of each number, from 0 to 1, so that one outlier does not take the whole scale. NaN stays NaN."""
    ranks = pd.Series(numbers).rank()
    spread = ranks.max() - ranks.min()
    return ((ranks - ranks.min()) / spread if spread > 0 else 0 * ranks + 0.5).to_numpy()
