"""The labels of a multi-label model's examples, each of which may have any number of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.data.sources.streams import collect
from icswidget.data.tables.matching import match_by_name, require_same_order
from icswidget.data.tables.spreadsheets import as_pandas
from icswidget.models.classes import class_at
from icswidget.models.labels import read_labels
from icswidget.models.labels.values import NO_LABEL, column_classes, plain_value
from icswidget.support.checks import nearest
from icswidget.support.progress import warn
from icswidget.support.statistics import Array


def read_label_matrix(labels: Any, dataset: Dataset, names: Sequence[str]) -> Array:
    """Give (examples, labels) of 1 and 0, with `NO_LABEL` where that is not known."""
    labels = as_pandas(labels.toarray() if hasattr(labels, "toarray") else labels)
    if isinstance(labels, pd.DataFrame) and labels.shape[1] > 1:
        return _from_table(labels, dataset, names)
    if labels is None and dataset.labels:
        rows = dataset.read_labels()
    elif isinstance(labels, list | tuple | pd.Series) or getattr(labels, "ndim", 0) > 0:
        rows = collect(labels, "labels")
    else:
        rows = []
    if not any(isinstance(row, list | tuple | set | frozenset) or getattr(row, "ndim", 0) for row in rows):
        classes = read_labels(labels, dataset, names, needed=True)
        assert classes is not None
        return np.where(classes.array[:, None] < 0, NO_LABEL, classes.array[:, None] == np.arange(len(names)))
    if labels is not None:
        _require_one_each(labels, len(rows), dataset)
    return _from_rows([row.tolist() if hasattr(row, "tolist") else row for row in rows], names)


def _require_one_each(labels: Any, count: int, dataset: Dataset) -> None:
    require_same_order(dataset, labels, "labels")
    dataset.require_order("the labels")
    if count != len(dataset):
        raise ValueError(f"There are {count} rows of labels for {len(dataset)} examples. Give one for each.")


def _from_rows(rows: Sequence[Any], names: Sequence[str]) -> Array:
    """A row has a 0 or a 1 for every label, or names those that the example has."""
    matrix = np.zeros((len(rows), len(names)), int)
    for place, row in enumerate(rows):
        values = [plain_value(value) for value in row] if isinstance(row, list | tuple | set | frozenset) else None
        if values is None and plain_value(row) is None:
            matrix[place] = NO_LABEL
        elif values is not None and all(isinstance(value, str) for value in values):
            matrix[place, [class_at(value, names, f"Label {place}") for value in values]] = 1
        elif values is not None and len(values) == len(names) and all(x in (0, 1, NO_LABEL, None) for x in values):
            matrix[place] = [NO_LABEL if value is None else value for value in values]
        else:
            raise ValueError(
                f"Label {place} is {row!r}. For a multi-label model, give each example a 0 or a 1 for each of the "
                f"{len(names)} labels, or a list of the names of those that it has."
            )
    return matrix


def _from_table(table: pd.DataFrame, dataset: Dataset, names: Sequence[str]) -> Array:
    if match := match_by_name(dataset, table, "row {}".format, "labels"):
        table = table.iloc[match.rows, [place for place in range(table.shape[1]) if place != match.key]]
        for note in match.notes:
            warn(note)
    else:
        _require_one_each(table, len(table), dataset)
    columns = [str(column) for column in table.columns]
    classes = column_classes(columns, names)
    if None in classes:
        misplaced = any(index not in (None, place) for place, index in enumerate(classes))
        if misplaced or len(columns) != len(names):
            odd = columns[classes.index(None)]
            raise ValueError(f"The labels' column {odd!r} is no label of the model. {nearest(odd, names)} Rename it.")
        warn("The labels' columns were matched to the model's outputs in order. Pass class_names= to name those.")
        classes = list(range(len(names)))
    matrix = np.full((len(table), len(names)), NO_LABEL)
    matrix[:, np.array(classes)] = _from_rows(table.to_numpy(object).tolist(), columns)
    return matrix
