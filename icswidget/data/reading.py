"""Recognising what the user hands over, such as a folder, a table or a loader, and making a source of it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data import Dataset as TorchDataset

from icswidget.data import pictures
from icswidget.data.dataset import Allowance, Dataset, Lazy, Origin, Store
from icswidget.data.frames import as_pandas
from icswidget.data.items import from_items, modality_of, printable, require_items
from icswidget.data.matching import names_pictures, require_same_order
from icswidget.data.modalities import MODALITIES
from icswidget.data.modalities.stored import SCANS
from icswidget.data.modalities.tables import TABLES
from icswidget.data.modalities.text import is_pair
from icswidget.data.packing import LABEL_KEYS, by_name
from icswidget.data.padding import learn_padding
from icswidget.data.picture_checks import check_pictures
from icswidget.data.preprocessor import Preprocessor, is_tokenizer, transformer_of
from icswidget.data.readiness import require_ready, require_unscaled
from icswidget.data.samples import Sample
from icswidget.data.streams import collates_itself, collect, common_length, drain, shuffles
from icswidget.data.torch_datasets import Repeatable
from icswidget.data.wrappers import borne_out, entries_of, has_own_transform
from icswidget.support.progress import muted, warn
from icswidget.support.wording import first_few

_MOST_COLUMNS = 12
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


def _as_batch(data: Any, title: str, preprocessor: Preprocessor) -> Any:
    """Other ways to write a table, or one picture."""
    series = isinstance(data, pd.Series) and not is_tokenizer(preprocessor.preprocess)
    if series and not all(isinstance(value, str | os.PathLike | Image.Image | np.ndarray) for value in data):
        return data.to_frame().T.infer_objects()
    if isinstance(data, np.ndarray) and data.ndim == 2 and (transformer := transformer_of(preprocessor.preprocess)):
        # Arrays are otherwise model-ready, but they are just what such a transformer is for.
        require_unscaled(data, title, preprocessor)
        return pd.DataFrame(data, columns=getattr(transformer, "feature_names_in_", None))
    if isinstance(data, torch.Tensor | np.ndarray) and data.ndim == 3 and str(data.dtype).endswith("uint8"):
        if data.shape[2] in (3, 4) and data.shape[1] > 4:  # no grey picture is that narrow
            return data[None]
        if len(data) == 3 and preprocessor.arguments.channels != 1 and preprocessor.arguments.trial:
            raise ValueError(
                f"{title} has shape {tuple(data.shape)}, which could be one colour picture or 3 grey pictures. "
                "Pass x[None] for the former, and list(x) for the latter."
            )
    return data


def _labelled(data: Any, labels: Any, title: str, preprocessor: Preprocessor) -> Dataset:
    source = _read(data, title, preprocessor)
    if (shape := tuple(getattr(labels, "shape", None) or np.shape(labels))) != (len(source),):
        raise ValueError(
            f"{title} is read as (items, labels), with {len(source)} items and labels of shape {shape}. "
            "Give a label for each item, or the items alone with the batch first."
        )

    require_same_order(source, labels, "labels")

    def listed() -> list[Any]:
        return labels.tolist() if hasattr(labels, "tolist") else list(labels)

    def differs() -> bool:
        return repr(listed()) != repr(kept) or bool(source.origin and source.origin.differs())

    kept = listed()
    return replace(source, labels=kept, origin=Origin(differs, lambda: _labelled(data, labels, title, preprocessor)))


def _from_columns(data: Sequence[Any], title: str, preprocessor: Preprocessor) -> Dataset | None:
    """If a tuple or a list holds a batch of each input, or of the labels, as a loader's batch does, and not items."""
    labelled = [getattr(part, "ndim", 0) > 1 for part in data] == [True, False]
    arguments, zipped = preprocessor.arguments, None
    if len(data) > 1 and all(isinstance(part, torch.Tensor | np.ndarray) and part.ndim for part in data):
        several = len(arguments.required) > 1 or (not arguments.trial and len({part.shape for part in data}) > 1)
        needed = len({(part.ndim, "float" in str(part.dtype)) for part in data}) > 1 or (
            several and isinstance(data, tuple)
        )
        possible = arguments.spare and isinstance(data, tuple) and data[0].ndim > 1
        if len({len(part) for part in data}) == 1 and (needed or possible):
            items = Lazy(len(data[0]), lambda i: tuple(part[i] for part in data))
            zipped = from_items(items, title, is_tokenizer(preprocessor.preprocess), preprocessor)
            zipped = (
                zipped
                if len(zipped.packing.inputs) > 1 or (needed and not (labelled and isinstance(data, tuple)))
                else None
            )
        elif needed and not labelled and len(arguments.required) > 1:
            common_length({f"part {i + 1}": part for i, part in enumerate(data)}, title)
    return zipped or (
        _labelled(data[0], data[1], title, preprocessor) if labelled and isinstance(data, tuple) else None
    )


