"""The mean of the rest of the input."""

from dataclasses import dataclass

import numpy as np
import torch

from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.layouts.signals import Signal
from icswidget.interventions.imputers.base import Imputer
from icswidget.support.statistics import Array


@dataclass(frozen=True)
class MeanFill(Imputer):
    """Each channel's mean outside the region, or over the whole input if the region leaves nothing."""

    counts_padding: bool = False  # whether a signal's padding counts towards its mean
    sum_type: type | None = np.float64  # None is the input's own, which is too coarse for millions of pixels

    asked_once = True

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        if not isinstance(layout, GridLayout):
            return super().values(layout, mask)
        counted = np.ones_like(mask)
        if isinstance(layout, Signal) and layout.real is not None and not self.counts_padding:
            counted = layout.real.numpy()
        rest = counted & ~mask
        if not rest.any():
            rest = counted
        arranged = layout.arranged(layout.values)
        values = arranged.to(torch.promote_types(arranged.dtype, torch.float32)).numpy()
        lines = values.shape[: -mask.ndim]  # one for each channel, and for each slice if the mask is of one
        outside = values.reshape(*lines, -1) if rest.all() else values[..., rest]
        means = torch.from_numpy(outside.mean(-1, dtype=self.sum_type)).reshape(*lines, *[1] * mask.ndim)
        return layout.restored(means.to(arranged.dtype).expand_as(arranged))
