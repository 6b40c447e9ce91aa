"""Where the dots of a beeswarm go. Figures and widgets share it, and it needs no matplotlib."""

import numpy as np
import pandas as pd

_BINS = 80  # across the whole axis


def swarm(cells: pd.DataFrame, width: float) -> pd.DataFrame:
    """One feature's cells, with an `offset` from -1 to 1 that spreads close values, and a `shade` from 0 to 1.

    `width` is the range of the axis. The shade is the rank of the feature's number, and is missing if it has none.
    """
    places = cells.groupby((_BINS * cells["value"] / (width or 1)).round()).cumcount()
    steps = np.ceil(places / 2) * (-1) ** (places % 2)
    ranks = cells["number"].rank() - cells["number"].rank().min()
    return cells.assign(
        offset=steps / max(3, steps.abs().max()), shade=(ranks / ranks.max()) if ranks.any() else ranks + 0.5
    )
