"""Noticing that a model is no longer the one that a private copy was made of."""

from dataclasses import dataclass

import torch
import xxhash
from torch import nn

from icswidget.models.private import is_script, named


@dataclass(frozen=True)
class Fingerprint:
    weights: str  # a hash that is the same on any device and machine; it is saved with CAVs
    rest: str  # devices, types, masks, and plain attributes such as a temperature


def fingerprint(model: nn.Module) -> Fingerprint:
    weights, rest = xxhash.xxh3_128(), xxhash.xxh3_128()
    for name, module in named(model):
        inside = is_script(module)
        weights.update(f"{name}:{type(module).__name__}".encode())
        for value in (*module.parameters(recurse=inside), *module.buffers(recurse=inside)):
            rest.update(f"{value.device} {value.dtype}".encode())
            if value.is_floating_point():
                weights.update(_bytes(value.float()))
            elif value.ndim:  # batch norm's counter has no axis
                rest.update(_bytes(value))
        for key, value in vars(module).items():
            if isinstance(value, dict):  # most are torch's tables of hooks, and the tests below are slower
                continue
            if isinstance(value, torch.Tensor):
                rest.update(_bytes(value))
            elif isinstance(value, int | float | str) and key != "training":
                rest.update(f"{name}.{key}={value!r}".encode(errors="replace"))
    return Fingerprint(weights.hexdigest(), rest.hexdigest())


def _bytes(tensor: torch.Tensor) -> memoryview:
    dense = tensor.detach().dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    flat = dense.cpu().resolve_conj().contiguous().as_strided([dense.numel()], [1])
    return flat.view(torch.uint8).numpy().data


def forward_hooks(model: nn.Module) -> set[int]:
    return {key for _, module in named(model) for key in (*module._forward_hooks, *module._forward_pre_hooks)}
