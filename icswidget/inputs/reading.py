"""Making a source of whatever the user hands over."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from icswidget.inputs import pictures
from icswidget.inputs.datasets import Repeatable, drain
from icswidget.inputs.feeder import is_tokenizer, transformer_of
from icswidget.inputs.modalities import MODALITIES
from icswidget.inputs.modalities.base import Modality
from icswidget.inputs.modalities.pictures import PICTURES
from icswidget.inputs.modalities.tables import TABLES
from icswidget.inputs.packing import split_label
from icswidget.inputs.samples import Sample
from icswidget.inputs.sources import Allowance, Lazy, Origin, Source, Store
from icswidget.support.progress import warn


class Texts(tuple[str, ...]):
    """Marks strings as text, where they would otherwise be taken for paths."""

    def __new__(cls, texts: Iterable[str]) -> "Texts":
        items = (texts,) if isinstance(texts, str) else tuple(texts)
        for position, text in enumerate(items):
            if not isinstance(text, str):
                raise TypeError(f"Text {position} is {text!r}, not a string. Remove it or convert it.")
        return super().__new__(cls, items)


def _as_batch(data: Any, title: str, preprocess: Any) -> Any:
    """Other ways to write a table, or one picture."""
    if isinstance(data, pd.Series) and not all(
        isinstance(value, str | os.PathLike | Image.Image | np.ndarray) for value in data
    ):
        return data.to_frame().T.infer_objects()
    if isinstance(data, np.ndarray) and data.ndim == 2 and (transformer := transformer_of(preprocess)):
        # Arrays are otherwise model-ready, but they are just what such a transformer is for.
        return pd.DataFrame(data, columns=getattr(transformer, "feature_names_in_", None))
    if isinstance(data, torch.Tensor | np.ndarray) and data.ndim == 3 and str(data.dtype).endswith("uint8"):
        if data.shape[2] in (3, 4) and data.shape[1] > 4:  # no grey picture is that narrow
            return data[None]
        if len(data) == 3:
            warn(f"{title} has shape {tuple(data.shape)}: 3 grey pictures. For one colour picture, pass x[None].")
    return data


def _labelled(data: Any, labels: Any, title: str, preprocess: object) -> Source:
    source = as_source(data, title, preprocess)
    if np.shape(labels) != (len(source),):
        raise ValueError(
            f"{title} is read as (items, labels), with {len(source)} items and labels of shape {np.shape(labels)}. "
            "Give a label for each item, or the items alone with the batch first."
        )

    def listed() -> list[Any]:
        return labels.tolist() if hasattr(labels, "tolist") else list(labels)

    def differs() -> bool:
        return repr(listed()) != repr(kept) or bool(source.origin and source.origin.differs())

    kept = listed()
    return replace(source, labels=kept, origin=Origin(differs, lambda: _labelled(data, labels, title, preprocess)))


def as_source(data: Any, title: str, preprocess: object = None) -> Source:
    """Read anything that the API calls a source, and refuse at once what can be seen to be wrong with it."""
    if isinstance(data, Source):
        return data
    if isinstance(data, tuple) and [getattr(part, "ndim", 0) > 1 for part in data] == [True, False]:
        return _labelled(data[0], data[1], title, preprocess)
    data = _as_batch(data, title, preprocess)
    text = isinstance(data, Texts) or is_tokenizer(preprocess)
    if isinstance(data, DataLoader | IterableDataset):
        samplers = RandomSampler, SubsetRandomSampler, WeightedRandomSampler
        shuffled = isinstance(getattr(data, "sampler", None), samplers)
        source = replace(_from_items(drain(data, title), title, text), shuffled=shuffled)
    elif isinstance(data, str | os.PathLike):
        source = _from_path(data, title, text)
    elif isinstance(data, pd.DataFrame):
        source = _from_table(data, title)
    elif isinstance(data, torch.Tensor) or (isinstance(data, np.ndarray) and data.dtype.kind in "biuf"):
        if data.ndim < 2 and (data.ndim == 0 or len(data)):
            raise ValueError(f"{title} has shape {tuple(data.shape)}. Put the batch first: x[None] for one item.")
        source = _from_items(data, title, text)
    elif isinstance(data, Mapping) and data and all(hasattr(value, "shape") for value in data.values()):
        length = len(next(iter(data.values())))
        source = _from_items(Lazy(length, lambda i: {key: value[i] for key, value in data.items()}), title, text)
    elif isinstance(data, Image.Image):
        source = _from_items([data], title, text)
    elif isinstance(data, Dataset) or (hasattr(data, "__len__") and not isinstance(data, Iterable)):
        source = _from_dataset(data, title, text)
    elif isinstance(data, list):
        source = _from_list(data, title, text)
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        source = _from_items(sorted(data) if isinstance(data, set) else list(data), title, text)
    else:
        raise TypeError(
            f"{title} is a {type(data).__name__}. Pass a folder, a file, a list of paths, pictures or texts, "
            "an array or tensor with the batch first, a Dataset, a DataLoader or a DataFrame."
        )
    if source.modality.model_ready and transformer_of(preprocess):
        warn(f"preprocess is not applied to {title}, whose items count as model-ready. Pass raw rows as a DataFrame.")
    return source


def read_examples(examples: Any, preprocess: Any) -> Source:
    """Examples keep copies of their items, since results show them long after they were explained."""
    source = as_source(examples, "examples", preprocess)
    source.keep_copies(Allowance())
    return source


def as_one_example(example: Any, like: Sample | None, preprocess: Any) -> Source:
    """One example, with or without a batch axis. `like` is a sample that the model is known to take."""
    batches = (modality.as_batch(example, like, preprocess) for modality in MODALITIES)
    source = as_source(next((batch for batch in batches if batch is not example), example), "example", preprocess)
    if len(source) != 1:
        raise ValueError(f"A map is of one example, and {len(source)} were given. Pass one.")
    return source


def _from_path(name: str | os.PathLike[str], title: str, text: bool) -> Source:
    path = Path(name).expanduser()
    if not os.path.exists(path):
        remedy = "A lone string is a path: put a sentence in a list." if text else "Check the path."
        raise FileNotFoundError(
            f"{title}: there is no file or folder {str(name)!r} (looking from {Path.cwd()}). {remedy}"
        )
    if text:
        raise ValueError(f"{title} is the path {path}, but preprocess is a tokenizer. Pass a list of sentences.")
    place = path.absolute()

    def listing() -> list[Path]:
        return pictures.list_pictures(place) if place.is_dir() else [place]

    if not (files := listing()):
        raise ValueError(f"{title} is empty: the folder {path} holds no pictures. Add some, or check the path.")
    for file in files:
        pictures.check_picture(file)
    names = [_printable(file.relative_to(place).as_posix() if place.is_dir() else file.name) for file in files]
    origin = Origin(lambda: listing() != files, lambda: _from_path(place, title, text))
    return replace(Source.of(title, PICTURES, Store(files), names), origin=origin)


def _printable(name: str) -> str:
    """File names that are not UTF-8 hold characters that no table or message can carry."""
    return name.encode(errors="replace").decode()


def _from_table(given: pd.DataFrame, title: str, columns: pd.Index | None = None) -> Source:
    """Columns that the user adds later, such as one of predictions, are no change to the source."""

    def present() -> pd.DataFrame:
        return given if columns is None else given.loc[:, given.columns.isin(columns)]

    table = present().copy()
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{title} has two columns named {repeated!r}. Rename one.")
    _require_items(table, title)
    columns = table.columns
    # A copy of a table shares the arrays and lists in its cells, so only a table without any is ours alone.
    private = all(pd.api.types.is_scalar(value) for _, c in table.items() if c.dtype == object for value in c)
    rows = Store(Lazy(len(table), lambda i: table.iloc[i : i + 1]), private)
    origin = Origin(lambda: not table.equals(present()), lambda: _from_table(given, title, columns))
    return replace(Source.of(title, TABLES, rows, [str(label) for label in table.index]), table=table, origin=origin)


def _require_items(items: Any, title: str) -> None:
    if not len(items):
        raise ValueError(f"{title} is empty. Give it at least one item.")


def _from_list(given: list[Any], title: str, text: bool) -> Source:
    items = list(given)
    origin = Origin(lambda: list(map(id, given)) != list(map(id, items)), lambda: _from_list(given, title, text))
    return replace(_from_items(items, title, text), origin=origin)


def _from_dataset(dataset: Any, title: str, text: bool) -> Source:
    items = Repeatable(dataset)
    origin = Origin(lambda: len(dataset) != len(items), lambda: _from_dataset(dataset, title, text))
    return replace(_from_items(items, title, text), origin=origin)


def _from_items(items: Any, title: str, text: bool) -> Source:
    _require_items(items, title)
    n, (first, label) = len(items), split_label(items[0])
    labels = None if label is None else Lazy(n, lambda i: split_label(items[i])[1])
    modality = _modality(first, title, text)

    def fetch(index: int) -> Any:
        item = split_label(items[index])[0]
        if not modality.holds(item, text):
            _modality(item, f"Item {index} of {title}", text)
            raise TypeError(
                f"Item {index} of {title} is not a {modality.name}, as the first is. Use one kind in a source."
            )
        path = isinstance(item, os.PathLike) or (isinstance(item, str) and not text)
        return Path(item).expanduser().absolute() if path else item

    data: Sequence[Any] = Lazy(n, fetch)
    names = [str(i) for i in range(n)]
    if isinstance(items, list):
        data = list(data)
        for index, item in enumerate(data):
            if isinstance(item, Path):
                if not os.path.isfile(item):
                    raise FileNotFoundError(
                        f"Item {index} of {title}: there is no file {str(split_label(items[index])[0])!r}. "
                        "Check the path, or if these strings are text, wrap the list as ics.Texts([...])."
                    )
                pictures.check_picture(item)
                names[index] = _printable(item.name)
            elif isinstance(item, str):
                names[index] = _printable(item if len(item) <= 80 else item[:79] + "…")
    source = Source.of(title, modality, Store(data, computed=isinstance(items, Repeatable)), names)
    origin = Origin(lambda: False, lambda: _from_items(items, title, text))
    return replace(source, labels=labels, origin=origin, holds_numpy=isinstance(first, np.ndarray))


def _modality(item: Any, title: str, text: bool) -> Modality:
    for modality in MODALITIES:
        if modality.claims(item, text):
            return modality
    raise TypeError(f"{title} holds {item!r}, which is no path, picture, text, array or tensor. Remove or convert it.")
