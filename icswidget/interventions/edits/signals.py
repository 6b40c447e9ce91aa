"""Ready-made edits of signals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.signals import SHORTEST, Signal
from icswidget.interventions.edited import Edited, Editing, each_input
from icswidget.interventions.edits.ready import ReadyMade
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
        def without_band(x: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
            frequencies = (
                torch.arange(x.shape[-1] // 2 + 1, dtype=torch.float64, device="cpu") * self.rate / x.shape[-1]
            )
            band = (frequencies >= self.low) & (frequencies <= self.high)
            if not band.any():
                raise ValueError(f"it has no frequency in that band; its highest is {frequencies[-1]:g}. Check rate=.")
            return torch.fft.irfft(torch.fft.rfft(x) * ~band, x.shape[-1])

        return _each_signal(editing, lambda signal: signal.changed(without_band))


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
        def edit(signal: Signal) -> torch.Tensor:
            time = torch.arange(signal.sides[0], dtype=torch.float64, device="cpu") / self.rate
            inside = (time >= self.start) & (time < self.stop)
            if inside.all() or not inside.any():
                raise ValueError(f"it runs from 0 to {time[-1]:g}, and the stretch must be a part of that.")

            def flattened(x: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
                rest = x if (here := inside[points]).all() else x[:, ~here]  # a short sequence may lie wholly inside
                return torch.where(here, rest.mean(1, keepdim=True), x)

            return signal.changed(flattened)

        return _each_signal(editing, edit)


def _require_range(edit: ReadyMade, first: float, last: float, rate: float) -> None:
    between("rate", rate, 0, np.inf)
    if not 0 <= first <= last:
        raise ValueError(f"{edit} is an empty range. Give two numbers from 0 up, the lower first.")


def _each_signal(editing: Editing, edit: Callable[[Signal], torch.Tensor]) -> Edited:
    """If no input is known to be a signal, a lone array of floats is taken for one, with time as its last axis."""
    first, *others = editing.parts.values()
    lone = not others and isinstance(first, Layout) and first.values.is_floating_point() and first.values.ndim

    def one(_: int, part: Layout) -> torch.Tensor:
        x = part.values
        if not isinstance(part, Signal) and x.shape[-1] < SHORTEST:
            raise ValueError(f"its shape is {tuple(x.shape)}, and the last axis, which must be time, is too short.")
        return edit(part if isinstance(part, Signal) else Signal(x, (x.ndim - 1,)))

    return each_input(editing, Layout if lone else Signal, "signals", one)
