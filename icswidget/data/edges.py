"""A picture's edges in a few bytes, to recognise it after it has moved a little."""

import numpy as np
import torch

from icswidget.data.samples import Sample, as_planes, main_input
from icswidget.support.statistics import Array

_SIDE, _SMALLEST = 32, 12  # pixels
_LONGEST = 4  # times the shorter side


def edge_signs(sample: Sample) -> Array | None:
    """(2, H, W): whether a small grey copy gets lighter or darker, downwards and to the right. None if no picture.

    Every place has one vote, so a bright mark that two pictures share counts for no more than its area.
    """
    values = main_input(sample)
    planes = as_planes(values) if values.is_floating_point() else None
    if planes is None or min(planes.shape[1:]) < _SMALLEST:
        return None
    if max(planes.shape[1:]) > _LONGEST * min(planes.shape[1:]):  # such as the leads of an ECG
        return None
    sides = min(_SIDE, planes.shape[1]), min(_SIDE, planes.shape[2])
    grey = torch.nn.functional.adaptive_avg_pool2d(planes.detach().float(), sides).mean(0).cpu().numpy()
    steps = np.stack([np.diff(grey, axis=0)[:, 1:], np.diff(grey, axis=1)[1:]])
    return (np.sign(steps) * (np.abs(steps) > 1e-5 * np.ptp(grey))).astype(np.int8)
