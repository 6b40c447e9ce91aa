"""What covers a region of a picture, where nothing else is asked for."""

from dataclasses import dataclass, field
from typing import Literal

import torch

from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.mean import MeanFill
from icswidget.interventions.imputers.mirror import mirrored
from icswidget.support.statistics import Array

PictureFill = Literal["mirror", "mean"]

_WIDEST_MIRRORED = 0.75  # of a picture; what a wider region leaves is often the subject, which would be multiplied


@dataclass(frozen=True)
class CoveringFill(Imputer):
    """A region's mirrored surroundings, or the mean of the rest. An input that is no picture always gets the mean.

    A flat colour is strange to a model, and a mirror may repeat what it looks for. So each can check the other.
    """

    fill: PictureFill = "mirror"
    second: bool = False  # it gives each region the one of the two that `fill` does not
    mean: MeanFill = field(default_factory=MeanFill)

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        first_mirrors = self.fill == "mirror" and mask.mean() <= _WIDEST_MIRRORED
        if not isinstance(layout, PictureLayout) or first_mirrors == self.second:
            return self.mean.values(layout, mask)
        arranged = layout.arranged(layout.values)
        planes = arranged.to(torch.promote_types(arranged.dtype, torch.float32)).numpy()
        return layout.restored(torch.from_numpy(mirrored(planes, mask)))
