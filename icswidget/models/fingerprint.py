"""A model's weights and settings, reduced to a few hashes without running it."""

import itertools
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import xxhash
from torch import nn

from icswidget.inputs.identity import tensor_bytes
from icswidget.models.private import COPIED_DEPTH, is_script, named
from icswidget.models.references import models_behind

_TORCHS_OWN = frozenset([*vars(nn.Module()), "_compiled_call_impl"])  # `training` is among them
_PLAIN = (int, float, complex, str, bytes, type(None), np.generic, torch.dtype, torch.device, torch.Size)
_ESTIMATOR_DEPTH = 12


@dataclass(frozen=True)
class Fingerprint:
    weights: str  # the same on any device and machine, so it is saved with CAVs
    hooks: tuple[int, ...] = ()
    settings: str = ""  # everything else that a private copy has its own copy of
    held: list[Any] = field(default_factory=list, compare=False)  # what is known by its id must not be freed


class _Description:
    """Plain data counts by its content, and any other object by its identity."""

    def __init__(self) -> None:
        self.hash, self.held = xxhash.xxh3_128(), list[Any]()

    def add(self, value: Any, depth: int) -> None:
        """`depth` is how many levels of containers to open."""
        if isinstance(value, _PLAIN) or (type(value) is tuple and all(type(part) is int for part in value)):
            self.hash.update(ascii(value).encode() + b";")
        elif isinstance(value, torch.Tensor):
            self.hash.update(f"{value.dtype}{value.shape}{value.device}".encode())
            self.hash.update(tensor_bytes(value))
        elif isinstance(value, np.ndarray):
            self.held += list(value.flat) if value.dtype == object else []
            self.hash.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        elif depth and type(value) in (dict, OrderedDict, list, tuple, set):
            self.add(len(value), 0)
            for item in list(itertools.chain(*value.items()) if isinstance(value, dict) else value):
                self.add(item, depth - 1)
        else:
            self.held.append(value)
            self.add(id(value), 0)


def fingerprint(model: nn.Module) -> Fingerprint:
    weights, settings, hooks = xxhash.xxh3_128(), _Description(), list[int]()
    for name, module in named(model):
        weights.update(f"{name}:{type(module).__name__}".encode())
        settings.add(type(module), 0)
        if is_script(module):
            parameters, buffers = list(module.parameters()), list(module.buffers())
        else:
            parameters, buffers = _distinct(module._parameters.values()), _distinct(module._buffers.values())
            hooks += [*module._forward_pre_hooks, *module._forward_hooks]
            for key, value in list(vars(module).items()):
                if key not in _TORCHS_OWN:
                    settings.hash.update(key.encode())
                    settings.add(value, COPIED_DEPTH)
        for value in parameters:
            # A private copy shares this memory, and would go on seeing it if the user put equal values elsewhere.
            ordinary = type(value) is nn.Parameter and value.layout == torch.strided
            settings.add(value.data_ptr() if ordinary else None, 0)
        for value in (*parameters, *buffers):
            settings.hash.update(f"{value.device}{value.dtype}".encode())
            if value.is_floating_point():
                weights.update(tensor_bytes(value.float()))
            if value.dtype == torch.float64 or not value.is_floating_point():
                settings.add(value, 0)
    return Fingerprint(weights.hexdigest(), tuple(hooks), settings.hash.hexdigest(), settings.held)


def _distinct(tensors: Iterable[Any]) -> list[Any]:
    return list({id(tensor): tensor for tensor in tensors if tensor is not None}.values())


def data_fingerprint(values: Any) -> Fingerprint:
    description = _Description()
    description.add(values, 1 + COPIED_DEPTH)
    return Fingerprint("", (), description.hash.hexdigest(), description.held)


def function_fingerprint(function: Any) -> Fingerprint:
    """Of a plain function or an estimator: the weights of the modules and estimators that it can be seen to use."""
    description = _Description()

    def opened(value: Any, depth: int) -> Any:
        if isinstance(value, nn.Module):
            return list(value.parameters())
        if depth and hasattr(type(value), "get_params"):
            return opened(getattr(value, "__dict__", {}), depth - 1)
        if depth and type(value) in (dict, list, tuple):
            return [opened(item, depth - 1) for item in list(value.values() if isinstance(value, dict) else value)]
        return value

    description.add(opened(models_behind(function), _ESTIMATOR_DEPTH), _ESTIMATOR_DEPTH + 1)
    return Fingerprint(description.hash.hexdigest(), held=description.held)
