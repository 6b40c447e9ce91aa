"""The argument `groups`: which group each example is in, by each of the user's columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.tables.matching import match_by_name, require_same_order
from icswidget.data.tables.spreadsheets import as_pandas
from icswidget.support.checks import nearest
from icswidget.support.progress import warn
from icswidget.support.statistics import Array

GroupValue = str | bool | int | float
MISSING = "(missing)"

_MOST_GROUPS = 1000
_MOST_NUMBERS = 100  # different ones; more are a measurement, and no categories
_FEWEST_EACH = 2  # examples in a group, on average
_FEW_GROUPS = 20


class Grouping(NamedTuple):
    column: str
    values: list[GroupValue]
    codes: Array  # each example's place among the values


def read_groups(groups: Any, examples: Dataset) -> list[Grouping]:
    if groups is None:
        return []
    table = _as_table(as_pandas(groups), examples)
    if match := match_by_name(examples, table, "row {}".format, "groups"):
        table = table.iloc[match.rows, [place for place in range(table.shape[1]) if place != match.key]]
        for note in match.notes:
            warn(note)
    elif len(table) != len(examples):
        raise ValueError(f"groups has {len(table):,} rows for {len(examples):,} examples. Give one for each.")
    else:
        require_same_order(examples, groups, "groups")
        examples.require_order("the groups")
    names = [str(column) for column in table.columns]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"groups has the columns {names}. Give one or more, each with a name of its own.")
    return [_grouping(name, table.iloc[:, place]) for place, name in enumerate(names)]


def _as_table(groups: Any, examples: Dataset) -> pd.DataFrame:
    names = [groups] if isinstance(groups, str) else groups
    if isinstance(names, list) and len(names) != len(examples) and examples.table is not None:
        for name in names:
            if name not in examples.table:
                raise ValueError(
                    f"groups has {name!r}, which is no column of the examples. "
                    f"{nearest(str(name), map(str, examples.table))} Or pass a table with a row for each example."
                )
        return examples.table[names]
    if isinstance(groups, pd.DataFrame | Mapping):
        return pd.DataFrame(groups)
    if isinstance(groups, pd.Series):
        return groups.to_frame("group" if groups.name is None else groups.name)
    if isinstance(groups, list | tuple | pd.Categorical | pd.Index) or getattr(groups, "ndim", 0) == 1:
        return pd.DataFrame({"group": groups.tolist() if hasattr(groups, "numpy") else groups})
    raise TypeError(f"groups is a {type(groups).__name__}. Pass a DataFrame or a Series with a row for each example.")


def _grouping(name: str, column: pd.Series) -> Grouping:
    """Examples with no value are a group of their own."""
    if not all(map(pd.api.types.is_hashable, column if column.dtype == object else ())):
        raise TypeError(f"The groups' column {name!r} holds lists or arrays. Give each example one value in it.")
    codes, values = pd.factorize(column, sort=True)
    most = _MOST_NUMBERS if column.dtype.kind in "fM" else _MOST_GROUPS
    if len(values) > min(most, max(_FEW_GROUPS, len(column) // _FEWEST_EACH)):
        raise ValueError(
            f"The groups' column {name!r} has {len(values):,} different values in {len(column):,} rows, which is too "
            "many to compare. Put them into bands, as with pd.cut or pd.qcut, or leave the column out."
        )
    plain = [value if isinstance(value, GroupValue) else str(value) for value in values.tolist()]
    if (codes < 0).any():
        return Grouping(name, [*plain, MISSING], np.where(codes < 0, len(plain), codes))
    return Grouping(name, plain, codes)
