"""The examples' true classes, however the user holds them. Every entry point reads its labels here."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from icswidget.inputs.frames import as_pandas
from icswidget.inputs.matching import INDEX, match_by_name, require_same_order
from icswidget.inputs.sources import Source
from icswidget.inputs.streams import collect
from icswidget.models.labels.datasets import UnmatchedError, from_dataset
from icswidget.models.labels.folders import from_folders
from icswidget.models.labels.values import Labels, from_table, from_values, has_several, is_hot, plain_value
from icswidget.support.progress import warn

__all__ = ["UNLABELLED", "Labels", "are_multi_hot", "read_labels"]

_LOOKED_AT = 256  # of a dataset's items, each of which must be read to see its label
UNLABELLED = Labels(())  # as `labels`, for the rest of the package: the examples' own are not wanted


def read_labels(labels: Any, source: Source, names: Sequence[str], needed: bool = False) -> Labels | None:
    """`labels` is the user's argument. If they are not `needed`, a dataset's own that fit no class are left out."""
    if isinstance(labels, Labels):
        return labels if labels.classes else None
    labels = as_pandas(labels)
    if labels is not None and not isinstance(labels, Mapping):
        return _from_argument(labels, source, names)
    if labels and (by_file := _from_files(pd.Series(labels, dtype=object), source, names, folders_first=True)):
        return by_file
    try:
        if source.labels:
            return from_dataset(labels or {}, source, names)
    except UnmatchedError as error:
        if needed:
            raise
        warn(f"What stands beside the inputs in {source.title} is not used, as it is no class of the model. {error}")
        return None
    if source.folders:
        return from_folders(labels or {}, source.folders, names, needed)
    if labels is not None:
        raise TypeError("labels is a dict, which is for subfolders or file names. Give a list with a label for each.")
    return None


def are_multi_hot(labels: Any, source: Source) -> bool:
    """Whether some example has several labels at once, which shows a multi-label model."""
    labels = as_pandas(labels)
    if labels is None and source.labels and is_hot(plain_value(source.labels[0])):
        rows = [source.labels[index] for index in range(0, len(source), 1 + len(source) // _LOOKED_AT)]
    elif isinstance(labels, pd.DataFrame):
        rows = labels.select_dtypes(["number", "bool"]).to_numpy().tolist()
    else:
        rows = list(labels) if isinstance(labels, list | tuple) or getattr(labels, "ndim", 0) > 0 else []
    return has_several([plain_value(row) for row in rows])


def _from_argument(labels: Any, source: Source, names: Sequence[str]) -> Labels | None:
    if isinstance(labels, str) and source.table is not None and labels in source.table and labels not in names:
        raise ValueError(f"labels names a column. Pass labels=table[{labels!r}], and the table without that column.")
    if isinstance(labels, str | numbers.Real) or getattr(labels, "ndim", 1) == 0:
        return from_values([labels] * len(source), names)
    if isinstance(labels, pd.Series | pd.DataFrame) and (by_file := _from_files(labels, source, names)):
        return by_file
    require_same_order(source, labels, "labels")
    source.require_order("the labels")
    given = labels if isinstance(labels, pd.DataFrame) else collect(labels, "labels")
    if len(given) != len(source):
        raise ValueError(f"There are {len(given)} labels for {len(source)} examples. Give one for each.")
    return from_table(given, names) if isinstance(given, pd.DataFrame) else from_values(given, names)


def _from_files(
    labels: pd.Series | pd.DataFrame, source: Source, names: Sequence[str], folders_first: bool = False
) -> Labels | None:
    """For labels that stand beside the names of the examples' files."""
    if folders_first and set(map(str, labels.index)) & set(source.folders or ()):
        return None
    # The values of a Series are labels, even if they happen to be the files' names.
    table = labels.to_frame()[[]] if isinstance(labels, pd.Series) else labels
    match = match_by_name(source, table, lambda position: f"row {position}", "labels")
    if match is None:
        return None
    if isinstance(labels, pd.Series):
        found = from_values(labels.iloc[match.rows].tolist(), names)
    else:
        rest = [position for position in range(labels.shape[1]) if match.key == INDEX or position != match.key]
        found = from_table(labels.iloc[match.rows, rest], names)
    return found and replace(found, notes=(*found.notes, *map(warn, match.notes)))
