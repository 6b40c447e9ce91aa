"""The user's `preprocess`, which turns loaded items into model-ready samples."""

import copy
import inspect
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from torch import nn

from icswidget.data.cells import bad_cell, numeric_table, unread_columns
from icswidget.data.display import Normalisation
from icswidget.data.identity import digest
from icswidget.data.packing import Arguments
from icswidget.data.samples import Sample, as_sample, as_tensors, devices_of, padded_side, without_padding
from icswidget.support.randomness import borrowed_generators, may_borrow
from icswidget.support.references import Redirection

_SAMPLED_ROWS = 32  # that supply the values with which columns are tried, where the rows are not one table
_REPEATS = 6  # runs of `preprocess` on one item, of which a random flip is unlikely to give six alike
_NO_TOKEN_LIMIT = 10**9


class Preparer(Protocol):
    """What a preprocessor asks of a `Modality`."""

    @property
    def name(self) -> str: ...
    @property
    def model_ready(self) -> bool: ...
    @property
    def preprocess_advice(self) -> str | None: ...
    @property
    def takes_named_preprocess(self) -> bool: ...
    def prepare(self, preprocessor: "Preprocessor", item: Any, name: str) -> Sample: ...


class Readable(Protocol):
    """What a preprocessor or a modality asks of a `Dataset`."""

    @property
    def title(self) -> str: ...
    @property
    def modality(self) -> Preparer: ...
    @property
    def table(self) -> pd.DataFrame | None: ...
    @property
    def holds_numpy(self) -> bool: ...
    def __len__(self) -> int: ...
    def load(self, index: int) -> Any: ...
    def prepared(self, index: int, maker: Any, setting: Hashable, make: Callable[[], Sample]) -> Sample: ...
    def describe(self, index: int) -> str: ...
    def type_given(self, index: int) -> type: ...


def is_tokenizer(preprocess: object) -> bool:
    return descends_from(preprocess, "PreTrainedTokenizerBase")


def is_albumentation(preprocess: object) -> bool:
    return any(base.__module__.startswith("albumentations") for base in type(preprocess).__mro__)


def descends_from(value: object, name: str) -> bool:
    """Whether the value has a class of this name. It goes by the name, so that its library need not be imported."""
    return any(base.__name__ == name for base in type(value).__mro__)


def transformer_of(preprocess: Any) -> Any:
    """The scikit-learn transformer that `preprocess` is, or is the `transform` method of."""
    method = getattr(preprocess, "__name__", "") == "transform" and inspect.ismethod(preprocess)
    owner = preprocess.__self__ if method else preprocess
    return owner if hasattr(owner, "transform") and hasattr(owner, "fit") else None


@contextmanager
def blaming_preprocess(name: str, item: Any = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}{bad_cell(item, error)}"
        raise ValueError(f"preprocess failed on {name}: {cause}") from error


class Use(NamedTuple):
    """The first thing that a model does to an input which shows what its axes mean."""

    step: Literal["sequence", "planes", "blocks", "lookup", "lengths"]  # it runs along one, two or three axes, or none
    channels: int = 0
    lengths: tuple[int, ...] = ()  # of the axes that it may run along
    channels_last: bool = False


