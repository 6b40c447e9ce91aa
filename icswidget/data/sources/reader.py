"""Recognising what the user hands over, such as a folder, a table or a loader, and making a dataset of it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data import Dataset as TorchDataset

from icswidget.data.dataset import Dataset, Lazy, Origin, Store
from icswidget.data.modalities.raw_arrays import SCANS
from icswidget.data.modalities.tables import TABLES
from icswidget.data.modalities.text import is_pair
from icswidget.data.packing import LABEL_KEYS, by_name
from icswidget.data.picture_checks import check_pictures
from icswidget.data.pictures import list_pictures
from icswidget.data.preprocessor import Preprocessor, is_tokenizer, transformer_of
from icswidget.data.sources.items import are_sentences, modality_of, printable, require_items, unpack
from icswidget.data.sources.readiness import require_unscaled
from icswidget.data.sources.streams import Repeatable, collates_itself, collect, common_length, drain, shuffles
from icswidget.data.sources.unpacking import Unpacker
from icswidget.data.tables.matching import require_same_order
from icswidget.data.tables.spreadsheets import as_pandas
from icswidget.data.wrappers import borne_out, entries_of, has_own_transform
from icswidget.support.progress import muted
from icswidget.support.wording import first_few

_MOST_COLUMNS = 12  # a longer tuple or list holds items, and not a batch of each input
_NARROWEST_GREY = 5  # pixels; an array with a shorter last axis has its channels there
_LABEL_COLUMNS = (*LABEL_KEYS, "class", "category")


class Texts(tuple[str, ...]):
    """Marks strings as text, where they would otherwise be taken for paths. Pass it wherever examples or items go.

    A plain list of strings is enough when `preprocess` is a tokenizer.

    Args:
        texts: The strings, or one string. Each may also be a pair of sentences.

    Example:
        >>> reviews = ics.Texts(["A warm, funny film.", "A cold, dull film."])
        >>> ics.revel.evaluate(text_model, reviews).attributions("SHAP")
    """

    def __new__(cls, texts: Iterable[str]) -> "Texts":
        items = [texts] if isinstance(texts, str) else collect(texts, "the texts")
        for position, text in enumerate(items):
            if not isinstance(text, str) and not is_pair(text):
                raise TypeError(f"Text {position} is {text!r}, not a string. Remove it or convert it.")
        return super().__new__(cls, items)


@dataclass(frozen=True)
class SourceReader:
    """Reads a source when no model is known. A subclass settles what only a model can show."""

    unpacker: ClassVar[type[Unpacker]] = Unpacker

    title: str  # names the source in messages
    preprocessor: Preprocessor

    @property
    def _tokenizes(self) -> bool:
        return is_tokenizer(self.preprocessor.preprocess)

    def read(self, source: Any) -> Dataset:
        if what := getattr(type(source), "_no_items", None):  # a concept that only the concept engine can read
            raise TypeError(f"{self.title} is {what}.")
        source = as_pandas(by_name(source, self.preprocessor.arguments))
        if isinstance(source, tuple | list) and len(source) <= _MOST_COLUMNS:
            dataset = self._from_columns(source)
            if dataset is not None:
                return dataset
        return self._from_batch(self._as_batch(source))

    def _as_batch(self, source: Any) -> Any:
        """Turn the other ways to write a table, or one picture, into the usual one."""
        if isinstance(source, pd.Series) and not self._tokenizes:
            # A row's index names its columns. A column's has numbers, and its gaps are then items to be refused.
            values = source.dropna() if source.index.dtype.kind in "iu" and source.notna().any() else source
            holds_items = all(isinstance(value, str | os.PathLike | Image.Image | np.ndarray) for value in values)
            return source if holds_items else source.to_frame().T.infer_objects()
        transformer = transformer_of(self.preprocessor.preprocess)
        if isinstance(source, np.ndarray) and source.ndim == 2 and transformer:
            # Arrays are otherwise model-ready, but they are just what such a transformer is for.
            require_unscaled(source, self.title, self.preprocessor)
            return pd.DataFrame(source, columns=getattr(transformer, "feature_names_in_", None))
        if isinstance(source, torch.Tensor | np.ndarray) and source.ndim == 3 and str(source.dtype).endswith("uint8"):
            if source.shape[2] in (3, 4) and source.shape[1] >= _NARROWEST_GREY:
                return source[None]
            if len(source) == 3 and self.preprocessor.arguments.channels != 1 and self.unpacker.knows_model:
                raise ValueError(
                    f"{self.title} has shape {tuple(source.shape)}, which could be one colour picture or 3 grey "
                    "pictures. Pass x[None] for the former, and list(x) for the latter."
                )
        return source

    def _from_batch(self, source: Any) -> Dataset:
        if isinstance(source, DataLoader | IterableDataset):
            return self._from_stream(source)
        if isinstance(source, str | os.PathLike):
            return self._from_path(source)
        if isinstance(source, pd.DataFrame):
            return self._from_frame(source)
        if isinstance(source, Texts):
            texts = [{"text": text[0], "text_pair": text[1]} if is_pair(text) else text for text in source]
            return self._from_items(texts, as_text=True)
        if isinstance(source, torch.Tensor) or (isinstance(source, np.ndarray) and source.dtype.kind in "biuf"):
            if source.ndim == 0 or (source.ndim == 1 and len(source)):
                raise ValueError(
                    f"{self.title} has shape {tuple(source.shape)}. Put the batch first: x[None] for one item."
                )
            return self._from_items(source)
        if isinstance(source, Mapping) and source:
            return self._from_items(_rows(source, self.title))
        if isinstance(source, Image.Image):
            return self._from_items([source])
        if isinstance(source, TorchDataset) or (hasattr(source, "__len__") and not isinstance(source, Iterable)):
            return self._from_torch_dataset(source)
        if isinstance(source, list):
            return self._from_list(source)
        if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
            return self._from_iterable(source)
        raise TypeError(
            f"{self.title} is a {type(source).__name__}. Pass a folder, a file, a list of paths, pictures or texts, "
            "an array or tensor with the batch first, a dict of such inputs, a Dataset, a DataLoader or a DataFrame."
        )

    def _from_items(self, items: Any, as_text: bool = False) -> Dataset:
        require_items(items, self.title)
        as_text = as_text or self._tokenizes or are_sentences(items)
        packing = self.unpacker(items, self.title, as_text, self.preprocessor).packing()
        origin = Origin(lambda: False, lambda: self._from_items(items, as_text))
        return replace(unpack(items, packing, self.title, as_text, self.preprocessor), origin=origin)

    def _from_list(self, source: list[Any]) -> Dataset:
        items = list(source)
        origin = Origin(lambda: list(map(id, source)) != list(map(id, items)), lambda: self._from_list(source))
        return replace(self._from_items(items), origin=origin)

    # A batch of each input.

    def _from_columns(self, columns: Sequence[Any]) -> Dataset | None:
        """Read a tuple or a list that holds a batch of each input, or of the labels, as a loader's batch does."""
        is_labelled = [getattr(column, "ndim", 0) > 1 for column in columns] == [True, False]
        are_arrays = all(isinstance(column, torch.Tensor | np.ndarray) and column.ndim for column in columns)
        if len(columns) > 1 and are_arrays:
            dataset = self._from_arrays(columns, is_labelled)
            if dataset is not None:
                return dataset
        if is_labelled and isinstance(columns, tuple):
            return self._with_labels(columns[0], columns[1])
        return None

    def _from_arrays(self, arrays: Sequence[Any], is_labelled: bool) -> Dataset | None:
        """Give None if the arrays are items after all, or are items and their labels."""
        arguments = self.preprocessor.arguments
        is_tuple = isinstance(arrays, tuple)
        takes_several = len(arguments.required) > 1
        might_take_several = not self.unpacker.knows_model and len({array.shape for array in arrays}) > 1
        differ_in_kind = len({(array.ndim, "float" in str(array.dtype)) for array in arrays}) > 1
        must_be_columns = differ_in_kind or (is_tuple and (takes_several or might_take_several))
        may_be_columns = bool(arguments.spare) and is_tuple and arrays[0].ndim > 1
        if len({len(array) for array in arrays}) > 1:
            if must_be_columns and takes_several and not is_labelled:
                common_length({f"part {number}": array for number, array in enumerate(arrays, 1)}, self.title)
            return None
        if not must_be_columns and not may_be_columns:
            return None
        dataset = self._from_items(Lazy(len(arrays[0]), lambda index: tuple(array[index] for array in arrays)))
        if len(dataset.packing.inputs) > 1 or (must_be_columns and not (is_labelled and is_tuple)):
            return dataset
        return None

    def _with_labels(self, source: Any, labels: Any) -> Dataset:
        dataset = self.read(source)
        shape = tuple(getattr(labels, "shape", None) or np.shape(labels))
        if shape != (len(dataset),):
            raise ValueError(
                f"{self.title} is read as (items, labels), with {len(dataset)} items and labels of shape {shape}. "
                "Give a label for each item, or the items alone with the batch first."
            )
        require_same_order(dataset, labels, "labels")

        def listed() -> list[Any]:
            return labels.tolist() if hasattr(labels, "tolist") else list(labels)

        def differs() -> bool:
            return repr(listed()) != repr(first_read) or bool(dataset.origin and dataset.origin.differs())

        first_read = listed()
        return replace(dataset, labels=first_read, origin=Origin(differs, lambda: self._with_labels(source, labels)))

    # Files.

    def _from_path(self, name: str | os.PathLike[str]) -> Dataset:
        path = Path(name).expanduser()
        if not os.path.exists(path):
            remedy = "A lone string is a path: put a sentence in a list." if self._tokenizes else "Check the path."
            raise FileNotFoundError(
                f"{self.title}: there is no file or folder {str(name)!r} (looking from {Path.cwd()}). {remedy}"
            )
        if self._tokenizes:
            raise ValueError(
                f"{self.title} is the path {path}, but preprocess is a tokenizer. Pass a list of sentences."
            )
        root = path.absolute()
        files = _files_at(root)
        if not files:
            raise ValueError(
                f"{self.title} is empty: the folder {path} holds no pictures. Add some, or check the path. Sounds, "
                "volumes and videos are not read from files: pass them as arrays, or as a Dataset that loads them."
            )
        folder = root if root.is_dir() else root.parent
        names = [printable(file.relative_to(folder).as_posix()) for file in files]
        subfolders = [name.partition("/")[0] if "/" in name else "" for name in names]
        modality = modality_of(files[0], self.title, False, self.preprocessor)

        def differs() -> bool:
            with muted():
                return _files_at(root) != files

        return replace(
            Dataset.of(self.title, modality, Store(files), names),
            folders=subfolders if any(subfolders) else None,
            origin=Origin(differs, lambda: self._from_path(root)),
            remarks=tuple(check_pictures(files, names, self.title, modality is SCANS)),
        )

    # Tables.

    def _from_frame(self, table: pd.DataFrame) -> Dataset:
        if self._tokenizes:
            return self._from_list(table.to_dict("records"))
        column = self._column_of_files(table)
        return self._from_rows(table) if column is None else self._from_file_table(table, table.columns[column])

    def _column_of_files(self, table: pd.DataFrame) -> int | None:
        """Find the position of the column of pictures that the model is to be given, if it does not take the rows."""
        return None

    def _from_file_table(self, table: pd.DataFrame, files: Any) -> Dataset:
        """Read a table of picture files, with their labels and any further inputs."""
        rest = [name for name in table.columns if name != files]
        inputs = [name for name in rest if name in self.preprocessor.arguments.names and name not in LABEL_KEYS]
        others = [name for name in rest if name not in inputs]
        label = _label_column(others)
        dataset = self._from_items(table[[files, *inputs]].to_dict("records") if inputs else table[files].tolist())
        if unused := [repr(name) for name in others if name != label]:
            remark = f"Of the table of {self.title}, the model is not given the columns {first_few(unused)}."
            dataset = replace(dataset, remarks=(*dataset.remarks, remark))
        return dataset if label is None else replace(dataset, labels=table[label].tolist(), origin=None)

    def _from_rows(self, source: pd.DataFrame, columns: pd.Index | None = None) -> Dataset:
        """Read each row as an item. Columns that the user adds later, such as one of predictions, are no change."""

        def only(kept: pd.Index | None) -> pd.DataFrame:
            return source if kept is None else source.loc[:, source.columns.isin(kept)]

        table = only(columns).copy()
        if table.columns.has_duplicates:
            repeated = table.columns[table.columns.duplicated()][0]
            raise ValueError(f"{self.title} has two columns named {repeated!r}. Rename one.")
        require_items(table, self.title)
        # A copy of a table shares the arrays and lists in its cells, so only a table without any is ours alone.
        private = all(_holds_scalars(table.iloc[:, place]) for place in np.flatnonzero(table.dtypes == "object"))
        rows = Store(Lazy(len(table), lambda index: table.iloc[index : index + 1]), private)
        names = [str(label) for label in table.index]
        origin = Origin(lambda: not table.equals(only(table.columns)), lambda: self._from_rows(source, table.columns))
        return replace(Dataset.of(self.title, TABLES, rows, names), table=table, origin=origin)

    # Datasets, loaders and other iterables.

    def _from_torch_dataset(self, source: Any) -> Dataset:
        items = Repeatable(source)
        origin = Origin(lambda: len(source) != len(items), lambda: self._from_torch_dataset(source))
        dataset = replace(self._from_items(items), origin=origin)
        return self._with_entries(dataset, source, range(len(items)))

    def _from_stream(self, stream: Any) -> Dataset:
        items, positions = drain(stream, self.title)
        dataset = replace(self._from_items(items), shuffled=shuffles(stream))
        source = stream.dataset if isinstance(stream, DataLoader) else stream
        return self._with_entries(dataset, source, positions, guessed=collates_itself(stream))

    def _from_iterable(self, source: Iterable[Any]) -> Dataset:
        dataset = self._from_items(sorted(source) if isinstance(source, set) else collect(source, self.title))
        if hasattr(source, "__dict__") and not isinstance(source, pd.Series | np.ndarray | tuple):
            return self._with_entries(dataset, source, range(len(dataset)))
        return dataset

    def _with_entries(
        self, dataset: Dataset, source: Any, positions: Sequence[int | None], guessed: bool = False
    ) -> Dataset:
        """Add what the source says of its items. If the `positions` are `guessed`, the labels must bear them out."""
        entries = entries_of(source, positions)
        if guessed:
            entries = [entry._replace(guessed=True) for entry in entries]
        if dataset.labels and any(entry.guessed and entry.number is not None for entry in entries):
            entries = borne_out(entries, dataset.read_labels())
        preprocess = self.preprocessor.preprocess
        transformed = preprocess is not None and (guessed or has_own_transform(source, preprocess))
        return replace(dataset, entries=entries, transformed=transformed)


def _rows(columns: Mapping[Any, Any], title: str) -> Sequence[dict[Any, Any]]:
    """Give the items of a mapping that has a column for each input."""

    def entry(column: Any, index: int) -> Any:
        if not hasattr(column, "iloc"):
            return column[index]
        return column.iloc[[index]] if column.ndim > 1 else column.iloc[index]

    length = common_length({repr(key): column for key, column in columns.items()}, title)
    return Lazy(length, lambda index: {key: entry(column, index) for key, column in columns.items()})


def _files_at(path: Path) -> list[Path]:
    return list_pictures(path) if path.is_dir() else [path]


def _label_column(names: Sequence[Any]) -> Any:
    """Choose the column that has a label's name, or else the only one."""
    for key in _LABEL_COLUMNS:
        for name in names:
            if str(name).strip().casefold() == key:
                return name
    return names[0] if len(names) == 1 else None


def _holds_scalars(column: pd.Series) -> bool:
    return all(map(pd.api.types.is_scalar, column))