def _rows(columns: Mapping[Any, Any], title: str) -> Sequence[dict[Any, Any]]:
    """The items of a mapping that has a column for each input."""

    def entry(column: Any, i: int) -> Any:
        return column.iloc[[i] if column.ndim > 1 else i] if hasattr(column, "iloc") else column[i]

    length = common_length({repr(key): column for key, column in columns.items()}, title)
    return Lazy(length, lambda i: {key: entry(column, i) for key, column in columns.items()})


def as_dataset(data: Any, title: str, preprocessor: Preprocessor | None = None, made_by_hand: bool = False) -> Dataset:
    """Read anything that the API calls a source, and refuse at once what can be seen to be wrong with it.

    Arrays that are `made_by_hand`, as a baseline or a fill is, are model-ready whatever their values.
    """
    preprocessor = preprocessor or Preprocessor()
    if isinstance(data, Dataset):
        preprocessor.reads_padding.update({data.kept_padding: True} if data.kept_padding else {})
        return data
    source = learn_padding(_read(data, title, preprocessor), preprocessor)
    if not made_by_hand:
        require_ready(source, preprocessor)
    for note in source.remarks:
        warn(note)
    return source


def _read(data: Any, title: str, preprocessor: Preprocessor) -> Dataset:
    if what := getattr(type(data), "_no_items", None):  # a concept that only the concept engine can read
        raise TypeError(f"{title} is {what}.")
    data = as_pandas(by_name(data, preprocessor.arguments) or data)
    if (
        isinstance(data, tuple | list)
        and len(data) <= _MOST_COLUMNS
        and (source := _from_columns(data, title, preprocessor))
    ):
        return source
    data = _as_batch(data, title, preprocessor)
    text = isinstance(data, Texts) or is_tokenizer(preprocessor.preprocess)
    if isinstance(data, DataLoader | IterableDataset):
        return _from_stream(data, title, text, preprocessor)
    if isinstance(data, str | os.PathLike):
        return _from_path(data, title, text, preprocessor)
    if isinstance(data, pd.DataFrame) and text:
        return _from_list(data.to_dict("records"), title, text, preprocessor)
    if isinstance(data, Texts):
        entries = [dict(zip(("text", "text_pair"), one, strict=True)) if is_pair(one) else one for one in data]
        return from_items(entries, title, text, preprocessor)
    if isinstance(data, pd.DataFrame):
        return _from_paths(data, title, preprocessor) or _from_table(data, title)
    if isinstance(data, torch.Tensor) or (isinstance(data, np.ndarray) and data.dtype.kind in "biuf"):
        if data.ndim < 2 and (data.ndim == 0 or len(data)):
            raise ValueError(f"{title} has shape {tuple(data.shape)}. Put the batch first: x[None] for one item.")
        return from_items(data, title, text, preprocessor)
    if isinstance(data, Mapping) and data:
        return from_items(_rows(data, title), title, text, preprocessor)
    if isinstance(data, Image.Image):
        return from_items([data], title, text, preprocessor)
    if isinstance(data, TorchDataset) or (hasattr(data, "__len__") and not isinstance(data, Iterable)):
        return _from_dataset(data, title, text, preprocessor)
    if isinstance(data, list):
        return _from_list(data, title, text, preprocessor)
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        source = from_items(sorted(data) if isinstance(data, set) else collect(data, title), title, text, preprocessor)
        is_dataset = hasattr(data, "__dict__") and not isinstance(data, pd.Series | np.ndarray | tuple)
        return _with_entries(source, data, range(len(source)), preprocessor) if is_dataset else source
    raise TypeError(
        f"{title} is a {type(data).__name__}. Pass a folder, a file, a list of paths, pictures or texts, "
        "an array or tensor with the batch first, a dict of such inputs, a Dataset, a DataLoader or a DataFrame."
    )


def read_examples(examples: Any, preprocessor: Preprocessor | None) -> Dataset:
    """Examples keep copies of their items, since results show them long after they were explained."""
    source = as_dataset(examples, "examples", preprocessor)
    source.require_no_repeats()
    source.keep_copies(Allowance())
    return source


def as_one_example(example: Any, like: Sample | None, preprocessor: Preprocessor) -> Dataset:
    """One example, with or without a batch axis. `like` is a sample that the model is known to take."""
    batches = (modality.as_batch(example, like, preprocessor.preprocess) for modality in MODALITIES)
    source = as_dataset(next((batch for batch in batches if batch is not example), example), "example", preprocessor)
    if len(source) != 1:
        raise ValueError(f"A map is of one example, and {len(source)} were given. Pass one.")
    return source


