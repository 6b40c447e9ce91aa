"""What takes the place of a removed feature."""

import copy
import numbers
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.inputs.feeder import Feeder
from icswidget.inputs.samples import Sample, main_input, own_sample, with_main_input
from icswidget.inputs.sources import Source
from icswidget.support.statistics import Array


def own_copy(value: Any) -> Any:
    """The `fill` argument, safe from what the user does to it later."""
    return value.detach().clone() if isinstance(value, torch.Tensor) else copy.deepcopy(value)


class Fill:
    """The `fill` and `background` arguments, with what is needed to turn them into inputs of one model."""

    def __init__(
        self,
        value: Any,
        background: Source | None,
        feeder: Feeder,
        device: torch.device,
        coded: Collection[Any],
        read: Callable[[Any, str], Source],
    ) -> None:
        """`coded` names the columns that are known to hold categories, and `read` makes a source of a value."""
        self.value, self.background, self.feeder, self.device, self.coded = value, background, feeder, device, coded
        self._read = read
        self._input: Source | None = None
        self.typical_row: dict[Any, Any] | None = None  # kept here for tables, as it costs a pass over the background

    @property
    def name(self) -> str | float:
        value = self.value
        return value if isinstance(value, str) else float(value) if isinstance(value, numbers.Real) else "an input"

    def is_named(self, name: str) -> bool:
        return isinstance(self.value, str) and self.value == name

    @property
    def is_numbers(self) -> bool:
        listed = isinstance(self.value, list | tuple | pd.Series)
        return listed and all(isinstance(number, numbers.Real) for number in self.value)

    @cached_property
    def background_mean(self) -> torch.Tensor:
        source = self.background
        if source is None:
            raise ValueError(
                'fill="mean" needs background=: rows whose means replace the removed columns, such as the training '
                "data. Or pass a number or a row as fill=."
            )
        rows = (main_input(self.feeder.sample(source, i)).double() for i in range(len(source)))
        return sum(rows, torch.zeros(())) / len(source)

    def as_input(self, ndim: int) -> Source:
        """The fill as a source of one item. An array with at most `ndim` axes has no batch axis."""
        if self._input is None:
            value = self.value
            if isinstance(value, str) and "." not in value:
                raise ValueError(
                    f'fill={value!r} is not known here. Use "mean", "blur" (for pictures), a number or an input.'
                )
            lone = isinstance(value, torch.Tensor | np.ndarray) and value.ndim <= ndim
            source = self._read(value[None] if lone else value, "fill")
            if len(source) > 1:
                raise ValueError(
                    f"fill holds {len(source)} items. Give one, or pass them as background= to use their mean."
                )
            self._input = source.portable()
        return self._input

    def as_values(self, x: torch.Tensor) -> torch.Tensor:
        """The fill for the model-ready `x`: a number, a list of numbers, an input, or the background's mean."""
        value, feeder = self.value, self.feeder
        if isinstance(value, numbers.Real):
            return fitted(torch.full(x.shape, float(value), dtype=torch.float64), x)
        if self.is_numbers:
            if isinstance(value, pd.Series) and feeder.columns and not isinstance(value.index, pd.RangeIndex):
                value = feeder.align(value.to_frame().T, "the fill").iloc[0]
            return fitted(main_input(feeder.sample(self._read(np.array(value, dtype=float)[None], "fill"), 0)), x)
        if self.is_named("mean"):
            return fitted(self.background_mean, x)
        return fitted(main_input(feeder.sample(self.as_input(x.ndim), 0)), x)

    def renderer(self, sample: Sample, values: torch.Tensor, segments: torch.Tensor) -> Callable[[Array], Sample]:
        """From masks to batches. `segments` broadcasts against the input, and holds each value's feature."""
        device = self.device
        sample, values, segments = (
            {k: v.to(device) for k, v in own_sample(sample).items()},
            values.to(device),
            segments.to(device),
        )

        def render(masks: Array) -> Sample:
            kept = torch.tensor(masks, device=device)[:, segments]
            batch = {key: value.expand(len(masks), *value.shape) for key, value in sample.items()}
            return with_main_input(batch, torch.where(kept, main_input(sample), values).contiguous())

        return render


def fitted(fill: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """The fill in the example's type, unless that would round the mean of whole numbers."""
    if fill.shape != x.shape:
        raise ValueError(f"The fill has shape {tuple(fill.shape)} and the example {tuple(x.shape)}. Make them equal.")
    exact = x.is_floating_point() or bool((fill.double() % 1 == 0).all())
    return fill.to(x) if exact else fill.to(x.device, torch.float64)
