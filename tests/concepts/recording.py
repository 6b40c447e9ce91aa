"""A scikit-learn probe that shows what it was fitted on."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression


class Fit(NamedTuple):
    rows: np.ndarray  # those in the bag, centred and scaled
    labels: np.ndarray
    counts: np.ndarray  # how often each was drawn
    probe: LogisticRegression


def recording_probe():
    """Returns a probe with the default one's penalty, and the list to which each of its clones adds its fit."""
    fits = []

    class Recording(LogisticRegression):
        def fit(self, x, y, sample_weight=None):
            fits.append(Fit(x, y, sample_weight, self))
            return super().fit(x, y, sample_weight)

    return Recording(C=100, tol=1e-10, max_iter=10_000), fits


def scaled(rows, training):
    """The rows as a probe gets them, and the scale: `training` is centred, and gets a mean squared norm of 1."""
    centre = training.mean(0)
    scale = np.sqrt(((training - centre) ** 2).sum(1).mean())
    return (rows - centre) / scale, scale


def probe_along(cav, fits):
    """The probe whose weights point along this CAV."""
    cosines = [fit.probe.coef_[0] @ cav.numpy() / np.linalg.norm(fit.probe.coef_) for fit in fits]
    assert max(cosines) > 1 - 1e-5
    return fits[np.argmax(cosines)].probe
