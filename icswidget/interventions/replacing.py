"""Replacing regions: the one place where an imputer's answer is written into an item.

Edits and discovery come through `Replace`. LIME and SHAP, which make many masks of one example, call the functions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from icswidget.data.dataset import Dataset
from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.data.layouts.signals import Signal
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.columns import columns_of, with_columns
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.intervention import Edited, Editing, Intervention, items_to_edit
from icswidget.interventions.regions import ColumnRegions, Regions, TextMask
from icswidget.support.statistics import Array


@dataclass(frozen=True, eq=False)
class Replace(Intervention):
    """Puts what the imputer gives in the place of each item's region. That covers the region, or pastes into it."""

    regions: Regions | ColumnRegions
    imputer: Imputer

    def apply(self, dataset: Dataset, preprocessor: Preprocessor) -> Edited:
        if isinstance(self.regions, ColumnRegions):
            editing = Editing("other values in some columns", dataset, preprocessor)
            return self.in_columns(editing, columns_of(editing, self.regions.columns))
        modality, read = items_to_edit(dataset, preprocessor, self.regions.as_seen)
        altered = np.zeros(len(dataset), dtype=bool)

        def make(index: int) -> Any:
            item = read(index)
            before = modality.parts(item, preprocessor)
            after = {key: self.in_input(index, key, part) for key, part in before.items()}
            altered[index] = any(_differs(before[key], after[key]) for key in before)
            return modality.with_parts(item, after)

        edited = Dataset.lazy(f"{dataset.title}, with a region covered or pasted", modality, dataset.names, make)
        return Edited.of(edited, altered, dataset)

    def in_input(self, index: int, key: Any, part: Any) -> Any:
        """The input `key` of the item at this position, with its region replaced. A `Layout` gives a tensor."""
        assert isinstance(self.regions, Regions)
        mask = self.regions.mask(index, key, part)
        if mask is None:
            return part.values if isinstance(part, Layout) else part
        imputer = self.imputer.at(index, key)
        if isinstance(mask, TextMask):
            return replace_words(part, mask, imputer)
        if isinstance(part, Image.Image):
            return _replace_pixels(part, mask, imputer)
        return replace_values(part, mask, imputer)

    def in_columns(self, editing: Editing, table: pd.DataFrame) -> Edited:
        """The examples with their cells replaced. `table` holds their columns, as `columns_of` gives them."""
        assert isinstance(self.regions, ColumnRegions)
        return with_columns(editing, table, replace_cells(table, self.regions.masks(len(table)), self.imputer))


def _differs(before: Any, after: Any) -> bool:
    if isinstance(before, Layout):
        return after is not before.values and not torch.equal(before.values, after)
    return after is not before and after != before


def write_values(x: torch.Tensor, mask: torch.Tensor, fill: torch.Tensor) -> torch.Tensor:
    """`x` with `fill` wherever the mask is true. A batch of masks, or of fills, gives a batch."""
    return torch.where(mask, fill, x).contiguous()


def replace_values(layout: Layout, mask: Array, imputer: Imputer) -> torch.Tensor:
    """A model-ready input with a region replaced, in its own type. A signal's padding stays padding."""
    fill = imputer.values(layout, mask).to(layout.values)
    if isinstance(layout, Signal) and layout.real is not None:
        mask = mask & layout.real.numpy()
    if isinstance(layout, GridLayout):
        where = layout.over_channels(np.broadcast_to(mask, layout.sides))
    else:
        where = torch.tensor(mask, device="cpu")
    return write_values(layout.values, where, fill)


def _replace_pixels(picture: Image.Image, mask: Array, imputer: Imputer) -> Image.Image:
    layout = PictureLayout(torch.from_numpy(np.array(picture, np.float32)), (0, 1))
    pixels = replace_values(layout, mask, imputer).round_().clamp_(0, 255)
    return Image.fromarray(pixels.byte().numpy())


def replace_words(text: str, mask: TextMask, imputer: Imputer) -> str:
    """A text with each of the mask's spans replaced or dropped."""
    spans, spacing = mask
    pieces: list[str] = []
    done = 0
    words = imputer.words(text, spans)
    for (start, end), word in zip(spans, words, strict=True):
        pieces += (text[done:start], word)
        done = end
    pieces.append(text[done:])
    if spacing is None:
        return "".join(pieces)
    spaced = pieces[:1]
    for (start, end), word, after in zip(spans, words, pieces[2::2], strict=True):
        if word:
            spaced += (word, after)
        else:
            spaced += spacing(_last_words(spaced), text[start:end], after)
    return "".join(spaced)


def _last_words(pieces: list[str]) -> str:
    """Take the last piece that is not blank off the list, with the blanks after it."""
    last = ""
    while pieces and not last.strip():
        last = pieces.pop() + last
    return last


def write_cells(options: pd.Series, mask: Array, fills: Array | int, originals: Array | int) -> pd.Series:
    """A column in the type of `options`, which holds its values and its fills at the positions given for each row."""
    return pd.Series(options.array.take(np.where(mask, fills, originals)), dtype=options.dtype)


def replace_cells(table: pd.DataFrame, masks: Mapping[Any, Array], imputer: Imputer) -> dict[Any, list[Any]]:
    """The values of each masked column, with the imputer's in the masked rows."""
    rows = np.arange(len(table))
    columns = {}
    for name, mask in masks.items():
        options = pd.Series([*table[name], *imputer.cells(table, name, masks)], dtype=object)
        columns[name] = write_cells(options, mask, len(table) + rows, rows).tolist()
    return columns
