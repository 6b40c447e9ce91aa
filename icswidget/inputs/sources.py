"""One indexable view of every kind of source."""

import inspect
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
import xxhash
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset

from icswidget.inputs import pictures
from icswidget.inputs.packing import split_label
from icswidget.support.limits import require_memory
from icswidget.support.progress import warn
from icswidget.support.randomness import borrowed_generators, seeded_draws

Kind = Literal["picture", "text", "table", "tensor"]


class Texts(tuple[str, ...]):
    """Marks strings as text, where they would otherwise be taken for paths."""

    def __new__(cls, texts: Iterable[str]) -> "Texts":
        items = (texts,) if isinstance(texts, str) else tuple(texts)
        for position, text in enumerate(items):
            if not isinstance(text, str):
                raise TypeError(f"Text {position} is {text!r}, not a string. Remove it or convert it.")
        return super().__new__(cls, items)


class Lazy(Sequence[Any]):
    def __init__(self, length: int, fetch: Callable[[int], Any]) -> None:
        self._length, self._fetch = length, fetch

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < self._length:
            raise IndexError(index)
        return self._fetch(int(index))


@dataclass(frozen=True)
class Source:
    """Items of one kind. Nothing is decoded until it is asked for."""

    title: str  # names the source in messages
    kind: Kind
    items: Sequence[Any]
    names: Sequence[str]
    labels: Sequence[Any] | None = None
    table: pd.DataFrame | None = None  # all the rows, for a source made of a DataFrame

    def __len__(self) -> int:
        return len(self.items)

    def describe(self, index: int) -> str:
        return f"item {self.names[index]!r} of {self.title}"

    def load(self, index: int) -> Any:
        """An RGB picture, a string, a one-row DataFrame, a tensor or a dict of tensors."""
        item = self.items[index]
        if isinstance(item, Path | pictures.PictureBytes):
            return pictures.read_picture(item)
        if isinstance(item, Image.Image):
            try:
                return pictures.to_rgb(item)
            except (OSError, ValueError) as error:
                raise ValueError(f"Cannot read {self.describe(index)} ({error}). Remove or replace it.") from error
        if self.kind == "picture":
            return pictures.from_array(item, self.describe(index))
        return as_tensors(item) if self.kind == "tensor" else item

    def key(self, index: int) -> Hashable:
        """Equal only for items with the same content."""
        item = self.items[index]
        if isinstance(item, Path):
            return digest(item.read_bytes())
        return digest(item.data if isinstance(item, pictures.PictureBytes) else self.load(index))

    def take(self, indices: Iterable[int]) -> "Source":
        chosen = list(indices)
        return replace(
            self,
            items=Lazy(len(chosen), lambda i: self.items[chosen[i]]),
            names=[self.names[i] for i in chosen],
            labels=None,
            table=None,
        )

    def portable(self) -> "Source":
        """A copy that holds its items and nothing else, for a worker that may not see these files."""

        def detach(item: Any) -> Any:
            if isinstance(item, Path):
                return pictures.PictureBytes(str(item), item.read_bytes())
            if isinstance(item, dict):
                return {key: detach(value) for key, value in item.items()}
            return item.detach().cpu().clone() if isinstance(item, torch.Tensor) else item

        return replace(
            self, items=[detach(item) for item in self.items], names=list(self.names), labels=None, table=None
        )

    def __add__(self, other: "Source") -> "Source":
        if other.kind != self.kind:
            raise TypeError(f"Cannot add {other.kind}s to {self.title}, which holds {self.kind}s.")
        n = len(self)
        items = Lazy(n + len(other), lambda i: self.items[i] if i < n else other.items[i - n])
        return Source(self.title, self.kind, items, [*self.names, *other.names])


def as_tensors(item: Any) -> Any:
    if isinstance(item, Mapping):
        return {key: as_tensors(value) for key, value in item.items()}
    return item.detach() if isinstance(item, torch.Tensor) else torch.from_numpy(np.array(item))


