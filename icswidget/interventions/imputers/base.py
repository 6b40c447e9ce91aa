"""What is asked of an imputer."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import pandas as pd
import torch

from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.modalities.text import Span
from icswidget.support.statistics import Array


class Imputer:
    """It says what takes the place of a region, and writes nothing itself.

    A subclass has the methods for the kinds of input that it `suits`. It must give the same answer each time.
    """

    # Whether LIME and SHAP ask it once, for the whole input, and cut all their masks from that answer in batches.
    # Otherwise they ask it for each mask.
    asked_once: ClassVar[bool] = False

    def suits(self, part: Any) -> bool:
        """Whether it can fill this input, which is a `Layout`, a text or a table."""
        return isinstance(part, GridLayout)

    def at(self, index: int, key: Any) -> "Imputer":
        """The imputer for the input `key` of the item at this position."""
        return self

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        """A tensor in the input's shape, of which only the masked values are used.

        The mask of a picture, a signal or a volume has no channels. A mask of one slice stands for every slice.
        """
        raise self._refusal(layout.name)

    def words(self, text: str, spans: Sequence[Span]) -> list[str]:
        """What stands in each span of the text. An empty string drops it."""
        raise self._refusal("text")

    def cells(self, table: pd.DataFrame, column: Any, masks: Mapping[Any, Array]) -> list[Any]:
        """The column's value in each row. `masks` has, for each column that is replaced, the rows in which it is."""
        raise self._refusal("table")

    def _refusal(self, kind: str) -> TypeError:
        return TypeError(f"{type(self).__name__} cannot fill a region of a {kind}. Choose another imputer.")
