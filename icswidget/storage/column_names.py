"""A table's column names as plain data. pandas allows many types of name, and columns are matched by name."""

import datetime
from typing import Any

import numpy as np
import pandas as pd


def dump_label(label: Any) -> Any:
    """Text and numbers stand as they are. Any other name is a list that starts with its type."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    match label:
        case None | str() | int() | float():
            return label
        case tuple():
            return ["tuple", *map(dump_label, label)]
        case datetime.datetime():
            return ["timestamp", label.isoformat()]
        case datetime.date():
            return ["date", label.isoformat()]
        case datetime.time():
            return ["time", label.isoformat()]
        case datetime.timedelta():
            return ["timedelta", str(pd.Timedelta(label))]
        case pd.Period():
            return ["period", label.ordinal, label.freqstr]
        case pd.Interval():
            return ["interval", dump_label(label.left), dump_label(label.right), label.closed]
    raise ValueError(
        f"The column name {label!r} is a {type(label).__name__}, which a file cannot hold. "
        "Turn the names into text, as in table.rename(columns=str), and make the explainer again."
    )


def restore_label(saved: Any) -> Any:
    match saved:
        case None | str() | int() | float():
            return saved
        case ["tuple", *parts]:
            return tuple(map(restore_label, parts))
        case ["timestamp", str(text)]:
            return pd.Timestamp(text)
        case ["date", str(text)]:
            return datetime.date.fromisoformat(text)
        case ["time", str(text)]:
            return datetime.time.fromisoformat(text)
        case ["timedelta", str(text)]:
            return pd.Timedelta(text)
        case ["period", int(ordinal), str(frequency)]:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case ["interval", left, right, str(closed)]:
            return pd.Interval(restore_label(left), restore_label(right), closed)
    raise ValueError("a column's name is of no known type")