def digest(item: Any) -> bytes:
    """A fingerprint of a loaded item."""
    state = xxhash.xxh3_128()
    if isinstance(item, Mapping):
        for key in sorted(item):
            state.update(str(key).encode() + digest(item[key]))
    elif isinstance(item, torch.Tensor):
        state.update(f"{item.dtype}{tuple(item.shape)}".encode())
        state.update(item.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    elif isinstance(item, Image.Image):
        state.update(str(item.size).encode() + item.tobytes())
    elif isinstance(item, pd.DataFrame):
        state.update(repr(sorted(zip(map(str, item.columns), item.to_numpy(object)[0], strict=True))).encode())
    else:
        state.update(item if isinstance(item, bytes) else item.encode(errors="replace"))
    return state.digest()


def is_tokenizer(preprocess: object) -> bool:
    return any(base.__name__ == "PreTrainedTokenizerBase" for base in type(preprocess).__mro__)


def transformer_of(preprocess: Any) -> Any:
    """The scikit-learn transformer that `preprocess` is, or is the `transform` method of."""
    owner = (
        preprocess.__self__
        if getattr(preprocess, "__name__", "") == "transform" and inspect.ismethod(preprocess)
        else preprocess
    )
    return owner if hasattr(owner, "transform") and hasattr(owner, "fit") else None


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
    return replace(source, labels=list(labels))


def as_source(data: Any, title: str, preprocess: object = None) -> Source:
    """Read anything that the API calls a source, and refuse at once what can be seen to be wrong with it."""
    if isinstance(data, Source):
        return data
    if isinstance(data, tuple) and [getattr(part, "ndim", 0) > 1 for part in data] == [True, False]:
        return _labelled(data[0], data[1], title, preprocess)
    data = _as_batch(data, title, preprocess)
    text = isinstance(data, Texts) or is_tokenizer(preprocess)
    if isinstance(data, str | os.PathLike):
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
    elif isinstance(data, DataLoader | IterableDataset):
        source = _from_items(_drain(data, title), title, text)
    elif isinstance(data, Dataset) or (hasattr(data, "__len__") and not isinstance(data, Iterable)):
        source = _from_items(Lazy(len(data), lambda i: _fetch(data, i)), title, text)  # type: ignore[arg-type]
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        source = _from_items(sorted(data) if isinstance(data, set) else list(data), title, text)
    else:
        raise TypeError(
            f"{title} is a {type(data).__name__}. Pass a folder, a file, a list of paths, pictures or texts, "
            "an array or tensor with the batch first, a Dataset, a DataLoader or a DataFrame."
        )
    if not len(source):
        raise ValueError(f"{title} is empty. Give it at least one item.")
    if source.kind == "tensor" and transformer_of(preprocess):
        warn(f"preprocess is not applied to {title}, whose items count as model-ready. Pass raw rows as a DataFrame.")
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
    files = pictures.list_pictures(path) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{title} is empty: the folder {path} holds no pictures. Add some, or check the path.")
    for file in files:
        pictures.check_picture(file)
    names = [file.relative_to(path).as_posix() if path.is_dir() else file.name for file in files]
    return Source(title, "picture", [file.absolute() for file in files], [_printable(name) for name in names])


def _printable(name: str) -> str:
    """File names that are not UTF-8 hold characters that no table or message can carry."""
    return name.encode(errors="replace").decode()


def _from_table(table: pd.DataFrame, title: str) -> Source:
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{title} has two columns named {repeated!r}. Rename one.")
    table = table.copy()
    rows = Lazy(len(table), lambda i: table.iloc[i : i + 1])
    return Source(title, "table", rows, [str(label) for label in table.index], table=table)


def _fetch(dataset: Any, index: int) -> Any:
    # A dataset with random transforms then gives the same item each time, and draws nothing from the user's stream.
    with borrowed_generators(index):
        return dataset[index]


def _drain(stream: Any, title: str) -> list[Any]:
    """Loaders and iterable datasets have no random access, so their items are read once and kept."""
    batched = isinstance(stream, DataLoader) and stream.batch_sampler is not None
    items: list[Any] = []
    size = 0
    with seeded_draws(0):
        for batch in stream:
            data, labels = split_label(batch, batched)
            parts = list(data.values()) if isinstance(data, Mapping) else [data]
            size += sum(getattr(part, "nbytes", 1000) for part in parts)
            require_memory(size, f"Reading more of {title}", "Pass its Dataset, which is read an item at a time.")
            if not batched:
                items.append(batch)
                continue
            for i in range(len(parts[0])):
                item = {key: value[i] for key, value in data.items()} if isinstance(data, Mapping) else data[i]
                items.append(item if labels is None else (item, labels[i]))
    return items


def _from_items(items: Any, title: str, text: bool) -> Source:
    n = len(items)
    if not n:
        return Source(title, "tensor", [], [])
    first, label = split_label(items[0])
    labels = None if label is None else Lazy(n, lambda i: split_label(items[i])[1])
    kind = _kind(first, title, text)

    def fetch(index: int) -> Any:
        item = split_label(items[index])[0]
        if _kind(item, f"Item {index} of {title}", text) != kind:
            raise TypeError(f"Item {index} of {title} is not a {kind}, as the first is. Use one kind in a source.")
        return Path(item).expanduser().absolute() if kind == "picture" and isinstance(item, str | os.PathLike) else item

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
    return Source(title, kind, data, names, labels)


def _kind(item: Any, title: str, text: bool) -> Kind:
    if isinstance(item, str) and text:
        return "text"
    if isinstance(item, str | os.PathLike | Image.Image):
        return "picture"
    if isinstance(item, torch.Tensor | np.ndarray):
        return "picture" if str(item.dtype).endswith("uint8") and item.ndim >= 2 else "tensor"
    if isinstance(item, Mapping | list | tuple):
        return "tensor"
    raise TypeError(f"{title} holds {item!r}, which is no path, picture, text, array or tensor. Remove or convert it.")
