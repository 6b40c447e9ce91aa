"""Signals and audio: channels of values along time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch
from PIL import Image

from icswidget.data.colours import as_picture
from icswidget.data.fill import Fill, Level
from icswidget.data.layouts.base import Extent, Field, Split
from icswidget.data.masking import Features, Grid
from icswidget.data.preprocessor import Use
from icswidget.data.previews import SIDE, Shown, Trace, encode_picture
from icswidget.support.statistics import Array

SHORTEST = 16  # a shorter axis is not taken for time unless the model or the user says so
_SHORTEST_FLAT = 64  # a shorter input with one axis is a table's row, even if the model convolves it
_LINES = 16  # with more channels, as in a spectrogram, they are drawn as shades
_POINTS = 1200  # in a preview, over all its channels


@dataclass(frozen=True, eq=False)
class Signal(Field):
    real: torch.Tensor | None = None  # for each point in time, whether it is no padding

    name = "signal"
    splitting_advice = "revel.Grid(n), for n windows"
    feature_choices: ClassVar = [*map(Grid, (4, 6, 8, 12, 16, 24, 32, 48, 64))]

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        long = [size for size in x.shape if size > 1]
        if not long or (use and use.step == "lookup"):
            return False
        if x.ndim > 1 and len(long) == 1:
            return True
        if not use or use.step != "sequence" or (x.ndim == 1 and len(x) < _SHORTEST_FLAT):
            return False
        square_picture = x.ndim == 3 and x.shape[1] == x.shape[2] and len(x) in (1, 3)
        return len(long) <= 2 and not square_picture

    @classmethod
    def of(cls, x: torch.Tensor, use: Use | None) -> Self | None:
        """Time is the axis that the model runs along. Failing that it is the longest that does not hold channels."""
        if not x.ndim:
            return None
        use = use if use and use.step == "sequence" else Use("sequence", 0, (), False)

        def likelihood(axis: int) -> tuple[bool, bool, bool, int, int]:
            size = x.shape[axis]
            return size > 1, size != use.channels, size in use.lengths, size, -axis if use.channels_last else axis

        return cls(x, (max(range(x.ndim), key=likelihood),))

    def described_by(self, held: Iterable[torch.Tensor]) -> Self:
        """Padding is what a length or a mask, of either sense, sets apart, if all of it has one value."""
        time, lines = torch.arange(self.sides[0], device="cpu"), self.arranged(self.values)
        for one in held:
            marks = [time < one] if one.numel() == 1 else [one != 0, one == 0] if one.shape == time.shape else []
            for real in map(torch.flatten, marks):
                if real.any() and lines[:, ~real].unique().numel() == 1:
                    return replace(self, real=real)
        return self

    def changed(self, change: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """`change` gets the (channels, time) values that are no padding, and their points in time."""
        lines, time = self.arranged(self.values).double().clone(), torch.arange(self.sides[0], device="cpu")
        time = time if self.real is None else time[self.real]
        lines[:, time] = change(lines[:, time], time)
        return self.restored(lines).to(self.values.dtype)

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        return Level(0) if fill.background is None else "mean"

    def filled(self, fill: Fill) -> torch.Tensor:
        if isinstance(fill.value, Level):
            return self.changed(lambda lines, _: torch.full_like(lines, fill.value))
        if self.real is not None and (fill.is_named("blur") or (fill.is_named("mean") and fill.background is None)):
            return self.changed(lambda lines, _: Signal(lines, (1,)).filled(fill))
        return super().filled(fill)

    def preview(self) -> Shown:
        return self._shown(self.values)

    def _shown(self, x: torch.Tensor) -> Shown:
        lines = self.arranged(x).float()
        trace: Trace = {"channels": len(lines), "length": lines.shape[1], "lines": []}
        if len(lines) > _LINES:
            shades = as_picture(lines[None], None, like=self.arranged(self.values)[None])
            trace["image"] = encode_picture(shades.resize((SIDE, min(len(lines), 96)), Image.Resampling.BOX))["image"]
        else:
            most = min(600, max(200, _POINTS // len(lines)))
            trace["lines"] = [[float(f"{value:.4g}") for value in line] for line in _thinned(lines, most).tolist()]
        return {"trace": trace}

    def default_features(self, divisions: int) -> Features:
        return Grid(min(16 if divisions > 3 else 8, *self.sides))

    def split(self, features: Features, fill: Fill) -> Split | None:
        if not isinstance(features, Grid):
            return None
        segments, values = self.blocks(features), self.filled(fill)
        windows = np.searchsorted(segments, np.arange(features.n + 1)).tolist()
        return Split(
            self.over_channels(segments),
            values,
            {"signal": self.preview(), "fill": self._shown(values), "windows": windows},
        )

    def shown_map(self, found: Array) -> Array | None:
        if found.ndim == 2:  # a convolution of planes keeps an axis for the channels
            found = found.sum(int(self.axes[0] != self.values.ndim - 1))
        if found.ndim != 1:
            return None
        return torch.nn.functional.adaptive_avg_pool1d(torch.from_numpy(found)[None], min(len(found), 240))[0].numpy()


def _thinned(lines: torch.Tensor, most: int) -> torch.Tensor:
    """The lowest and the highest value of each stretch, in their order, so that no spike is lost."""
    if lines.shape[1] <= most:
        return lines
    places = [torch.nn.functional.adaptive_max_pool1d(sign * lines, most // 2, True)[1] for sign in (-1, 1)]
    return lines.gather(1, torch.stack(places, 2).sort(2).values.flatten(1))
