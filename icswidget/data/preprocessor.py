"""The user's `preprocess`, which turns loaded items into model-ready samples."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch

from icswidget.data.arguments import Arguments
from icswidget.data.cells import bad_cell, numeric_table
from icswidget.data.colours import Normalisation
from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.data.samples import Sample, as_sample, as_tensors, devices_of, padded_side, without_padding
from icswidget.data.tokenizers import private_tokenizer, with_private_tokenizers
from icswidget.data.unread import unread_columns
from icswidget.support.randomness import borrowed_generators

if TYPE_CHECKING:
    from icswidget.data.modalities.base import Modality

_SAMPLED_ROWS = 32


def is_tokenizer(preprocess: object) -> bool:
    return descends_from(preprocess, "PreTrainedTokenizerBase")


def is_albumentation(preprocess: object) -> bool:
    return any(base.__module__.startswith("albumentations") for base in type(preprocess).__mro__)


def descends_from(value: object, name: str) -> bool:
    """By the class's name, so that its library need not be imported."""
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
    # Whether padding changes the model's output, by `padded_side`. A feeder's copies share it.
    reads_padding: dict[str, bool] = field(default_factory=dict)
    # By a table's columns, those of them that never reach the model. A feeder's copies share it too.
    unread: dict[tuple[Any, ...], frozenset[Any]] = field(default_factory=dict)
    normalisations: dict[tuple[int, ...], Normalisation | None] = field(
        default_factory=dict, init=False
    )  # by picture size

    def __post_init__(self) -> None:
        if transformer := transformer_of(self.preprocess):
            self.preprocess = transformer
            if hasattr(transformer, "feature_names_in_"):
                self.columns, self.order_known = list(transformer.feature_names_in_), True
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
        found = getattr(self.preprocess, "feature_extractor", self.preprocess)
        return found if descends_from(found, "SequenceFeatureExtractor") else None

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

    def require_preprocess(self, modality: "Modality", title: str) -> None:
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

    def sample(self, dataset: Dataset, index: int) -> Sample:
        self.require_preprocess(dataset.modality, dataset.title)
        return self.prepare(dataset.modality, dataset.load(index), dataset.describe(index))

    def prepare(self, modality: "Modality", item: Any, name: str) -> Sample:
        sample = modality.prepare(self, item, name)
        for value in sample.values():
            if value.is_floating_point() and not value.isfinite().all():
                rows = " A scikit-learn model that takes missing values can be given a DataFrame."
                rows *= value.ndim == 1 and len(sample) == 1 and self.use_of("") is None
                raise ValueError(f"There is a NaN or infinite value in {name}. Remove the item or fill it in.{rows}")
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

    def require_order_of(self, examples: Dataset) -> None:
        """The examples' own order of columns is the model's, and no table that was read before them may override it."""
        if self.columns is None or self.order_known:
            return
        item, name = examples.load(0), examples.describe(0)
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
            made = [self.call(table.iloc[0].copy(), batched_ndim=4) for table in (row, aligned)]
            return digest(made[0]) == digest(made[1])
        return False

    def unread_in(self, dataset: Dataset) -> frozenset[Any]:
        """The columns of a source of rows that `preprocess` drops."""
        first = dataset.load(0)
        if not isinstance(first, pd.DataFrame):
            return frozenset()
        columns = tuple(self.align(first, dataset.title).columns)
        if columns not in self.unread and self.preprocess is not None:
            some = map(dataset.load, range(min(len(dataset), _SAMPLED_ROWS)))
            table = self.align(pd.concat(some) if dataset.table is None else dataset.table, dataset.title)
            trial = replace(self)

            def read(rows: pd.DataFrame) -> Any:
                if not callable(self.preprocess):
                    return trial.transformed(rows)
                samples = (trial.call(rows.iloc[place].copy(), batched_ndim=4) for place in range(len(rows)))
                return {f"{place} {key}": value for place, made in enumerate(samples) for key, value in made.items()}

            self.unread[columns] = unread_columns(table, read)
        return self.unread.get(columns, frozenset())

    def call(self, item: Any, batched_ndim: int) -> Sample:
        """`preprocess` as a function. One that wraps a processor returns a batch of one, with `batched_ndim` axes."""
        function = with_private_tokenizers(self.preprocess) if _holds_text(item) else self.preprocess
        made, arguments = function(item), self.arguments
        of_a_processor = descends_from(made, "BatchFeature")  # which always makes a batch
        if isinstance(made, tuple) and len({np.shape(part) for part in made}) + len(arguments.required) > 2:
            made = dict(zip(arguments.positional[: len(made)], made, strict=True))
        if isinstance(made, Mapping) and len(made) == 1 and not arguments.takes_any_name:
            made = made if set(made) <= set(arguments.names) else next(iter(made.values()))
        self.devices = devices_of(made)
        sample = as_sample(_numeric(made))
        if of_a_processor and all(value.ndim > 1 and len(value) == 1 for value in sample.values()):
            return {key: value[0] for key, value in sample.items()}
        return {key: v[0] if v.ndim == batched_ndim and len(v) == 1 else v for key, v in sample.items()}

    def first_of(self, batch: Mapping[str, torch.Tensor]) -> Sample:
        """Of a processor's batch of one. A lone tensor goes by position to a model that has another name for it."""
        by_position = len(batch) == 1 and not (self.arguments.takes_any_name or batch.keys() & self.arguments.names)
        return {"" if by_position else key: value[0] for key, value in batch.items()}

    def transformed(self, table: pd.DataFrame | list[str]) -> torch.Tensor:
        """Rows through a fitted scikit-learn transformer."""
        rows = self.preprocess.transform(table)
        return _numeric(rows.toarray() if hasattr(rows, "toarray") else rows)

    @property
    def token_limit(self) -> int:
        return min(self.preprocess.model_max_length, self.max_tokens or 10**9)

    @property
    def tokenizer(self) -> Any:
        """`preprocess`, for calls that neither truncate nor pad."""
        return private_tokenizer(self.preprocess)

    def tokenize(self, *texts: str) -> Any:
        """One text, or a pair."""
        most = self.token_limit
        encoding = self.tokenizer(*texts, verbose=False)
        if len(encoding["input_ids"]) <= most:
            return encoding
        return private_tokenizer(self.preprocess, most)(*texts, truncation=True, max_length=most)

    def require_repeatable(self, dataset: Dataset) -> None:
        seen = set()
        for seed in range(1 if dataset.modality.model_ready or self.preprocess is None else 6):
            with borrowed_generators(seed):
                seen.add(digest(self.sample(dataset, 0)))
        if len(seen) > 1:
            raise ValueError(
                f"preprocess is random: it gave different results for {dataset.describe(0)}. "
                "Pass the transform used for evaluation, with no random crop or flip."
            )


def _holds_text(item: Any) -> bool:
    parts = item.values() if isinstance(item, Mapping) else item if isinstance(item, tuple | pd.Series) else [item]
    return any(isinstance(part, str) for part in parts)


def _numeric(made: Any) -> Any:
    """What `preprocess` returned, as tensors. Columns of several types, such as floats and flags, become floats."""
    mixed = isinstance(made, pd.DataFrame | pd.Series | np.ndarray) and np.asarray(made).dtype == object
    return as_tensors(np.asarray(made).astype(np.float64) if mixed else made)


def _require_certain(transform: Any) -> None:
    """An albumentations transform has a generator of its own, so a rare step would slip past a few trial runs."""
    if 0 < transform.p < 1:
        raise ValueError(
            f"preprocess is random: it applies {type(transform).__name__} with p={transform.p}. "
            "Pass the transform used for evaluation, with no random crop or flip."
        )
    for inner in getattr(transform, "transforms", ()) if transform.p else ():
        _require_certain(inner)
