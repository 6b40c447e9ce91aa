"""The columns of a table that never reach the model, such as names and the true label. No page or file shows them."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from icswidget.data.identity import digest
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators

_ROWS, _VALUES = 4, 8  # that are tried
_FAR = 1e9


class _Unreadable:
    """It can be passed along or dropped, and nothing else."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("This cell was read.")

    __eq__ = __hash__ = __bool__ = __str__ = __repr__ = _refuse


def unread_columns(table: pd.DataFrame, read: Callable[[pd.DataFrame], Any]) -> frozenset[Any]:
    """`read` turns rows into a tensor, or a dict of them. A column is unread if nothing in it changes that."""
    rows = table.iloc[:: max(1, len(table) // _ROWS)].iloc[:_ROWS]

    def outcome(changed: pd.DataFrame) -> bytes | None:
        try:
            return digest(read(changed))
        except Exception:  # what fails on a value has read it
            return None

    def with_value(name: Any, value: Any) -> pd.DataFrame:
        changed = rows.copy()
        changed[name] = pd.Series([value] * len(rows), rows.index, object if isinstance(value, _Unreadable) else None)
        return changed

    with muted(), borrowed_generators(0), np.errstate(all="ignore"):
        if (usual := outcome(rows.copy())) is None:
            return frozenset()
        return frozenset(
            name
            for name, column in table.items()
            if all(outcome(with_value(name, value)) == usual for value in _stand_ins(column))
        )


def _stand_ins(column: pd.Series) -> Iterator[Any]:
    """A column of numbers keeps its kind, or a row of numbers would turn into one of objects."""
    if column.dtype.kind == "b":
        yield from (False, True)
    elif column.dtype.kind in "iuf":
        yield from (_FAR, -_FAR, np.nan, 0, 1)
        yield from column.iloc[:1000].dropna().unique()[:_VALUES]
    else:
        yield from (_Unreadable(), None)
