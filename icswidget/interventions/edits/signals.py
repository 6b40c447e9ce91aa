"""Ready-made edits of signals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.signals import SHORTEST, Signal
from icswidget.interventions.edits.base import ReadyMade
from icswidget.interventions.imputers.mean import MeanFill
from icswidget.interventions.intervention import Edited, Editing, each_input
from icswidget.interventions.regions import TimeSpan
from icswidget.interventions.replacing import Replace
from icswidget.support.checks import between


@dataclass(frozen=True, eq=False)
class DropBand(ReadyMade):
    """An edit that removes a band of frequencies from a signal.

    Args:
        low: The lowest frequency to remove.
        high: The highest frequency to remove.
        rate: The number of samples a second, which puts `low` and `high` in hertz. By default they are in cycles a
            sample, from 0 to 0.5.

    Example:
        >>> ics.intervene(signal_model, signals, {"mains hum": ics.edits.DropBand(45, 55, rate=200)})
    """

    low: float
    high: float
    rate: float = 1.0

    def __post_init__(self) -> None:
        _require_range(self, self.low, self.high, self.rate)

    @property
    def _action(self) -> str:
        return f"frequencies {self.low:g} to {self.high:g} removed"

    def _apply(self, editing: Editing) -> Edited:
        return _each_signal(editing, lambda index, key, signal: signal.changed(self._without_band))

    def _without_band(self, lines: torch.Tensor) -> torch.Tensor:
        length = lines.shape[-1]
        frequencies = torch.arange(length // 2 + 1, dtype=torch.float64, device="cpu") * self.rate / length
        band = (frequencies >= self.low) & (frequencies <= self.high)
        if not band.any():
            raise ValueError(f"it has no frequency in that band; its highest is {frequencies[-1]:g}. Check rate=.")
        return torch.fft.irfft(torch.fft.rfft(lines) * ~band, length)


@dataclass(frozen=True, eq=False)
class DropStretch(ReadyMade):
    """An edit that replaces a stretch of a signal by each channel's mean over the rest.

    Args:
        start: The time at which the stretch starts.
        stop: The time at which it ends, which is not itself included.
        rate: The number of samples a second, which puts `start` and `stop` in seconds. By default they count samples.

    Example:
        >>> ics.intervene(signal_model, signals, {"the onset": ics.edits.DropStretch(0, 0.1, rate=200)})
    """

    start: float
    stop: float
    rate: float = 1.0

    def __post_init__(self) -> None:
        _require_range(self, self.start, self.stop, self.rate)

    @property
    def _action(self) -> str:
        return f"time {self.start:g} to {self.stop:g} flattened"

    def _apply(self, editing: Editing) -> Edited:
        return _each_signal(editing, Replace(TimeSpan(self.start, self.stop, self.rate), MeanFill()).in_input)


def _require_range(edit: ReadyMade, first: float, last: float, rate: float) -> None:
    between("rate", rate, 0, np.inf)
    if not 0 <= first <= last:
        raise ValueError(f"{edit} is an empty range. Give two numbers from 0 up, the lower first.")


def _each_signal(editing: Editing, edit: Callable[[int, Any, Signal], torch.Tensor]) -> Edited:
    """If no input is known to be a signal, a lone array of floats is taken for one, with time as its last axis."""
    first, *others = editing.parts.values()
    lone = not others and isinstance(first, Layout) and first.values.is_floating_point() and first.values.ndim

    def edit_input(index: int, key: Any, part: Layout) -> torch.Tensor:
        if isinstance(part, Signal):
            return edit(index, key, part)
        x = part.values
        if x.shape[-1] < SHORTEST:
            raise ValueError(f"its shape is {tuple(x.shape)}, and the last axis, which must be time, is too short.")
        return edit(index, key, Signal(x, (x.ndim - 1,)))

    return each_input(editing, Layout if lone else Signal, "signals", edit_input)
