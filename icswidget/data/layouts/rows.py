"""Inputs whose values are features one by one: rows of numbers or codes, and token ids."""

from dataclasses import dataclass
from typing import Any, Self

import torch

from icswidget.data.display import CELLS, Shown, cell, shortened
from icswidget.data.layouts.base import Layout
from icswidget.data.preprocessor import Use


@dataclass(frozen=True, eq=False)
class RowLayout(Layout):
    """A row of numbers, or of codes."""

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


@dataclass(frozen=True, eq=False)
class FixedLayout(RowLayout):
    """It describes another input, as lengths and masks do. It goes to the model as it is, and has no features."""

    name = "fixed"


@dataclass(frozen=True, eq=False)
class TokenLayout(Layout):
    """Token ids whose tokenizer is known."""

    tokenizer: Any = None

    name = "text"

    @property
    def words(self) -> list[str]:
        return self.tokenizer.convert_ids_to_tokens(self.values.tolist())

    @property
    def ordinary(self) -> torch.Tensor:
        """For each token, whether it is part of the text, and no special one."""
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
