"""The input itself, blurred."""

import torch

from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.layouts.signals import Signal
from icswidget.interventions.imputers.base import Imputer
from icswidget.support.statistics import Array

_RADII_IN_A_SIDE = 12  # so strong a blur leaves the broad colours and none of the shapes


class BlurFill(Imputer):
    """A strong Gaussian blur of the whole input, less a signal's padding."""

    asked_once = True

    def values(self, layout: Layout, mask: Array) -> torch.Tensor:
        if isinstance(layout, Signal):
            return layout.changed(_blurred)
        if isinstance(layout, GridLayout):
            return layout.restored(_blurred(layout.arranged(layout.values).double()))
        return super().values(layout, mask)


def _blurred(arranged: torch.Tensor) -> torch.Tensor:
    from scipy.ndimage import gaussian_filter

    radii = [side / _RADII_IN_A_SIDE for side in arranged.shape[1:]]
    return torch.from_numpy(gaussian_filter(arranged.numpy(), (0, *radii)))
