"""Fills that owe nothing to the item itself: a constant, or what another item has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.modalities.text import Span
from icswidget.interventions.imputers.base import Imputer
from icswidget.support.statistics import Array


@dataclass(frozen=True, eq=False)
class ConstantFill(Imputer):
    """A number, a number for each channel, a tensor in the input's shape, a word, or a value for each column."""

    value: Any

    asked_once = True

    def suits(self, part: Any) -> bool:
        return True

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        if isinstance(self.value, torch.Tensor):
            return self.value
        levels = np.array(self.value, np.float64)
        if not isinstance(layout, GridLayout):
            return torch.from_numpy(levels).expand_as(layout.values)
        arranged = layout.arranged(layout.values)
        if levels.size not in (1, len(arranged)):
            raise ValueError(
                f"fill has {levels.size} values. Give one, or one for each of its {len(arranged)} channels."
            )
        by_channel = torch.from_numpy(levels).reshape(-1, *[1] * len(layout.sides))
        return layout.restored(by_channel.expand_as(arranged))

    def words(self, text: str, spans: Sequence[Span]) -> list[str]:
        return [self.value] * len(spans)

    def cells(self, table: pd.DataFrame, column: Any, masks: Mapping[Any, Array]) -> list[Any]:
        value = self.value[column] if isinstance(self.value, Mapping) else self.value
        return [value] * len(table)


@dataclass(frozen=True, eq=False)
class DonorFill(Imputer):
    """What is pasted into each item."""

    donation: Callable[[int, Any], Any]  # from an item's position and an input's key, to what the donor gives
    kind: Callable[[Any], Imputer] = ConstantFill  # makes an imputer of that

    def suits(self, part: Any) -> bool:
        return not isinstance(part, pd.DataFrame)

    def at(self, index: int, key: Any) -> Imputer:
        return self.kind(self.donation(index, key))


@dataclass(frozen=True, eq=False)
class DonorRows(Imputer):
    """What is pasted into each row of a table."""

    rows: pd.DataFrame | Mapping[Any, Sequence[Any]]  # by column, a value for each row

    def suits(self, part: Any) -> bool:
        return isinstance(part, pd.DataFrame)

    def cells(self, table: pd.DataFrame, column: Any, masks: Mapping[Any, Array]) -> list[Any]:
        return list(self.rows[column])
