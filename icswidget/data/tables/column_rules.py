"""The rule on one column that best tells a group of rows from the others, such as "is over 40"."""

from typing import NamedTuple

import pandas as pd

from icswidget.data.display import cell
from icswidget.support.statistics import Array


class Rule(NamedTuple):
    strength: float  # from 0 to 1: how well the column sets the group apart
    relation: str
    value: str = ""
    holds: Array | None = None  # for each row

    @property
    def words(self) -> str:
        return f"{self.relation} {self.value}".strip()


_NO_RULE = Rule(0.0, "")


def best_rule(column: pd.Series, inside: Array) -> Rule:
    """Find the rule with the largest gap between the shares of the group and of the others that it picks out."""
    is_ordered = column.dtype.kind in "iuf" and column.nunique() > 2
    on_values = _on_threshold(column, inside) if is_ordered else _on_category(column, inside)
    return max(on_values, _on_missing(column, inside), key=lambda rule: rule.strength)


def _on_missing(column: pd.Series, inside: Array) -> Rule:
    missing = column.isna().to_numpy()
    gap = float(missing[inside].mean() - missing[~inside].mean())
    return Rule(gap, "is missing", "", missing) if gap > 0 else Rule(-gap, "is filled in", "", ~missing)


def _on_category(column: pd.Series, inside: Array) -> Rule:
    values = column.map(cell).astype(str)
    gaps = _gaps(values, inside)
    if gaps is None:
        return _NO_RULE
    typical = gaps.idxmax()
    return Rule(float(gaps.clip(lower=0).sum()), "is", typical, (values == typical).to_numpy())


def _on_threshold(column: pd.Series, inside: Array) -> Rule:
    filled_inside = inside[column.notna().to_numpy()]
    gaps = _gaps(column.dropna(), filled_inside)
    if gaps is None:
        return _NO_RULE
    below = gaps.cumsum()
    limit = below.abs().idxmax()
    strength = float(abs(below[limit]) * filled_inside.sum() / inside.sum())
    if below[limit] > 0:
        return Rule(strength, "is at most", cell(limit), (column <= limit).fillna(False).to_numpy(bool))
    return Rule(strength, "is over", cell(limit), (column > limit).fillna(False).to_numpy(bool))


def _gaps(values: pd.Series, inside: Array) -> pd.Series | None:
    """Give each value's share of the group less its share of the others, or None if one side is empty."""
    if inside.all() or not inside.any():
        return None
    in_group = values[inside].value_counts(normalize=True)
    in_others = values[~inside].value_counts(normalize=True)
    return in_group.sub(in_others, fill_value=0).sort_index().astype(float)