def _from_path(name: str | os.PathLike[str], title: str, text: bool, preprocessor: Preprocessor) -> Dataset:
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
        raise ValueError(
            f"{title} is empty: the folder {path} holds no pictures. Add some, or check the path. Sounds, volumes and "
            "videos are not read from files: pass them as arrays, or as a Dataset that loads them."
        )
    names = [printable(file.relative_to(place).as_posix() if place.is_dir() else file.name) for file in files]

    def differs() -> bool:
        with muted():
            return listing() != files

    source = Dataset.of(title, modality_of(files[0], title, text, preprocessor), Store(files), names)
    remarks = check_pictures(files, names, title, source.modality is SCANS)
    folders = [name.partition("/")[0] if "/" in name else "" for name in names]
    origin = Origin(differs, lambda: _from_path(place, title, text, preprocessor))
    return replace(source, folders=folders if any(folders) else None, origin=origin, remarks=tuple(remarks))


def _from_paths(table: pd.DataFrame, title: str, preprocessor: Preprocessor) -> Dataset | None:
    """A table of picture files and their labels, unless the model takes its rows as they are."""
    with_paths = [name for name, column in table.items() if names_pictures(column.iloc[:20])]
    trial, arguments = preprocessor.arguments.trial, preprocessor.arguments
    if len(with_paths) != 1 or preprocessor.preprocess is None or trial is None:
        return None
    with muted():
        if trial(_from_table(table.iloc[:2], title)) is not None:
            return None
    path = with_paths[0]
    inputs = [name for name in table.columns if name != path and name in arguments.names and name not in LABEL_KEYS]
    others = [name for name in table.columns if name != path and name not in inputs]
    named = [name for key in _LABEL_COLUMNS for name in others if str(name).strip().casefold() == key]
    label = next(iter(named or (others if len(others) == 1 else ())), None)
    items = table[[path, *inputs]].to_dict("records") if inputs else table[path].tolist()
    source = from_items(items, title, False, preprocessor)
    if unused := [repr(name) for name in others if name != label]:
        remark = f"Of the table of {title}, the model is not given the columns {first_few(unused)}."
        source = replace(source, remarks=(*source.remarks, remark))
    return source if label is None else replace(source, labels=table[label].tolist(), origin=None)


def _from_table(given: pd.DataFrame, title: str, columns: pd.Index | None = None) -> Dataset:
    """Columns that the user adds later, such as one of predictions, are no change to the source."""

    def present() -> pd.DataFrame:
        return given if columns is None else given.loc[:, given.columns.isin(columns)]

    table = present().copy()
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{title} has two columns named {repeated!r}. Rename one.")
    require_items(table, title)
    columns = table.columns
    # A copy of a table shares the arrays and lists in its cells, so only a table without any is ours alone.
    private = all(pd.api.types.is_scalar(value) for _, c in table.items() if c.dtype == object for value in c)
    rows = Store(Lazy(len(table), lambda i: table.iloc[i : i + 1]), private)
    origin = Origin(lambda: not table.equals(present()), lambda: _from_table(given, title, columns))
    return replace(Dataset.of(title, TABLES, rows, [str(label) for label in table.index]), table=table, origin=origin)


def _from_list(given: list[Any], title: str, text: bool, preprocessor: Preprocessor) -> Dataset:
    items = list(given)

    def differs() -> bool:
        return list(map(id, given)) != list(map(id, items))

    origin = Origin(differs, lambda: _from_list(given, title, text, preprocessor))
    return replace(from_items(items, title, text, preprocessor), origin=origin)


def _from_dataset(dataset: Any, title: str, text: bool, preprocessor: Preprocessor) -> Dataset:
    items = Repeatable(dataset)
    origin = Origin(lambda: len(dataset) != len(items), lambda: _from_dataset(dataset, title, text, preprocessor))
    source = replace(from_items(items, title, text, preprocessor), origin=origin)
    return _with_entries(source, dataset, range(len(items)), preprocessor)


def _from_stream(stream: Any, title: str, text: bool, preprocessor: Preprocessor) -> Dataset:
    items, positions = drain(stream, title)
    source = replace(from_items(items, title, text, preprocessor), shuffled=shuffles(stream))
    dataset = stream.dataset if isinstance(stream, DataLoader) else stream
    return _with_entries(source, dataset, positions, preprocessor, guessed=collates_itself(stream))


def _with_entries(
    source: Dataset, dataset: Any, positions: Sequence[int | None], preprocessor: Preprocessor, guessed: bool = False
) -> Dataset:
    """With what the dataset says of its items. If the `positions` are `guessed`, the labels must bear them out."""
    entries = entries_of(dataset, positions)
    if guessed:
        entries = [entry._replace(guessed=True) for entry in entries]
    if source.labels and any(entry.guessed and entry.number is not None for entry in entries):
        entries = borne_out(entries, source.read_labels().__getitem__)
    transformed = preprocessor.preprocess is not None and (
        guessed or has_own_transform(dataset, preprocessor.preprocess)
    )
    return replace(source, entries=entries, transformed=transformed)
