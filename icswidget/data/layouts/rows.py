"""Inputs whose values are features one by one: rows of numbers or codes, and token ids."""

from dataclasses import dataclass
from typing import Any, Self

import torch

from icswidget.data.fill import Fill
from icswidget.data.layouts.base import Extent, Layout, Split
from icswidget.data.masking import Columns, Features, Words, draw_columns
from icswidget.data.preprocessor import Use
from icswidget.data.previews import CELLS, Shown, cell, shortened


@dataclass(frozen=True, eq=False)
class Row(Layout):
    codes: bool = False  # the model looks its values up, so their mean is no input

    name = "table"

    @classmethod
    def of(cls, x: torch.Tensor, use: Use | None) -> Self:
        return cls(x, bool(use and use.step == "lookup"))

    @property
    def labels(self) -> Any:
        """The columns' names. A lone number has none."""
        return range(self.values.numel()) if self.values.ndim else [""]

    def preview(self) -> Shown:
        values = self.values.flatten()[:CELLS].tolist()
        return {"row": [(str(label), cell(value)) for label, value in zip(self.labels, values, strict=False)]}

    def default_features(self, divisions: int) -> Features:
        return Columns()

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        return fill.default_for_columns

    def split(self, features: Features, fill: Fill) -> Split | None:
        if not isinstance(features, Columns):
            return None
        x, values = self.values, fill.as_values(self.values, self.codes)
        names = self.labels if fill.key else fill.preprocessor.columns or self.labels
        drawing = draw_columns(names, x.flatten().tolist(), None if fill.averages else values.flatten().tolist())
        return Split(torch.arange(x.numel(), device="cpu").reshape(x.shape), values, drawing)


@dataclass(frozen=True, eq=False)
class Fixed(Row):
    """It describes another input, as lengths and masks do. It goes to the model as it is, and has no features."""

    name = "fixed"


@dataclass(frozen=True, eq=False)
class Tokens(Layout):
    """Token ids whose tokenizer is known."""

    tokenizer: Any = None

    name = "text"
    splitting_advice = "revel.Words()"

    @property
    def words(self) -> list[str]:
        return self.tokenizer.convert_ids_to_tokens(self.values.tolist())

    @property
    def ordinary(self) -> torch.Tensor:
        special = set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id}
        # Some tokenizers do not declare all the tokens that they put around a text.
        special |= set(self.tokenizer("", "")["input_ids"]) | set(self.tokenizer([("", "")])["input_ids"][0])
        return torch.tensor([token not in special for token in self.values.tolist()], device="cpu")

    @property
    def blank(self) -> int | None:
        """The id that stands for a removed token."""
        return next((i for i in (self.tokenizer.mask_token_id, self.tokenizer.unk_token_id) if i is not None), None)

    @property
    def is_pair(self) -> bool:
        """Whether a special token stands between ordinary ones."""
        return bool((self.ordinary.nonzero()[:, 0].diff() > 1).any())

    def preview(self) -> Shown:
        return {"text": shortened(self.tokenizer.decode(self.values, skip_special_tokens=not self.is_pair))}

    def default_features(self, divisions: int) -> Features:
        return Words()

    def split(self, features: Features, fill: Fill) -> Split | None:
        if not isinstance(features, Words):
            return None
        ordinary, x = self.ordinary, self.values
        if not ordinary.any():
            raise ValueError("An example holds only special tokens, so there is nothing to remove. Leave it out.")
        values = torch.full_like(x, self._id_of(fill)) if isinstance(fill.value, str) else fill.as_values(x)
        words = [word for word, shown in zip(self.words, ordinary, strict=True) if shown]
        return Split(torch.where(ordinary, ordinary.cumsum(0) - 1, -1), values, {"words": words})

    def _id_of(self, fill: Fill) -> int:
        tokenizer = self.tokenizer
        fill.require_one_for_words()
        if fill.is_named("mean"):
            ids = [] if self.blank is None else [self.blank]
        else:
            ids = tokenizer(fill.value, add_special_tokens=False)["input_ids"]
        if len(ids) != 1:
            raise ValueError(
                f"fill={fill.value!r} is not one token, so it cannot replace a token id. Give a token or its id, or "
                "pass the texts themselves, whose words can be dropped."
            )
        return ids[0]
