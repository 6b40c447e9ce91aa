"""The user's `preprocess`, which turns loaded items into model-ready samples."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from icswidget.inputs.colours import Normalisation
from icswidget.inputs.identity import digest
from icswidget.inputs.samples import Sample, as_sample, as_tensors
from icswidget.inputs.sources import Source
from icswidget.support.progress import warn
from icswidget.support.randomness import borrowed_generators

if TYPE_CHECKING:
    from icswidget.inputs.modalities.base import Modality


def is_tokenizer(preprocess: object) -> bool:
    return any(base.__name__ == "PreTrainedTokenizerBase" for base in type(preprocess).__mro__)


def transformer_of(preprocess: Any) -> Any:
    """The scikit-learn transformer that `preprocess` is, or is the `transform` method of."""
    method = getattr(preprocess, "__name__", "") == "transform" and inspect.ismethod(preprocess)
    owner = preprocess.__self__ if method else preprocess
    return owner if hasattr(owner, "transform") and hasattr(owner, "fit") else None


@contextmanager
def blaming_preprocess(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ValueError(f"preprocess failed on {name}: {type(error).__name__}: {error}") from error


@dataclass
class Feeder:
    """The user's `preprocess`, and what has been learned of how to call it."""

    preprocess: Any = None
    grey: bool = False  # pictures are handed over with one channel
    # Pictures: "pillow", "tensor" (C, H, W) or "array" (H, W, C). "float" converts arrays of whole numbers, and "codes"
    # keeps a table's whole numbers whole.
    form: str = "pillow"
    columns: list[Any] | None = None
    order_known: bool = False  # whether the model itself named the columns, or the user has been told
    max_tokens: int | None = None
    normalisations: dict[torch.Size, Normalisation | None] = field(default_factory=dict, init=False)  # by picture size

    def __post_init__(self) -> None:
        if transformer := transformer_of(self.preprocess):
            self.preprocess = transformer
            if hasattr(transformer, "feature_names_in_"):
                self.columns, self.order_known = list(transformer.feature_names_in_), True
        elif self.preprocess is not None and not callable(self.preprocess):
            raise TypeError(
                f"preprocess must be a transform, processor, tokenizer or function, not {self.preprocess!r}."
            )

    def require_preprocess(self, modality: "Modality", title: str) -> None:
        if self.preprocess is None and modality.preprocess_advice:
            raise ValueError(
                f"{title} holds raw {modality.name}s, and how the model wants them is never guessed. "
                f"Pass {modality.preprocess_advice}, or a function from one item to a tensor."
            )

    def sample(self, source: Source, index: int) -> Sample:
        self.require_preprocess(source.modality, source.title)
        return self.prepare(source.modality, source.load(index), source.describe(index))

    def prepare(self, modality: "Modality", item: Any, name: str) -> Sample:
        sample = modality.prepare(self, item, name)
        for value in sample.values():
            if value.is_floating_point() and not value.isfinite().all():
                rows = " A scikit-learn model that takes missing values can be given a DataFrame." * (value.ndim == 1)
                raise ValueError(f"There is a NaN or infinite value in {name}. Remove the item or fill it in.{rows}")
        return _without_padding(sample)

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
        if not self.order_known:
            self.order_known = True
            warn(
                f"The columns of {name} are in another order than the first table's. They are matched by name, and the "
                f"model gets them in the first table's order, {self.columns[:3]}...: check that this is its own."
            )
        return table[self.columns]

    def call(self, item: Any, batched_ndim: int) -> Sample:
        """`preprocess` as a function. One that wraps a processor returns a batch of one, with `batched_ndim` axes."""
        sample = as_sample(as_tensors(self.preprocess(item)))
        return {key: v[0] if v.ndim == batched_ndim and len(v) == 1 else v for key, v in sample.items()}

    def transformed(self, table: pd.DataFrame | list[str]) -> torch.Tensor:
        """Rows through a fitted scikit-learn transformer."""
        rows = self.preprocess.transform(table)
        return as_tensors(rows.toarray() if hasattr(rows, "toarray") else rows)

    @property
    def token_limit(self) -> int:
        return min(self.preprocess.model_max_length, self.max_tokens or 10**9)

    def tokenize(self, text: str) -> Any:
        most = self.token_limit
        encoding = self.preprocess(text, verbose=False)
        if len(encoding["input_ids"]) > most:
            warn(f"A text is longer than the model's {most} tokens, so only its start is read: {text[:40]!r}…")
            encoding = self.preprocess(text, truncation=True, max_length=most)
        return encoding

    def require_repeatable(self, source: Source) -> None:
        if source.modality.model_ready and callable(self.preprocess) and not is_tokenizer(self.preprocess):
            warn(
                f"preprocess is not applied to {source.title}: arrays and tensors, but for uint8, count as model-ready."
            )
        seen = set()
        for seed in range(1 if source.modality.model_ready or self.preprocess is None else 6):
            with borrowed_generators(seed):
                seen.add(digest(self.sample(source, 0)))
        if len(seen) > 1:
            raise ValueError(
                f"preprocess is random: it gave different results for {source.describe(0)}. "
                "Pass the transform used for evaluation, with no random crop or flip."
            )


def numeric_table(table: pd.DataFrame, name: str) -> torch.Tensor:
    for column, dtype in table.dtypes.items():
        if (dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind not in "biuf":
            raise TypeError(
                f"The column {column!r} of {name} is not numeric. Encode it, or pass preprocess=: "
                "a fitted scikit-learn transformer, or a function from one row to a tensor."
            )
    return torch.tensor(np.ascontiguousarray(table.to_numpy(dtype=np.float64, na_value=np.nan)))


def _without_padding(sample: Sample) -> Sample:
    """Padding is cut away and batches hold items of one length, so padding cannot reach any score."""
    mask = sample.get("attention_mask")
    if mask is None or mask.ndim != 1 or mask.all():
        return sample
    return {key: value[mask.bool()] if value.shape[:1] == mask.shape else value for key, value in sample.items()}
