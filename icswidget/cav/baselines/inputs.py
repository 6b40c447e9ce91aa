"""The baselines that are made from inputs: the common negatives, a blank input, or the user's own items."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from icswidget.cav.baselines.base import Baseline, Batch, FixedStarts, Start, Starts, needs_numbers
from icswidget.cav.definitions.base import not_in_file
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Allowance, Dataset
from icswidget.data.samples import Sample
from icswidget.support.limits import require_memory

OWN_BASELINE = "own"


def _needs_negatives(engine: Engine) -> str | None:
    if engine.bank.negatives:
        return None
    return (
        "is made from the common negatives, and there are none. Pass negatives=, "
        'or another baseline such as "black" or "max_entropy"'
    )


def _average(engine: Engine, layer: str, _: Dataset) -> FixedStarts:
    assert engine.bank.negatives is not None
    average = engine.bank.negatives.averages.get(engine.bank.spaces[layer])
    if average is None:
        raise not_in_file(layer)
    return FixedStarts([average])


def _typical(kind: str) -> Baseline:
    def starts(engine: Engine, layer: str, _: Dataset) -> FixedStarts:
        assert engine.bank.negatives is not None
        sample = engine.bank.negatives.typical_input(kind, engine.setup.preprocessor)
        return FixedStarts([engine.torch_model.activations.one(sample, f"the {kind} baseline", layer).activation])

    return Baseline(kind, f"{kind} input", starts, lambda engine: _needs_negatives(engine) or needs_numbers(engine))


AVERAGE_ACTIVATION = Baseline("average_activation", "average negative", _average, _needs_negatives)
MEAN = _typical("mean")
MEDIAN = _typical("median")


@dataclass(frozen=True)
class _BlankStarts(Starts):
    """A black, white or noisy input, made at the size of each example."""

    colour: str
    seed: int
    example: Dataset

    def __call__(self, batch: Batch) -> Iterator[Start]:
        wanted: Any = batch.records[0].group[0][0]  # type: ignore[index]
        ones = {
            key: torch.ones(shape, dtype=torch.float32 if real else torch.long, device="cpu")
            for key, shape, real in wanted
        }
        preprocessor = batch.extractor.network.preprocessor
        raw = self.example.modality.blank(self.example, preprocessor, ones, self.colour, self.seed)
        sample = raw or self._values(ones, preprocessor.sample(self.example, 0))
        record = batch.extractor.one(sample, f"the {self.colour} baseline", batch.space.layer)
        return FixedStarts([record.activation])(batch)

    def _values(self, like: Sample, first: Sample) -> Sample:
        rng = np.random.default_rng([self.seed, 2])

        def fill(ones: torch.Tensor) -> torch.Tensor:
            if self.colour == "noise":
                return torch.from_numpy(rng.standard_normal(ones.shape))
            return ones if self.colour == "white" else torch.zeros_like(ones)

        # A lone whole number, such as a length, has no blank value, and stays as the first example has it.
        counts = {key: x for key, x in first.items() if not x.ndim and key in like}
        return {key: fill(ones) if ones.is_floating_point() else counts.get(key, ones) for key, ones in like.items()}


def _blank(colour: str) -> Baseline:
    def starts(engine: Engine, _: str, examples: Dataset) -> Starts:
        return _BlankStarts(colour, engine.bank.fitting.seed, examples.take([0]).portable())

    return Baseline(colour, colour, starts, needs_numbers)


BLACK, WHITE, NOISE = map(_blank, ("black", "white", "noise"))


def own_baseline(items: Dataset) -> Baseline:
    def starts(engine: Engine, layer: str, _: Dataset) -> FixedStarts:
        activations: list[torch.Tensor] = []
        for _part, records in engine.torch_model.activations.stream(items, [layer]):
            require_memory(len(items) * records[0][layer].activation.nbytes, "The baselines", "Pass fewer.")
            activations += [record[layer].activation for record in records]
        return FixedStarts(activations)

    items.keep_copies(Allowance())
    return Baseline(OWN_BASELINE, "your own", starts, data=items)
