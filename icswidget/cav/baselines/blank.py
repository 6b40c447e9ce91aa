"""A black, white or noisy input, made at the size of each example."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from icswidget.cav.baselines.base import Baseline, Batch, FixedStarts, Start, Starts, needs_numbers
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.data.samples import Sample


@dataclass(frozen=True)
class _BlankStarts(Starts):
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
        record = batch.extractor.one(
            raw or self._values(ones, preprocessor.sample(self.example, 0)),
            f"the {self.colour} baseline",
            batch.space.layer,
        )
        return FixedStarts([record.activation])(batch)

    def _values(self, like: Sample, first: Sample) -> Sample:
        rng = np.random.default_rng([self.seed, 2])

        def fill(ones: torch.Tensor) -> torch.Tensor:
            noise = self.colour == "noise"
            return torch.from_numpy(rng.standard_normal(ones.shape)) if noise else ones * (self.colour == "white")

        # A lone whole number, such as a length, has no blank value, and stays as the first example has it.
        counts = {key: x for key, x in first.items() if not x.ndim and key in like}
        return {key: fill(ones) if ones.is_floating_point() else counts.get(key, ones) for key, ones in like.items()}


def _blank(colour: str) -> Baseline:
    def starts(engine: Engine, _: str, examples: Dataset) -> Starts:
        return _BlankStarts(colour, engine.bank.fitting.seed, examples.take([0]).portable())

    return Baseline(colour, colour, starts, needs_numbers)


BLACK, WHITE, NOISE = map(_blank, ("black", "white", "noise"))
