"""Signals and audio: channels of values along time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import torch
from PIL import Image

from icswidget.data.display import SIDE, Shown, SignalTrace, as_picture, encode_picture
from icswidget.data.layouts.base import GridLayout
from icswidget.data.preprocessor import Use
from icswidget.support.statistics import Array

SHORTEST = 16  # a shorter axis is not taken for time unless the model or the user says so
_SHORTEST_FLAT = 64  # a shorter input with one axis is a table's row, even if the model convolves it
_LINES = 16  # with more channels, as in a spectrogram, they are drawn as shades
_POINTS = 1200  # in a preview, over all its channels
_FEWEST_POINTS = 200  # of one line, however many there are, or its shape would be lost
_MOST_POINTS = 600  # of one line, which is as wide as a page draws it
_SHADES_HEIGHT = 96  # pixels, at most
_MAP_POINTS = 240  # of a map over a signal, at most


@dataclass(frozen=True, eq=False)
class Signal(GridLayout):
    real: torch.Tensor | None = None  # for each point in time, whether it is no padding

    name = "signal"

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
        if not use or use.step != "sequence":
            use = Use("sequence")

        def likelihood(axis: int) -> tuple[bool, bool, bool, int, int]:
            size = x.shape[axis]
            return size > 1, size != use.channels, size in use.lengths, size, -axis if use.channels_last else axis

        return cls(x, (max(range(x.ndim), key=likelihood),))

    def described_by(self, companions: Iterable[torch.Tensor]) -> Self:
        """Padding is what a length or a mask, of either sense, sets apart, if all of it has one value."""
        time = torch.arange(self.sides[0], device="cpu")
        lines = self.arranged(self.values)
        for companion in companions:
            for real in _readings(companion, time):
                if real.any() and lines[:, ~real].unique().numel() == 1:
                    return replace(self, real=real)
        return self

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """The values after `change`, which gets those that are no padding as (channels, time)."""
        lines = self.arranged(self.values).double().clone()
        time = torch.arange(self.sides[0], device="cpu")
        if self.real is not None:
            time = time[self.real]
        lines[:, time] = change(lines[:, time])
        return self.restored(lines).to(self.values.dtype)

    def preview(self) -> Shown:
        return self.shown(self.values)

    def shown(self, x: torch.Tensor) -> Shown:
        """A preview of values in this input's shape, on this input's scale."""
        lines = self.arranged(x).float()
        trace: SignalTrace = {"channels": len(lines), "length": lines.shape[1], "lines": []}
        if len(lines) > _LINES:
            shades = as_picture(lines[None], None, like=self.arranged(self.values)[None])
            shades = shades.resize((SIDE, min(len(lines), _SHADES_HEIGHT)), Image.Resampling.BOX)
            trace["image"] = encode_picture(shades)["image"]
        else:
            most = min(_MOST_POINTS, max(_FEWEST_POINTS, _POINTS // len(lines)))
            trace["lines"] = [[float(f"{value:.4g}") for value in line] for line in _thinned(lines, most).tolist()]
        return {"trace": trace}

    def shown_map(self, layer_map: Array) -> Array | None:
        if layer_map.ndim == 2:  # a convolution of planes keeps an axis for the channels
            time_is_last = self.axes[0] == self.values.ndim - 1
            layer_map = layer_map.sum(0 if time_is_last else 1)
        if layer_map.ndim != 1:
            return None
        points = min(len(layer_map), _MAP_POINTS)
        return torch.nn.functional.adaptive_avg_pool1d(torch.from_numpy(layer_map)[None], points)[0].numpy()


def _readings(companion: torch.Tensor, time: torch.Tensor) -> list[torch.Tensor]:
    """The ways in which a length or a mask may say which points are real."""
    if companion.numel() == 1:
        return [(time < companion).flatten()]
    return [companion != 0, companion == 0] if companion.shape == time.shape else []


def _thinned(lines: torch.Tensor, most: int) -> torch.Tensor:
    """The lowest and the highest value of each stretch, in their order, so that no spike is lost."""
    if lines.shape[1] <= most:
        return lines
    places = [torch.nn.functional.adaptive_max_pool1d(sign * lines, most // 2, True)[1] for sign in (-1, 1)]
    return lines.gather(1, torch.stack(places, 2).sort(2).values.flatten(1))
