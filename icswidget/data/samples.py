"""Model-ready inputs, and batches of them."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch

from icswidget.data.pictures import channels_first

# One item, or a batch, as the model takes it: keyword arguments, where "" is the first positional
# argument and "#2" the second.
Sample = dict[str, torch.Tensor]
Inputs: TypeAlias = Sample | pd.DataFrame | list[Any]  # a batch, either model-ready or raw
_LENGTH = re.compile(r"(^|_)(len|lens|length|lengths|sizes)$")


def as_tensors(item: Any) -> Any:
    """The item as tensors on the CPU, where all items are kept."""
    if isinstance(item, Mapping):
        return {key: as_tensors(value) for key, value in item.items()}
    return item.detach().cpu() if isinstance(item, torch.Tensor) else torch.from_numpy(np.array(item))


def devices_of(item: Any) -> dict[str, torch.device]:
    """Where those of an item's tensors are that are not on the CPU."""
    parts = item.items() if isinstance(item, Mapping) else [("", item)]
    return {key: part.device for key, part in parts if isinstance(part, torch.Tensor) and not part.is_cpu}


def as_sample(tensors: torch.Tensor | Sample) -> Sample:
    return dict(tensors) if isinstance(tensors, dict) else {"": tensors}


def own_sample(sample: Sample) -> Sample:
    """Copy a sample that is to be kept. One made of the user's tensor shares its memory, and would change with it."""
    return {key: value.clone() for key, value in sample.items()}


def main_key(sample: Sample) -> str:
    """The argument that holds the item itself: the token ids, or else the first of those with the most axes."""
    return "input_ids" if "input_ids" in sample else max(sample, key=lambda key: sample[key].ndim)


def main_input(sample: Sample) -> torch.Tensor:
    return sample[main_key(sample)]


def with_main_input(sample: Sample, value: torch.Tensor) -> Sample:
    return {**sample, main_key(sample): value}


def as_planes(x: torch.Tensor) -> torch.Tensor | None:
    """A view of one model-ready picture as (C, H, W), or None for anything else."""
    if x.ndim not in (2, 3):
        return None
    if x.ndim == 2:
        return x[None]
    return x if channels_first(tuple(x.shape)) else x.permute(2, 0, 1)


def padded_side(sample: Sample) -> str | None:
    """Where its `attention_mask` marks padding, if anywhere."""
    mask = sample.get("attention_mask")
    if mask is None or mask.ndim != 1 or mask.all():
        return None
    return "end" if mask[0] else "start"


def without_padding(sample: Sample) -> Sample:
    mask = sample["attention_mask"]
    return {key: value[mask.bool()] if value.shape[:1] == mask.shape else value for key, value in sample.items()}


def is_length(key: str, value: torch.Tensor) -> bool:
    return not value.is_floating_point() and bool(_LENGTH.search(key))


def shapes(sample: Sample) -> Hashable:
    return tuple((key, tuple(value.shape), value.is_floating_point()) for key, value in sample.items())


def signature(sample: Sample) -> Hashable:
    """Samples can share a batch when this is equal. It holds their lengths, since a model may want those in order."""
    lengths = [value.item() for key, value in sample.items() if not value.ndim and is_length(key, value)]
    return shapes(sample), *lengths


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
    unnamed = sorted(key for key in batch if not key or key.startswith("#"))
    named = {key: value for key, value in batch.items() if key not in unnamed}
    return model(*(batch[key] for key in unnamed), **named)
