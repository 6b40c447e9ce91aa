"""Model-ready inputs, and batches of them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from icswidget.inputs.pictures import channels_first

# One item, or a batch, as the model takes it: keyword arguments, where "" is the one positional argument.
Sample = dict[str, torch.Tensor]


def as_tensors(item: Any) -> Any:
    if isinstance(item, Mapping):
        return {key: as_tensors(value) for key, value in item.items()}
    return item.detach() if isinstance(item, torch.Tensor) else torch.from_numpy(np.array(item))


def as_sample(tensors: torch.Tensor | Sample) -> Sample:
    return dict(tensors) if isinstance(tensors, dict) else {"": tensors}


def own_sample(sample: Sample) -> Sample:
    """For a sample that is kept. One made of the user's tensor shares its memory, and would change with it."""
    return {key: value.clone() for key, value in sample.items()}


def main_input(sample: Sample) -> torch.Tensor:
    """The argument that holds the item itself, as against its mask: the token ids, or else the first."""
    return sample.get("input_ids", next(iter(sample.values())))


def with_main_input(sample: Sample, value: torch.Tensor) -> Sample:
    return {**sample, "input_ids" if "input_ids" in sample else next(iter(sample)): value}


def as_planes(x: torch.Tensor) -> torch.Tensor | None:
    """A view of one model-ready picture as (C, H, W), or None for anything else."""
    if x.ndim not in (2, 3):
        return None
    return x[None] if x.ndim == 2 else x if channels_first(tuple(x.shape)) else x.permute(2, 0, 1)


def signature(sample: Sample) -> Hashable:
    """Samples can share a batch when this is equal."""
    return tuple((key, tuple(value.shape), value.is_floating_point()) for key, value in sample.items())


def stack(samples: Sequence[Sample]) -> Sample:
    return {key: torch.stack([sample[key] for sample in samples]).contiguous() for key in samples[0]}


def grouped(keys: Iterable[Hashable]) -> list[list[int]]:
    """The positions of each distinct key."""
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return list(groups.values())


def chunks(n: int, size: int) -> list[range]:
    return [range(start, min(n, start + size)) for start in range(0, n, size)]


def call(model: Callable[..., Any], batch: Mapping[str, Any]) -> Any:
    return model(*([batch[""]] if "" in batch else []), **{key: value for key, value in batch.items() if key})
