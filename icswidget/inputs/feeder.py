"""Turning loaded items into model-ready samples, and samples into batches."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from icswidget.inputs.sources import Source, as_tensors, digest, is_tokenizer, transformer_of
from icswidget.support.progress import warn
from icswidget.support.randomness import borrowed_generators

# One item, or a batch, as the model takes it: keyword arguments, where "" is the one positional argument.
Sample = dict[str, torch.Tensor]

_EXAMPLES = {
    "picture": "preprocess=AutoImageProcessor.from_pretrained(name), or preprocess=weights.transforms()",
    "text": "preprocess=AutoTokenizer.from_pretrained(name)",
}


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

    def __post_init__(self) -> None:
        if transformer := transformer_of(self.preprocess):
            self.preprocess = transformer
            if hasattr(transformer, "feature_names_in_"):
                self.columns, self.order_known = list(transformer.feature_names_in_), True
        elif self.preprocess is not None and not callable(self.preprocess):
            raise TypeError(
                f"preprocess must be a transform, processor, tokenizer or function, not {self.preprocess!r}."
            )

    def require_preprocess(self, source: Source) -> None:
        if self.preprocess is None and source.kind in _EXAMPLES:
            raise ValueError(
                f"{source.title} holds raw {source.kind}s, and how the model wants them is never guessed. "
                f"Pass {_EXAMPLES[source.kind]}, or a function from one item to a tensor."
            )

    def sample(self, source: Source, index: int) -> Sample:
        self.require_preprocess(source)
        return self.prepare(source.load(index), source.describe(index))

    def prepare(self, item: Any, name: str) -> Sample:
        if isinstance(item, pd.DataFrame):
            item = self.align(item, name)
        if isinstance(item, torch.Tensor | dict):
            sample = dict(item) if isinstance(item, dict) else {"": item.double() if self.form == "float" else item}
        elif self.preprocess is None:
            sample = {"": self.numbers(item, name)[0]}
        else:
            try:
                sample = self._preprocessed(item)
            except Exception as error:
                raise ValueError(f"preprocess failed on {name}: {type(error).__name__}: {error}") from error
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

    def _preprocessed(self, item: Any) -> Sample:
        if isinstance(item, Image.Image):
            item = item.convert("L") if self.grey else item
        if isinstance(item, str) and is_tokenizer(self.preprocess):
            return {key: torch.tensor(value) for key, value in self.tokenize(item).items()}
        if hasattr(self.preprocess, "image_processor") or hasattr(self.preprocess, "model_input_names"):
            if self.grey:
                item = np.asarray(item)[..., None]
            return {key: value[0] for key, value in self.preprocess(images=item, return_tensors="pt").items()}
        if not callable(self.preprocess):
            return {"": self.transformed([item] if isinstance(item, str) else item)[0].double()}
        if isinstance(item, pd.DataFrame):
            item = item.iloc[0].copy()
        elif isinstance(item, Image.Image) and self.form != "pillow":
            array = np.array(item)
            item = array if self.form == "array" else torch.from_numpy(np.atleast_3d(array)).permute(2, 0, 1)
        result = as_tensors(self.preprocess(item))
        sample = result if isinstance(result, dict) else {"": result}
        # Functions that wrap a processor return a batch of one.
        batched = 2 if isinstance(item, str) else 4
        return {key: v[0] if v.ndim == batched and len(v) == 1 else v for key, v in sample.items()}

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
        if source.kind == "tensor" and callable(self.preprocess) and not is_tokenizer(self.preprocess):
            warn(
                f"preprocess is not applied to {source.title}: arrays and tensors, but for uint8, count as model-ready."
            )
        seen = set()
        for seed in range(1 if source.kind == "tensor" or self.preprocess is None else 6):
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


def main_input(sample: Sample) -> torch.Tensor:
    return sample.get("input_ids", next(iter(sample.values())))


def with_main_input(sample: Sample, value: torch.Tensor) -> Sample:
    return {**sample, "input_ids" if "input_ids" in sample else next(iter(sample)): value}


def signature(sample: Sample) -> Hashable:
    """Samples can share a batch when this is equal."""
    return tuple((key, tuple(value.shape), value.is_floating_point()) for key, value in sample.items())


def stack(samples: Sequence[Sample]) -> Sample:
    return {key: torch.stack([sample[key] for sample in samples]).contiguous() for key in samples[0]}


def grouped(keys: Iterable[Hashable]) -> list[list[int]]:
    """The positions of each distinct key."""
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return list(groups.values())


def chunks(n: int, size: int) -> list[range]:
    return [range(start, min(n, start + size)) for start in range(0, n, size)]


def call(model: Callable[..., Any], batch: Mapping[str, Any]) -> Any:
    return model(*([batch[""]] if "" in batch else []), **{key: value for key, value in batch.items() if key})
