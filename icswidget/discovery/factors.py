"""Non-negative factorisation of a layer's positions. A row is one position's channels."""

import warnings
from functools import cached_property

import numpy as np

from icswidget.support.records import Record
from icswidget.support.statistics import Array

_ROUNDS = 60


def unit_length(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def _non_negative(rows: Array, centre: Array | None) -> Array:
    """Only a position's direction counts. Signed values are centred, and each channel becomes two: up and down."""
    if centre is None:
        return unit_length(np.maximum(rows, 0))
    centred = unit_length(unit_length(rows) - centre)
    return np.hstack([np.maximum(centred, 0), np.maximum(-centred, 0)])


class Factors(Record, frozen=True, dict=True):
    components: np.ndarray  # (components, values), each of unit length
    centre: np.ndarray | None  # of the rows at unit length, if they are treated as signed

    @classmethod
    def fit(cls, rows: Array, n: int, centre: Array | None, seed: int) -> "Factors":
        from sklearn.decomposition import NMF
        from sklearn.exceptions import ConvergenceWarning

        x = _non_negative(rows, centre)
        start = "nndsvda" if n <= min(x.shape) else "random"
        # The regions settle long before the error does.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = NMF(n, init=start, max_iter=_ROUNDS, tol=1e-3, random_state=seed).fit(x)
        return cls(unit_length(fitted.components_), centre)

    @cached_property
    def _triangular(self) -> tuple[Array, Array]:
        basis, triangle = np.linalg.qr(self.components.T.astype(float))
        return basis.astype(np.float32), triangle

    def amounts(self, rows: Array) -> Array:
        """(rows, components): how much of each component every row holds, by non-negative least squares."""
        from scipy.optimize import nnls

        basis, triangle = self._triangular
        # Not `@`, whose threads would go on spinning while the model runs.
        reduced = np.einsum("rv,vc->rc", _non_negative(rows, self.centre), basis, optimize=False)
        return np.array([nnls(triangle, row, maxiter=50 * triangle.shape[1])[0] for row in reduced])

    def likeness(self, other: "Factors") -> Array:
        """Each component's cosine with its partner in another fit. No two share a partner."""
        from scipy.optimize import linear_sum_assignment

        cosines = (self.components @ other.components.T).astype(float)
        return cosines[linear_sum_assignment(cosines, maximize=True)].clip(0, 1)
