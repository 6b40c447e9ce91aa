"""The values of one measure or column that set a class apart from the others."""

from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from icswidget.data.display import cell
from icswidget.support.records import Record
from icswidget.support.statistics import Array

_EXCLUSIVE = 0.25  # the exclusivity of values that give a class away
_WEIGHT_OUTSIDE = 4
_THRESHOLDS = 40  # that are tried, at quantiles
_FEWEST_ALIKE = 3  # cells that must hold a category, for it to be listed
_MOST_CATEGORIES = 30


class Shares(NamedTuple):
    """How common something is in a class, and outside it."""

    inside: float
    outside: float
    own: int  # how many examples each was counted on
    others: int

    @classmethod
    def of(cls, own: Array, others: Array) -> "Shares":
        return cls(float(np.mean(own)), float(np.mean(others)), len(own), len(others))

    @property
    def gap(self) -> float:
        return self.inside - self.outside

    @property
    def exclusivity(self) -> float:
        """It is large only for what much of the class has, and next to no other example. Few examples count less."""
        outside = (self.outside * self.others + 1) / (self.others + 2)
        return self.inside * self.own / (self.own + 2) - _WEIGHT_OUTSIDE * outside

    @property
    def is_exclusive(self) -> bool:
        return self.exclusivity >= _EXCLUSIVE


class Relation(StrEnum):
    """The plainer ones come first."""

    MISSING = "missing"
    KNOWN = "filled in"
    AMONG = "among"
    AT_LEAST = "at least"
    AT_MOST = "at most"
    OTHER = "other than"


class Marker(Record, frozen=True):
    relation: Relation
    values: list[str]  # those that it names, as they are shown
    threshold: float = np.nan
    shares: Shares = Shares(0, 0, 0, 0)

    def holds(self, column: pd.Series) -> Array:
        known = column.notna().to_numpy()
        match self.relation:
            case Relation.MISSING:
                return ~known
            case Relation.KNOWN:
                return known
            case Relation.AT_LEAST:
                return _numbers(column) >= self.threshold
            case Relation.AT_MOST:
                return _numbers(column) <= self.threshold
        is_named = _shown(column).isin(self.values).to_numpy()
        return known & (is_named if self.relation is Relation.AMONG else ~is_named)

    def counted(self, own: pd.Series, others: pd.Series) -> "Marker":
        return self.replace(shares=Shares.of(self.holds(own), self.holds(others)))


def _numbers(column: pd.Series) -> Array:
    """Dates count as numbers too."""
    return np.where(column.isna(), np.nan, pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))


def _shown(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    return pd.Series(np.array([*map(cell, values), None], object)[codes])


def _of_thresholds(own: pd.Series, others: pd.Series) -> Iterator[Marker]:
    both = pd.concat([own, others]).dropna()
    numbers = _numbers(both)
    order = np.argsort(numbers)
    places = order[np.linspace(0, len(order) - 1, _THRESHOLDS).astype(int)] if len(order) else order
    inside, outside = _numbers(own), _numbers(others)
    for threshold, value in dict(zip(numbers[places].tolist(), both.iloc[places], strict=True)).items():
        yield Marker(Relation.AT_LEAST, [cell(value)], threshold, Shares.of(inside >= threshold, outside >= threshold))
        yield Marker(Relation.AT_MOST, [cell(value)], threshold, Shares.of(inside <= threshold, outside <= threshold))


def _of_categories(own: pd.Series, others: pd.Series, is_ordered: bool) -> Iterator[Marker]:
    """Add categories from the one that is most typical of the class. Of numbers, only one can be named."""
    inside, outside = _shown(own).value_counts(), _shown(others).value_counts()
    inside = inside[inside >= _FEWEST_ALIKE]
    counts = pd.DataFrame({"inside": inside, "outside": outside.reindex(inside.index, fill_value=0)})
    counts = counts.iloc[np.argsort(((counts["outside"] + 1) / counts["inside"]).to_numpy(), kind="stable")]
    totals = counts.cumsum().iloc[: 1 if is_ordered else _MOST_CATEGORIES]
    for count, (having, others_having) in enumerate(totals.to_numpy().tolist(), 1):
        shares = Shares(having / len(own), others_having / len(others), len(own), len(others))
        yield Marker(Relation.AMONG, totals.index[:count].tolist(), shares=shares)
    if len(outside) and 2 * outside.iat[0] > len(others):
        yield Marker(Relation.OTHER, [outside.index[0]]).counted(own, others)


def find_marker(own: pd.Series, others: pd.Series, relations: Collection[Relation] = tuple(Relation)) -> Marker:
    """Choose the values that give the class away. If none do, choose those with the widest gap."""
    is_ordered = own.dtype.kind in "iufmM"
    markers = [Marker(relation, []).counted(own, others) for relation in (Relation.MISSING, Relation.KNOWN)]
    if Relation.AMONG in relations:
        markers += _of_categories(own, others, is_ordered)
    if is_ordered:
        markers += _of_thresholds(own, others)
    markers = [marker for marker in markers if marker.relation in relations] or markers[:1]
    plainest_first = sorted(markers, key=lambda marker: list(Relation).index(marker.relation))
    best = max(plainest_first, key=lambda marker: marker.shares.exclusivity)
    return best if best.shares.is_exclusive else max(plainest_first, key=lambda marker: marker.shares.gap)


def _at_widest_gap(own: pd.Series, others: pd.Series) -> Iterator[Marker]:
    """Yield the best threshold of all, halfway between two values that occur."""
    inside, outside = (np.sort(_numbers(side.dropna())) for side in (own, others))
    values = np.unique(np.concatenate([inside, outside]))
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return
    middles = values[:-1] / 2 + values[1:] / 2
    below = np.searchsorted(inside, middles) / len(own), np.searchsorted(outside, middles) / len(others)
    above = len(inside) / len(own) - below[0], len(outside) / len(others) - below[1]
    for relation, (having, others_having) in ((Relation.AT_LEAST, above), (Relation.AT_MOST, below)):
        best = int(np.argmax(having - others_having))
        shares = Shares(float(having[best]), float(others_having[best]), len(own), len(others))
        yield Marker(relation, [cell(middles[best])], float(middles[best]), shares)


def widest_marker(own: pd.Series, others: pd.Series, least_gap: float) -> Marker | None:
    """Choose the values with the widest gap, and of equals the plainest. None if that is under `least_gap`."""
    is_ordered = own.dtype.kind in "iufmM"
    markers = list(_at_widest_gap(own, others)) if is_ordered else []
    has_gaps = own.hasnans or others.hasnans
    if has_gaps:
        markers += [Marker(relation, []).counted(own, others) for relation in (Relation.MISSING, Relation.KNOWN)]
    if not is_ordered or own.nunique() == 1:
        markers += _of_categories(own, others, is_ordered)
    markers.sort(key=lambda marker: list(Relation).index(marker.relation))
    best = max(markers, key=lambda marker: marker.shares.gap, default=None)
    return best if best and best.shares.gap > least_gap else None
