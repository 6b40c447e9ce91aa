"""The rows of a DataFrame."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd
from torch import nn

from icswidget.data.dataset import Dataset, Store
from icswidget.data.display import CELLS, Preview, cell, is_whole_path
from icswidget.data.identity import digest
from icswidget.data.modality import Modality
from icswidget.data.preprocessor import Preprocessor, Readable, blaming_preprocess
from icswidget.data.samples import Sample, main_input


class Tables(Modality):
    """A loaded item is a DataFrame of one row."""

    name = "table"
    functions_take_raw = True

    def __reduce__(self) -> str:
        """Reach a worker as its own `TABLES`, which is told by identity."""
        return "TABLES"

    def holds(self, item: Any, as_text: bool) -> bool:
        return isinstance(item, pd.DataFrame) and len(item) == 1

    def ways_to_feed(
        self, dataset: Readable, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        return [(False, "pillow"), (False, "codes")]

    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        row = preprocessor.align(item, name)
        if preprocessor.preprocess is None:
            return {"": preprocessor.numbers(row, name)[0]}
        with blaming_preprocess(name, row):
            if not callable(preprocessor.preprocess):
                return {"": preprocessor.transformed(row)[0].double()}
            return preprocessor.call_on_row(row)

    def another(self, sample: Sample) -> Sample:
        return super().another(sample) if main_input(sample).ndim > 1 else sample  # columns cannot be swapped

    def to_witness(self, item: Any, preprocessor: Preprocessor) -> Any:
        row = preprocessor.align(item, "the first item").copy()
        for name in preprocessor.unread_in(Dataset.of("the first item", self, Store([row], private=True), ["0"])):
            row[name] = 0 if row[name].dtype.kind in "biuf" else ""
        if any(map(is_whole_path, row.iloc[0])):
            raise ValueError("A row that names a file of the user's is not saved.")
        return json.loads(row.set_axis(range(item.shape[1]), axis=1).to_json(orient="values", date_format="iso"))

    def from_witness(self, saved: Any, preprocessor: Preprocessor) -> Any:
        return pd.DataFrame(saved, columns=pd.Index(preprocessor.columns))

    def preview(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> Preview:
        row = dataset.load(index)
        unread = preprocessor.unread_in(dataset)
        shown = (name for name in row.columns if name not in unread)
        return {"row": [(str(name), cell(row[name].iat[0])) for name in islice(shown, CELLS)]}


def as_table(dataset: Dataset) -> pd.DataFrame:
    """All the rows of a dataset of rows."""
    return pd.concat([dataset.load(index) for index in range(len(dataset))]) if dataset.table is None else dataset.table


def column_like(values: list[Any], like: pd.Series) -> pd.Series:
    """A column of these values, in the type of `like` where that holds them exactly."""
    column = pd.Series(values, index=like.index, dtype=object)
    if isinstance(like.dtype, pd.CategoricalDtype):  # boosted trees need it to stay so, with its codes as they were
        like = like.cat.add_categories(
            [value for value in column.dropna().unique() if value not in like.cat.categories]
        )
    with suppress(TypeError, ValueError, OverflowError):
        typed = column.astype(like.dtype)
        if like.dtype.kind not in "biu" or typed.tolist() == values:
            return typed
    return column.infer_objects()


def row_like(values: pd.Series | Mapping[Any, Any], like: pd.DataFrame) -> pd.DataFrame:
    """A table of one row, with the index of the row `like`, and with its types where they hold the values."""
    old = dict(zip(like.columns, like.to_numpy(object)[0], strict=True))
    row = like.drop(columns=[name for name in old if name not in values])
    for name, value in values.items():
        if name not in old or digest(value) != digest(old[name]):
            row[name] = column_like([value], like[name]) if name in old else [value]
    return row


TABLES = Tables()
