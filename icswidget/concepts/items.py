"""A concept's items, or its negatives, read into features and averages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from icswidget.concepts.space import Space
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.previews import Preview, Previews
from icswidget.inputs.samples import Sample, signature, stack
from icswidget.inputs.sources import Lazy, Source, Store
from icswidget.models.encoder import Encoder
from icswidget.support.limits import require_memory
from icswidget.support.progress import track

_SHOWN = 8  # in a concept's panel


@dataclass
class Items:
    """After loading from a file there is no source, and nothing more can be read."""

    source: Source | None
    previews: Sequence[Preview]
    identities: list[str] = field(default_factory=list)  # for each row; a copy has its original's
    features: dict[str, torch.Tensor] = field(default_factory=dict)
    shapes: dict[str, Sequence[int]] = field(default_factory=dict)  # of the first item's activations

    @classmethod
    def of(cls, source: Source, feeder: Feeder) -> "Items":
        feeder.require_preprocess(source.modality, source.title)
        shown = np.linspace(0, len(source) - 1, min(_SHOWN, len(source))).round().astype(int).tolist()
        return cls(source, Previews(source.take(shown), feeder))

    def source_for(self, layer: str) -> Source:
        if self.source is None:
            raise ValueError(
                f"This explainer was loaded from a file, which holds no CAVs for the layer {layer!r} and not the items "
                "to fit them. Make a new ConceptExplainer with that layer."
            )
        return self.source

    def read(self, encoder: Encoder, spaces: Mapping[str, Space], copies: int, seed: int, progress: bool) -> None:
        """One pass over the items and their altered `copies`, for every layer that has no features yet."""
        layers = [layer for layer in spaces if layer not in self.features]
        source = self.source_for(layers[0])
        whole = source + augmented(source, copies, seed) if copies else source
        features: dict[str, torch.Tensor] = {}
        identities: list[str] = []
        with track(f"Reading {source.title}", len(whole), progress) as advance:
            for part, records in encoder.stream(whole, layers):
                for index, record in zip(part, records, strict=True):
                    copy = index - len(source)
                    identities.append(record[layers[0]].identity.hex() if copy < 0 else identities[copy // copies])
                    for layer in layers:
                        row = _at_least_single(spaces[layer].features(record[layer].activation[None])[0])
                        if layer not in features:
                            what = f"Keeping {len(whole):,} x {len(row):,} values of {source.title} at {layer!r}"
                            require_memory(4 * len(whole) * row.nbytes, what, 'Use pool="mean" or a later layer.')
                            features[layer] = row.new_empty(len(whole), len(row))
                            self.shapes[layer] = list(record[layer].activation.shape)
                        require_width(len(row), features[layer].shape[1], whole.describe(index), layer)
                        features[layer][index] = row
                advance(len(part))
        self.identities = identities
        self.features.update(features)

    def averages(self, encoder: Encoder, spaces: Mapping[str, Space], progress: bool) -> dict[str, torch.Tensor]:
        """The mean activation at each layer."""
        layers = list(spaces)
        source, identities = self.source_for(layers[0]), []
        sums: dict[str, dict[torch.Size, torch.Tensor]] = {layer: {} for layer in layers}
        with track("Reading the baseline's negatives", len(source), progress) as advance:
            for part, records in encoder.stream(source, layers):
                for record in records:
                    identities.append(record[layers[0]].identity.hex())
                    for layer, by_shape in sums.items():
                        a = record[layer].activation
                        by_shape[a.shape] = by_shape.get(a.shape, 0) + a.double()
                advance(len(part))
        self.identities, found = identities, {}
        for layer, by_shape in sums.items():
            space, shape = spaces[layer], tuple(next(iter(by_shape)))
            if len(by_shape) > 1:  # the smallest shape that keeps all that `resized` will need
                shape = tuple(size if axis == space.channel else 2 for axis, size in enumerate(shape))
            found[layer] = torch.stack([space.resized(total, shape) for total in by_shape.values()]).sum(0) / len(
                source
            )
        return found

    def typical(self, feeder: Feeder, kind: str) -> Sample:
        """The element-wise "mean" or "median" input."""
        source = self.source
        first = feeder.sample(source, 0) if source else {}
        if source and any(value.is_floating_point() for value in first.values()):
            size = 4 * len(source) * sum(value.nbytes for value in first.values())
            require_memory(size, f"The {kind} baseline", "Use fewer negatives, or another baseline.")
            samples = [feeder.sample(source, index) for index in range(len(source))]
            if len({signature(sample) for sample in samples}) == 1:
                reduce = np.mean if kind == "mean" else np.median
                return {
                    key: torch.tensor(reduce(_at_least_single(v).cpu().numpy(), 0)) if v.is_floating_point() else v[0]
                    for key, v in stack(samples).items()
                }
        raise ValueError(f"The {kind} baseline needs negatives that are numbers of one shape. Use average_activation.")


def augmented(source: Source, copies: int, seed: int) -> Source:
    """`copies` altered versions of each item in turn."""
    names = [name for name in source.names for _ in range(copies)]
    items = Lazy(len(names), lambda i: source.modality.altered(source, i // copies, [seed, i % copies]))
    return Source.of(source.title, source.modality, Store(items, private=True), names)


def _at_least_single(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def require_width(width: int, expected: int, item: str, layer: str) -> None:
    if width != expected:
        raise ValueError(
            f"At the layer {layer!r}, {item} has {width:,} values where others have {expected:,}. "
            'Use pool="mean", or make preprocess give every input one size.'
        )
