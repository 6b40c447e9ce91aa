"""The rule on one column that best tells a group of rows from the others, such as "is over 40"."""

from typing import NamedTuple

import pandas as pd

from icswidget.data.previews import cell
from icswidget.support.statistics import Array


class Rule(NamedTuple):
    strength: float  # from 0 to 1: how well the column sets the group apart
    relation: str
    value: str = ""
    holds: Array | None = None  # for each row

    @property
    def words(self) -> str:
        return f"{self.relation} {self.value}".strip()


def best_rule(column: pd.Series, inside: Array) -> Rule:
    return max(_on_values(column, inside), _on_missing(column, inside), key=lambda rule: rule.strength)


def _on_missing(column: pd.Series, inside: Array) -> Rule:
    missing = column.isna().to_numpy()
    gap = float(missing[inside].mean() - missing[~inside].mean())
    return Rule(gap, "is missing", "", missing) if gap > 0 else Rule(-gap, "is filled in", "", ~missing)


def _on_values(column: pd.Series, inside: Array) -> Rule:
    """Its strength is the largest gap between the shares of the two sides that any rule on the values picks out."""
    ordered = column.dtype.kind in "iuf" and column.nunique() > 2
    values = column.dropna() if ordered else column.map(cell).astype(str)
    own = inside[column.notna().to_numpy()] if ordered else inside
    if own.all() or not own.any():
        return Rule(0.0, "")
    ours, theirs = (values[side].value_counts(normalize=True) for side in (own, ~own))
    gaps = ours.sub(theirs, fill_value=0).sort_index().astype(float)
    if not ordered:
        return Rule(float(gaps.clip(lower=0).sum()), "is", gaps.idxmax(), (values == gaps.idxmax()).to_numpy())
    below = gaps.cumsum()
    limit = below.abs().idxmax()
    relation, holds = ("is at most", column <= limit) if below[limit] > 0 else ("is over", column > limit)
    strength = float(abs(below[limit]) * own.sum() / inside.sum())
    return Rule(strength, relation, cell(limit), holds.fillna(False).to_numpy(bool))