@dataclass
class Preprocessor:
    """The user's `preprocess`, and what has been learned of how to call it and the model."""

    preprocess: Any = None
    grey: bool = False  # pictures are handed over with one channel
    # Pictures: "pillow", "tensor" (C, H, W), "array" (H, W, C), or "planes" for an array whose result is turned into
    # (C, H, W). "float" converts arrays of whole numbers, "codes" keeps a table's whole numbers whole, and "whole"
    # hands over an item with several inputs in one call.
    form: str = "pillow"
    columns: list[Any] | None = None
    order_known: bool = False  # whether the model itself named the columns
    reordered: str | None = None  # the first table that had them in another order
    max_tokens: int | None = None
    arguments: Arguments = field(default_factory=Arguments)
    modality: str | Mapping[str, str] | None = None  # what the user says the inputs are
    uses: Mapping[str, Use] = field(default_factory=dict)  # by argument
    devices: Mapping[str, torch.device] = field(default_factory=dict)  # where `preprocess` puts what it makes
    # Whether padding changes the model's output, by `padded_side`. A preprocessor's copies share it.
    reads_padding: dict[str, bool] = field(default_factory=dict)
    # By a table's columns, those of them that never reach the model. A preprocessor's copies share it too.
    unread: dict[tuple[Any, ...], frozenset[Any]] = field(default_factory=dict)
    # What `preprocess` does to colours, by the size of a picture.
    normalisations: dict[tuple[int, ...], Normalisation | None] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if transformer := transformer_of(self.preprocess):
            self.preprocess = transformer
            if hasattr(transformer, "feature_names_in_"):
                self.columns = list(transformer.feature_names_in_)
                self.order_known = True
        elif is_albumentation(self.preprocess):
            _require_certain(self.preprocess)
        elif not (self.preprocess is None or callable(self.preprocess) or isinstance(self.preprocess, Mapping)):
            raise TypeError(
                f"preprocess must be a transform, processor, tokenizer or function, not {self.preprocess!r}."
            )

    def _argument(self, key: str) -> str:
        return key or self.arguments.first

    @property
    def extractor(self) -> Any:
        """Hugging Face's `preprocess` for sound, which may stand inside a processor."""
        extractor = getattr(self.preprocess, "feature_extractor", self.preprocess)
        return extractor if descends_from(extractor, "SequenceFeatureExtractor") else None

    def name_of(self, key: str) -> str:
        return f"the input {key!r}" if key else "the input"

    def use_of(self, key: str) -> Use | None:
        return self.uses.get(self._argument(key))

    def said_of(self, key: str, main: bool = True) -> str | None:
        """What `modality=` says of an input. One name is for the main input."""
        if isinstance(self.modality, Mapping):
            return self.modality.get(self._argument(key))
        return self.modality if main else None

    def learn(self, uses: Mapping[str, Use]) -> None:
        self.uses = {self._argument(key): use for key, use in uses.items()}

    def require_preprocess(self, modality: Preparer, title: str) -> None:
        if isinstance(self.preprocess, Mapping) and not (modality.takes_named_preprocess or modality.model_ready):
            raise ValueError(
                f"preprocess is a dict, which is for items with several named inputs, and {title} holds "
                f"{modality.name}s. Pass the one transform or tokenizer itself."
            )
        if self.preprocess is None and modality.preprocess_advice:
            raise ValueError(
                f"{title} holds raw {modality.name}s, and how the model wants them is never guessed. "
                f"Pass {modality.preprocess_advice}, or a function from one item to a tensor."
            )

    def sample(self, dataset: Readable, index: int) -> Sample:
        self.require_preprocess(dataset.modality, dataset.title)
        return dataset.prepared(index, self, (self.grey, self.form), lambda: self._sample_afresh(dataset, index))

    def _sample_afresh(self, dataset: Readable, index: int) -> Sample:
        return self.prepare(dataset.modality, dataset.load(index), dataset.describe(index))

    def prepare(self, modality: Preparer, item: Any, name: str) -> Sample:
        sample = modality.prepare(self, item, name)
        for value in sample.values():
            if value.is_floating_point() and not value.isfinite().all():
                message = f"There is a NaN or infinite value in {name}. Remove the item or fill it in."
                if value.ndim == 1 and len(sample) == 1 and self.use_of("") is None:
                    message += " A scikit-learn model that takes missing values can be given a DataFrame."
                raise ValueError(message)
        side = padded_side(sample)
        return sample if side is None or self.reads_padding.get(side) else without_padding(sample)

    def numbers(self, table: pd.DataFrame, name: str) -> torch.Tensor:
        values = numeric_table(table, name)
        if self.form == "codes" and (values % 1 != 0).any():
            raise ValueError(f"The model takes whole numbers, and {name} holds others. Give codes, also as fill=.")
        return values.long() if self.form == "codes" else values

    def align(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Columns are matched by name to those of the first table seen."""
        if self.columns is None:
            self.columns = table.columns.tolist()
        if table.columns.tolist() == self.columns:
            return table
        missing = [column for column in self.columns if column not in table.columns]
        extra = [column for column in table.columns if column not in self.columns]
        if missing or extra:
            raise ValueError(
                f"The columns of {name} do not match the others: missing {missing}, unexpected {extra}. "
                "Give every table the model's input columns, and no other."
            )
        self.reordered = self.reordered or name
        return table[self.columns]

    def require_order_of(self, examples: Readable) -> None:
        """The examples' own order of columns is the model's, and no table that was read before them may override it."""
        if self.columns is None or self.order_known:
            return
        item = examples.load(0)
        name = examples.describe(0)
        parts = item.values() if isinstance(item, Mapping) else [item]
        row = next((part for part in parts if isinstance(part, pd.DataFrame)), None)
        if row is None and not self.reordered:
            return
        if row is not None and (row.columns.tolist() == self.columns or self._reads_by_name(row, name)):
            return
        raise ValueError(
            f"The columns of {self.reordered if row is None else name} are in another order than those of the first "
            f"table that was read, which starts with {self.columns[:3]}. The model names no columns, so which order is "
            "its own cannot be told. Give every table in the model's order."
        )

    def _reads_by_name(self, row: pd.DataFrame, name: str) -> bool:
        """Whether `preprocess` makes the same of a row in either order."""
        aligned = self.align(row, name)
        with suppress(Exception):
            return digest(self.call_on_row(row)) == digest(self.call_on_row(aligned))
        return False

    def unread_in(self, dataset: Readable) -> frozenset[Any]:
        """The columns of a dataset of rows that `preprocess` drops."""
        first = dataset.load(0)
        if not isinstance(first, pd.DataFrame):
            return frozenset()
        columns = tuple(self.align(first, dataset.title).columns)
        if columns not in self.unread and self.preprocess is not None:
            table = dataset.table
            if table is None:
                table = pd.concat(map(dataset.load, range(min(len(dataset), _SAMPLED_ROWS))))
            table = self.align(table, dataset.title)
            self.unread[columns] = unread_columns(table, replace(self)._read_rows)  # a copy, as calls note devices
        return self.unread.get(columns, frozenset())

    def _read_rows(self, rows: pd.DataFrame) -> Any:
        if not callable(self.preprocess):
            return self.transformed(rows)
        return {place: self.call_on_row(rows, place) for place in range(len(rows))}

    def call_on_row(self, table: pd.DataFrame, place: int = 0) -> Sample:
        return self.call(table.iloc[place].copy(), batched_ndim=4)

    def call(self, item: Any, batched_ndim: int) -> Sample:
        """Call `preprocess`. A function that wraps a processor gives a batch of one, of `batched_ndim` axes."""
        function = with_private_tokenizers(self.preprocess) if _holds_text(item) else self.preprocess
        output = function(item)
        of_a_processor = descends_from(output, "BatchFeature")  # which always makes a batch
        output = self._by_argument(output)
        self.devices = devices_of(output)
        sample = as_sample(_numeric(output))
        if of_a_processor and all(value.ndim > 1 and len(value) == 1 for value in sample.values()):
            return {key: value[0] for key, value in sample.items()}
        return {key: x[0] if x.ndim == batched_ndim and len(x) == 1 else x for key, x in sample.items()}

    def _by_argument(self, output: Any) -> Any:
        """What `preprocess` returned, as a lone input or a dict by the model's arguments."""
        arguments = self.arguments
        if isinstance(output, tuple) and len({np.shape(part) for part in output}) + len(arguments.required) > 2:
            output = dict(zip(arguments.positional[: len(output)], output, strict=True))
        is_lone = isinstance(output, Mapping) and len(output) == 1
        if is_lone and not arguments.takes_any_name and not set(output) <= set(arguments.names):
            return next(iter(output.values()))
        return output

    def first_of(self, batch: Mapping[str, torch.Tensor]) -> Sample:
        """The item in a processor's batch of one. A lone tensor goes by position if the model has another name."""
        by_position = len(batch) == 1 and not (self.arguments.takes_any_name or batch.keys() & self.arguments.names)
        return {"" if by_position else key: value[0] for key, value in batch.items()}

    def transformed(self, table: pd.DataFrame | list[str]) -> torch.Tensor:
        """Put rows through a fitted scikit-learn transformer."""
        rows = self.preprocess.transform(table)
        return _numeric(rows.toarray() if hasattr(rows, "toarray") else rows)

    @property
    def token_limit(self) -> int:
        return min(self.preprocess.model_max_length, self.max_tokens or _NO_TOKEN_LIMIT)

    @property
    def tokenizer(self) -> Any:
        """`preprocess`, for calls that neither truncate nor pad."""
        return private_tokenizer(self.preprocess)

    def tokenize(self, *texts: str) -> Any:
        """Tokenize one text, or a pair, up to the model's limit."""
        most = self.token_limit
        encoding = self.tokenizer(*texts, verbose=False)
        if len(encoding["input_ids"]) <= most:
            return encoding
        return private_tokenizer(self.preprocess, most)(*texts, truncation=True, max_length=most)

    def require_repeatable(self, dataset: Readable) -> None:
        repeats = 1 if dataset.modality.model_ready or self.preprocess is None else _REPEATS
        outcomes = set()
        for seed in range(repeats):
            with borrowed_generators(seed):
                outcomes.add(digest(self._sample_afresh(dataset, 0)))
        if len(outcomes) > 1:
            raise ValueError(
                f"preprocess is random: it gave different results for {dataset.describe(0)}. "
                "Pass the transform used for evaluation, with no random crop or flip."
            )


def _holds_text(item: Any) -> bool:
    if isinstance(item, Mapping):
        item = tuple(item.values())
    parts = item if isinstance(item, tuple | pd.Series) else [item]
    return any(isinstance(part, str) for part in parts)


def _numeric(output: Any) -> Any:
    """What `preprocess` returned, as tensors. Columns of several types, such as floats and flags, become floats."""
    mixed = isinstance(output, pd.DataFrame | pd.Series | np.ndarray) and np.asarray(output).dtype == object
    return as_tensors(np.asarray(output).astype(np.float64) if mixed else output)


def _require_certain(transform: Any) -> None:
    """An albumentations transform has a generator of its own, so a rare step would slip past a few trial runs."""
    if 0 < transform.p < 1:
        raise ValueError(
            f"preprocess is random: it applies {type(transform).__name__} with p={transform.p}. "
            "Pass the transform used for evaluation, with no random crop or flip."
        )
    if transform.p:
        for inner in getattr(transform, "transforms", ()):
            _require_certain(inner)


# A fast tokenizer keeps its truncation and padding as state, which every call sets. Two threads that share one
# spoil each other's texts. Each private copy here is only ever called with one setting, or by one thread.
_lock = threading.Lock()
Copies = WeakKeyDictionary[Any, tuple[Any, dict[int | None, Any]]]  # each with the settings that it was made under
_shared = Copies()
_of_thread = threading.local()


def _is_fast(value: Any) -> bool:
    return hasattr(type(value), "backend_tokenizer")


def private_tokenizer(tokenizer: Any, most_tokens: int | None = None) -> Any:
    """A copy to call with no truncation, or else always with `most_tokens`. It follows changes to the user's."""
    return _copy_in(_shared, tokenizer, most_tokens) if _is_fast(tokenizer) else tokenizer


def with_private_tokenizers(function: Any) -> Any:
    """A function of the user's, which in the background calls copies of the tokenizers that it refers to."""
    if may_borrow() or "tokenizers" not in sys.modules:
        return function
    copies = vars(_of_thread).setdefault("copies", Copies())

    def replaced(value: Any) -> Any:
        return _copy_in(copies, value, None) if _is_fast(value) else value

    return Redirection(replaced, is_wanted=lambda value: _is_fast(value) or isinstance(value, nn.Module))(function)


def _copy_in(copies: Copies, tokenizer: Any, most_tokens: int | None) -> Any:
    settings = _settings(tokenizer)
    with _lock:
        if tokenizer not in copies or copies[tokenizer][0] != settings:
            copies[tokenizer] = settings, {}
        by_limit = copies[tokenizer][1]
        if most_tokens not in by_limit:
            by_limit[most_tokens] = copy.deepcopy(tokenizer)
        return by_limit[most_tokens]


def _settings(tokenizer: Any) -> tuple[Any, ...]:
    backend = tokenizer.backend_tokenizer
    plain = {name: value for name, value in vars(tokenizer).items() if isinstance(value, str | int | None)}
    normalised = backend.normalizer and backend.normalizer.normalize_str("A \N{LATIN CAPITAL LETTER E WITH ACUTE}")
    return id(backend), len(backend.get_added_tokens_decoder()), normalised, plain
