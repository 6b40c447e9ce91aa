"""What an example is compared with."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from icswidget.concepts.library import Library
from icswidget.inputs.reading import as_source
from icswidget.inputs.samples import Sample, main_input
from icswidget.inputs.sources import Source
from icswidget.models.encoder import Encoder
from icswidget.models.recording import Record
from icswidget.support.checks import between
from icswidget.support.limits import require_memory

PLAIN = ("black", "white", "noise")
FROM_NEGATIVES = ("average_activation", "mean", "median")
NAMES = (*FROM_NEGATIVES, *PLAIN, "max_entropy", "concept_occluding", "concept_forgetting")


@dataclass(frozen=True)
class ConceptForgetting:
    """The baseline `a - strength * v`. With no strength, the mirror image of `a` in the probe's plane."""

    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None:
            between("strength", self.strength, 0, math.inf)


@dataclass(frozen=True)
class Removal:
    """A concept baseline: it moves by `fixed`, or by `factor` times the distance from the probe's plane."""

    factor: float
    fixed: float | None = None


@dataclass(frozen=True)
class Fixed:
    activations: Sequence[torch.Tensor]


@dataclass(frozen=True)
class Plain:
    """A black, white or noisy input, made at the size of each example."""

    name: str
    seed: int
    example: Source

    def activation(self, encoder: Encoder, layer: str, like: Record) -> torch.Tensor:
        wanted: Any = like.group[0]  # type: ignore[index]
        blank = {key: torch.ones(shape, dtype=torch.float32 if real else torch.long) for key, shape, real in wanted}
        sample = self.example.modality.blank(
            self.example, encoder.network.feeder, blank, self.name, self.seed
        ) or self._values(blank)
        return encoder.one(sample, f"the {self.name} baseline", layer).activation

    def _values(self, blank: Sample) -> Sample:
        rng = np.random.default_rng([self.seed, 2])

        def fill(ones: torch.Tensor) -> torch.Tensor:
            noise = self.name == "noise"
            return torch.tensor(rng.standard_normal(ones.shape)) if noise else ones * (self.name == "white")

        return {key: fill(ones) if ones.is_floating_point() else ones for key, ones in blank.items()}


class MaxEntropy:
    pass


Baseline = Removal | Fixed | Plain | MaxEntropy


def baseline_label(baseline: Any) -> str:
    """Also refuses a name that is neither a baseline nor a path."""
    if isinstance(baseline, ConceptForgetting):
        return "concept_forgetting" + ("" if baseline.strength is None else f"({baseline.strength:g})")
    if isinstance(baseline, str) and baseline not in NAMES and not os.path.exists(os.path.expanduser(baseline)):
        raise ValueError(f"baseline={baseline!r} is neither a file nor a known name. Choose from: {', '.join(NAMES)}.")
    return baseline if isinstance(baseline, str) and baseline in NAMES else "own"


def obstacle(name: str, library: Library) -> str | None:
    """Why the baseline of this name cannot serve here."""
    network = library.encoder.network
    if name in FROM_NEGATIVES and library.aside is None:
        return (
            "is made from the common negatives, and there are none. Pass negatives=, "
            'or another baseline such as "black" or "max_entropy"'
        )
    if name in (*PLAIN, "mean", "median") and not main_input(network.probes[0]).is_floating_point():
        return 'has no meaning for tokens. Use "average_activation", or a text of your own: baseline=["..."]'
    if name == "max_entropy" and network.reader.kind == "raw":
        return 'needs probabilities, and output="raw" has none. Use another baseline'
    return None


def resolve_baseline(baseline: Any, library: Library, layer: str, examples: Source) -> Baseline:
    label, encoder = baseline_label(baseline), library.encoder
    if reason := obstacle(label, library):
        raise ValueError(f"The baseline {label!r} {reason}.")
    if label.startswith("concept_"):
        return Removal(1 if label == "concept_occluding" else 2, getattr(baseline, "strength", None))
    if label == "max_entropy":
        return MaxEntropy()
    if label in PLAIN:
        return Plain(label, library.fitting.seed, examples.take([0]).portable())
    if label == "average_activation":
        return Fixed([library.average(layer)])
    if label != "own":
        return Fixed([encoder.one(library.typical_input(label), f"the {label} baseline", layer).activation])
    if (
        getattr(baseline, "shape", None) == main_input(encoder.network.probes[0]).shape
        and examples.modality.model_ready
    ):
        baseline = baseline[None]
    source = as_source(baseline, "baseline", encoder.network.feeder.preprocess)
    found: list[torch.Tensor] = []
    for _, records in encoder.stream(source, [layer]):
        require_memory(len(source) * records[0][layer].activation.nbytes, "The baselines", "Pass fewer.")
        found += [record[layer].activation for record in records]
    return Fixed(found)
