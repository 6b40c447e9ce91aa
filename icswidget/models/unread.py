"""The columns of a table that never reach the model, and that no page or file may therefore show."""

from collections.abc import Callable, Collection
from typing import Any

import pandas as pd

from icswidget.data.cells import unread_columns
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.models.function_model import FunctionModel
from icswidget.models.model import Model

_MOST_NUMBERS = 200  # columns of numbers that are tried, from the left. A preview has far fewer


def _reader(model: FunctionModel, title: str) -> Callable[[pd.DataFrame], Any] | None:
    """Give what turns rows into something that changes with every column that is read. A lone estimator reads all."""
    estimator = model.model
    pipeline = getattr(estimator, "best_estimator_", estimator)
    if len(getattr(pipeline, "steps", ())) > 1:
        return Preprocessor(pipeline[:-1]).transformed
    if not hasattr(estimator, "fit") or hasattr(estimator, "estimator") or hasattr(estimator, "estimators"):
        return lambda rows: model.logits(rows, title)
    return None


def find_unread_columns(model: Model, dataset: Dataset, among: Collection[Any] | None = None) -> frozenset[Any]:
    """Note in the model's preprocessor which columns it drops, of all or of those `among` them.

    A function or a pipeline that is given a table may drop columns itself, as `preprocess` does for a module.
    """
    preprocessor = model.preprocessor
    if dataset.table is None or preprocessor.preprocess is not None or not isinstance(model, FunctionModel):
        return preprocessor.unread_in(dataset)
    table = preprocessor.align(dataset.table, dataset.title)
    key = tuple(table.columns)
    read = _reader(model, dataset.title)
    tried = model.cache.get_or_make(find_unread_columns, set)
    untried = [name for name in (table.columns if among is None else among) if name not in tried]
    if read and untried:
        preprocessor.unread[key] = preprocessor.unread.get(key, frozenset()) | unread_columns(table, read, untried)
        tried.update(untried)
    return preprocessor.unread.get(key, frozenset())


def showable_columns(dataset: Dataset, with_numbers: bool = True) -> list[Any]:
    """List the columns of which a preview or a phrase can come to show values."""
    if dataset.table is None:
        return []
    numbers = dataset.table.select_dtypes(["number", "bool"]).columns
    return [*dataset.table.columns.drop(numbers), *numbers[: _MOST_NUMBERS * with_numbers]]
