"""What discovery leaves behind: a layer's components, the concepts that are made of them, and where they lie."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from icswidget.data.identity import digest, is_raw_sketch
from icswidget.effects.concept import FoundRegions
from icswidget.interventions.imputers.covering import PictureFill
from icswidget.interventions.regions import stretched
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array

_ROUNDS = 60  # of the factorisation; the regions settle long before the error does


def unit_length(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def _non_negative(rows: Array, centre: Array | None) -> Array:
    """Keep only each position's direction. Signed values are centred, and each channel becomes two: up and down."""
    if centre is None:
        return unit_length(np.maximum(rows, 0))
    centred = unit_length(unit_length(rows) - centre)
    return np.hstack([np.maximum(centred, 0), np.maximum(-centred, 0)])


class Factors(Record, frozen=True, dict=True):
    """A non-negative factorisation of a layer's activations."""

    components: np.ndarray  # (components, values), each of unit length
    centre: np.ndarray | None  # of the rows at unit length, if they are treated as signed

    @classmethod
    def fit(cls, rows: Array, n: int, centre: Array | None, seed: int) -> "Factors":
        from sklearn.decomposition import NMF
        from sklearn.exceptions import ConvergenceWarning

        x = _non_negative(rows, centre)
        start = "nndsvda" if n <= min(x.shape) else "random"
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = NMF(n, init=start, max_iter=_ROUNDS, tol=1e-3, random_state=seed).fit(x)
        return cls(unit_length(fitted.components_), centre)

    @cached_property
    def _triangular(self) -> tuple[Array, Array]:
        basis, triangle = np.linalg.qr(self.components.T.astype(float))
        return basis.astype(np.float32), triangle

    def amounts(self, rows: Array) -> Array:
        """Find how much of each component every row holds, by non-negative least squares: (rows, components)."""
        from scipy.optimize import nnls

        basis, triangle = self._triangular
        # Not `@`, whose threads would go on spinning while the model runs.
        reduced = np.einsum("rv,vc->rc", _non_negative(rows, self.centre), basis, optimize=False)
        return np.array([nnls(triangle, row, maxiter=50 * triangle.shape[1])[0] for row in reduced])

    def likeness(self, other: "Factors") -> Array:
        """Give each component's cosine with its partner in another fit. No two share a partner."""
        from scipy.optimize import linear_sum_assignment

        cosines = (self.components @ other.components.T).astype(float)
        return cosines[linear_sum_assignment(cosines, maximize=True)].clip(0, 1)


class Clause(NamedTuple):
    """Something that is more often true of a group's rows than of the others, such as that age is over 40."""

    column: str
    label: str  # the column, as it stands in a sentence
    relation: str
    value: str

    @property
    def words(self) -> str:
        return f"{self.label} {self.relation} {self.value}".strip()


class Group(NamedTuple):
    """What sets some rows of a table apart. The layer decides which rows those are, so some may break its clauses."""

    columns: Sequence[str]
    description: str
    clauses: Sequence[Clause] = ()  # a file of format 9 has only the description


class Tally(NamedTuple):
    """How many of some rows a clause holds for."""

    words: str
    inside: Index  # among the group's rows
    rows: Index  # of the group
    outside: Index  # among the other rows
    others: Index


class Dictionary(Record, frozen=True, dict=True):
    """One fit. It holds no model, and has a meaning only for the weights that it was fitted to."""

    layer: str
    weights: str
    factors: Factors
    stability: np.ndarray  # of each component
    fitted_to: Sequence[str]  # the identities of the examples that shaped it, which can never check it
    sketches: np.ndarray | None  # of those, by which their near-copies are known
    groups: Sequence[Group] = ()  # for a table, one for each component
    # Only an audit that was saved in format 9 has the next two.
    # If regions are narrowed to their cores, (components, *grid): how strong each must be in a cell to hold it.
    floors: np.ndarray | None = None
    # If regions are widened: by how many cells, for each component.
    halos: Sequence[Annotated[int, Meta(ge=0, le=8)]] = ()
    fill: PictureFill = "mirror"  # what covers its regions in pictures

    def for_saving(self) -> "Dictionary":
        """Leave out the sketches of a table's rows or of other small inputs, since those are their very values."""
        if self.sketches is not None and (self.groups or is_raw_sketch(self.sketches[0])):
            return self.replace(sketches=None)
        return self

    @cached_property
    def key(self) -> bytes:
        shaping = repr((self.groups, list(self.halos)))
        return digest([self.layer, self.factors.components, self.factors.centre, shaping, self.floors])


@dataclass(frozen=True, eq=False, repr=False)
class FoundConcept(FoundRegions):
    """A concept from `ics.discover`. Pass it among the concepts of `ics.explore` to check it on other examples.

    It belongs to the weights that it was found in, and another model refuses it.

    Attributes:
        stability: Whether other examples give the same concept, from 0 to 1. Do not trust one under 0.6.
        kept: Whether it stays when a widget finds concepts again.
        suggestion: A name that another model proposed for it in a widget, or None.
        dictionary: The fit that it came from, which holds all the components that were found in the layer together.
        members: The positions of its own components in that fit. There are several after concepts are merged.

    Example:
        >>> concept = ics.discover(model, "photos/wolf", n=3, preprocess=processor)["concept 1"]
        >>> ics.explore(model, "more/wolf", {"snow": concept}, preprocess=processor)
    """

    dictionary: Dictionary
    members: tuple[int, ...]  # its components: several, after a merge
    kept: bool = False  # it stays when a widget finds concepts again
    suggestion: str | None = None  # a name that another model proposed

    _no_items: ClassVar[str] = "a found concept. Give it to ics.explore as a concept of its own, in no Concept or Edit"

    @property
    def stability(self) -> float:
        """Whether other examples give the same concept, from 0 to 1. After a merge, it is the lowest of the parts'."""
        return float(self.dictionary.stability[list(self.members)].min())

    @property
    def _origin(self) -> tuple[str, str]:
        return self.dictionary.weights, self.dictionary.layer

    def __repr__(self) -> str:
        return f"<a concept found at the layer {self.dictionary.layer!r}>"


@dataclass(frozen=True, eq=False)
class ComponentMap:
    """Where a dictionary's components lie in one example.

    An example is made of units: the cells of a grid over a picture, signal or volume, or words, or columns.
    """

    labels: Array  # the strongest component of each unit, or -1
    strength: Array  # of each component
    sides: tuple[int, ...]  # of the input's own positions
    words: Sequence[str] = ()
    owners: Sequence[int] = ()  # the word of each token, or -1

    def of(self, concept: FoundConcept) -> Array:
        """Mark the units that a concept holds."""
        return (self.labels[..., None] == concept.members).any(-1)

    def on_input(self, units: Array) -> Array:
        """Turn a mask of units into one of the input's own positions."""
        return np.append(units, False)[list(self.owners)] if self.words else stretched(units, self.sides)


def grown(cells: Array, halo: int) -> Array:
    """Widen a mask by `halo` cells on every side."""
    from scipy.ndimage import maximum_filter

    return maximum_filter(cells, 2 * halo + 1, mode="constant")
