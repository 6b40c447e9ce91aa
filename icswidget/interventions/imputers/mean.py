"""The mean of the rest of the input."""

from dataclasses import dataclass

import numpy as np
import torch

from icswidget.data.layouts.base import Field, Layout
from icswidget.data.layouts.signals import Signal
from icswidget.interventions.imputers.base import Imputer
from icswidget.support.statistics import Array


@dataclass(frozen=True)
class MeanFill(Imputer):
    """Each channel's mean outside the region, or over the whole input if the region leaves nothing."""

    counts_padding: bool = False  # whether a signal's padding counts towards its mean

    asked_once = True

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        if not isinstance(layout, Field):
            return super().values(layout, mask)
        counted = np.ones_like(mask)
        if isinstance(layout, Signal) and layout.real is not None and not self.counts_padding:
            counted = layout.real.numpy()
        rest = counted & ~mask
        if not rest.any():
            rest = counted
        arranged = layout.arranged(layout.values)
        values = arranged.to(torch.promote_types(arranged.dtype, torch.float32)).numpy()
        axes = tuple(range(-mask.ndim, 0))
        means = values.mean(axes, dtype=np.float64, keepdims=True, where=rest)
        return layout.restored(torch.from_numpy(means).to(arranged.dtype).expand_as(arranged))
