"""What a baseline is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from icswidget.cav.directions import Space
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.data.samples import main_input
from icswidget.models.activations import ActivationExtractor
from icswidget.models.recording import LayerRecord


class Batch(NamedTuple):
    """Some examples of one size, at one layer."""

    extractor: ActivationExtractor
    space: Space
    activations: torch.Tensor
    records: Sequence[LayerRecord]
    target: int


class Start(NamedTuple):
    """An activation for each example of a batch, to integrate from."""

    activations: torch.Tensor
    uniform: bool = False  # the prediction there is meant to be uniform
    searched: bool = False  # and that had no exact answer


class Starts(ABC):
    """A baseline's starting points at one layer. They go to workers, so they hold neither the engine nor files."""

    @abstractmethod
    def __call__(self, batch: Batch) -> Iterator[Start]:
        """Yield one start or several. Scores are averaged over them."""


@dataclass(frozen=True)
class FixedStarts(Starts):
    """The same activations for every example."""

    activations: Sequence[torch.Tensor]

    def __call__(self, batch: Batch) -> Iterator[Start]:
        a = batch.activations
        return (Start(batch.space.resized(start, a.shape[1:]).to(a).expand_as(a)) for start in self.activations)


@dataclass(frozen=True)
class ConceptRemoval:
    """In place of starts: each concept is taken out, by `fixed` or by `factor` times the distance from its plane."""

    factor: float
    fixed: float | None = None

    def amounts(self, distances: torch.Tensor) -> torch.Tensor:
        """Give how far to move each example, from its distance to each probe's plane."""
        return self.factor * distances if self.fixed is None else torch.full_like(distances, self.fixed)


@dataclass(frozen=True, eq=False)
class Baseline:
    """What an example is compared with."""

    name: str  # as `baseline=` takes it, and as results record it
    label: str  # in the widget
    starts: Callable[[Engine, str, Dataset], Starts | ConceptRemoval]  # from the engine, the layer and the examples
    obstacle: Callable[[Engine], str | None] = lambda _: None  # why it cannot serve; this follows "The baseline <name>"
    has_map: bool = True
    data: Dataset | None = None  # the user's own items

    def resolve(self, engine: Engine, layer: str, examples: Dataset) -> Starts | ConceptRemoval:
        """Give its starting points at a layer, or refuse if it cannot serve this engine."""
        if reason := self.obstacle(engine):
            raise ValueError(f"The baseline {self.name!r} {reason}.")
        return self.starts(engine, layer, examples)


def needs_numbers(engine: Engine) -> str | None:
    if main_input(engine.torch_model.network.probes[0]).is_floating_point():
        return None
    return 'has no meaning for tokens. Use "average_activation", or a text of your own: baseline=["..."]'
