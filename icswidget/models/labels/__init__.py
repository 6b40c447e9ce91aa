"""The examples' true classes, however the user holds them. Every entry point reads its labels here."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.sources.streams import collect
from icswidget.data.tables.matching import match_by_name, require_same_order
from icswidget.data.tables.spreadsheets import as_pandas
from icswidget.models.labels.datasets import UnmatchedError, from_dataset, from_folders
from icswidget.models.labels.values import Labels, from_table, from_values, has_several, is_hot, plain_value
from icswidget.support.progress import warn

__all__ = ["UNLABELLED", "Labels", "are_multi_hot", "read_labels"]

_LOOKED_AT = 256  # of a dataset's items, each of which must be read to see its label
UNLABELLED = Labels(())  # as `labels`, for the rest of the package: the examples' own are not wanted


def read_labels(labels: Any, dataset: Dataset, names: Sequence[str], needed: bool = False) -> Labels | None:
    """Read the user's argument, or else the examples' own labels, which must fit the classes only if `needed`."""
    if isinstance(labels, Labels):
        return labels if labels.classes else None
    labels = as_pandas(labels)
    if labels is not None and not isinstance(labels, Mapping):
        return _from_argument(labels, dataset, names)
    if labels and set(map(str, labels)).isdisjoint(dataset.folders or ()):
        by_file = _from_files(pd.Series(labels, dtype=object), dataset, names)
        if by_file:
            return by_file
    if dataset.labels:
        try:
            return from_dataset(labels or {}, dataset, names)
        except UnmatchedError as error:
            if needed:
                raise
            warn(
                f"What stands beside the inputs in {dataset.title} is not used, as it is no class of the model. {error}"
            )
            return None
    if dataset.folders:
        return from_folders(labels or {}, dataset.folders, names, needed)
    if labels is not None:
        raise TypeError("labels is a dict, which is for subfolders or file names. Give a list with a label for each.")
    return None


def are_multi_hot(labels: Any, dataset: Dataset) -> bool:
    """Tell whether some example has several labels at once, which shows a multi-label model."""
    labels = as_pandas(labels)
    if labels is None and dataset.labels and is_hot(plain_value(dataset.labels[0])):
        rows = [dataset.labels[index] for index in range(0, len(dataset), 1 + len(dataset) // _LOOKED_AT)]
    elif isinstance(labels, pd.DataFrame):
        rows = labels.select_dtypes(["number", "bool"]).to_numpy().tolist()
    elif isinstance(labels, list | tuple) or getattr(labels, "ndim", 0) > 0:
        rows = list(labels)
    else:
        return False
    return has_several([plain_value(row) for row in rows])


def _from_argument(labels: Any, dataset: Dataset, names: Sequence[str]) -> Labels | None:
    if isinstance(labels, str) and dataset.table is not None and labels in dataset.table and labels not in names:
        raise ValueError(f"labels names a column. Pass labels=table[{labels!r}], and the table without that column.")
    if isinstance(labels, str | numbers.Real) or getattr(labels, "ndim", 1) == 0:
        return from_values([labels] * len(dataset), names)
    if isinstance(labels, pd.Series | pd.DataFrame):
        by_file = _from_files(labels, dataset, names)
        if by_file:
            return by_file
    require_same_order(dataset, labels, "labels")
    dataset.require_order("the labels")
    if not isinstance(labels, pd.DataFrame):
        labels = collect(labels, "labels")
    if len(labels) != len(dataset):
        raise ValueError(f"There are {len(labels)} labels for {len(dataset)} examples. Give one for each.")
    return from_table(labels, names) if isinstance(labels, pd.DataFrame) else from_values(labels, names)


def _from_files(labels: pd.Series | pd.DataFrame, dataset: Dataset, names: Sequence[str]) -> Labels | None:
    """Read labels that stand beside the names of the examples' files."""
    # The values of a Series are labels, even if they happen to be the files' names.
    table = labels.to_frame()[[]] if isinstance(labels, pd.Series) else labels
    match = match_by_name(dataset, table, "row {}".format, "labels")
    if match is None:
        return None
    if isinstance(labels, pd.Series):
        matched = from_values(labels.iloc[match.rows].tolist(), names)
    else:
        rest = [position for position in range(labels.shape[1]) if position != match.key]
        matched = from_table(labels.iloc[match.rows, rest], names)
    if matched is None:
        return None
    for note in match.notes:
        warn(note)
    return replace(matched, notes=(*matched.notes, *match.notes))
