"""A model's weights and settings, reduced to a few hashes without running it."""

import itertools
import marshal
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import xxhash
from torch import nn

from icswidget.data.identity import tensor_bytes
from icswidget.models.private import COPIED_DEPTH, is_script, named
from icswidget.support.references import models_behind

TORCHS_OWN = frozenset([*vars(nn.Module()), "_compiled_call_impl"])  # `training` is among them
PLAIN = (int, float, complex, str, bytes, type(None), np.generic, torch.dtype, torch.device, torch.Size)
_EXACT = {int, bool, str, type(None)}  # but no float, as NaN differs from itself
_ESTIMATOR_DEPTH, _MOST_HASHED_BYTES = 12, 2**28
_LARGE = 2**18  # values
Settings = dict[tuple[str, ...], Any]  # by a module's name and an attribute's


@dataclass(frozen=True)
class Fingerprint:
    weights: str  # the same on any device and machine
    hooks: tuple[int, ...] = ()
    settings: Settings = field(default_factory=dict)
    held: list[Any] = field(default_factory=list)  # what is known by its id must not be freed


def describe(value: Any, depth: int, held: list[Any], tensors_by_id: bool = False) -> Any:
    """Plain data by its content, down to `depth` levels of containers, and any other object by its identity."""
    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, torch.Tensor) and not tensors_by_id:
        return value.dtype, value.shape, value.device, xxhash.xxh3_128_digest(tensor_bytes(value))
    if depth and type(value) in (dict, OrderedDict, list, tuple, set):
        items = list(itertools.chain(*value.items()) if isinstance(value, dict) else value)
        if set(map(type, items)) <= {str, int, float}:  # a vocabulary may be long
            return xxhash.xxh3_128_digest(marshal.dumps(items, 2))
        return [describe(item, depth - 1, held, tensors_by_id) for item in items]
    held.append(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject and value.nbytes <= _MOST_HASHED_BYTES:
        return id(value), value.shape, xxhash.xxh3_128_digest(value.ravel("K").view(np.uint8).data)
    return id(value)


def attributes(modules: Iterable[tuple[str, nn.Module]], held: list[Any], tensors_by_id: bool = False) -> Settings:
    """The modules' own attributes, and the plain ones of objects among them, such as a `config`."""
    found: Settings = {}
    opened: set[int] = set()
    for name, module in modules:
        own = {} if is_script(module) else vars(module).copy()
        for key in own.keys() - TORCHS_OWN:
            if type(value := own[key]) in _EXACT or (type(value) is tuple and set(map(type, value)) <= _EXACT):
                found[name, key] = value  # most are like this
            else:
                found[name, key] = describe(value, COPIED_DEPTH, held, tensors_by_id)
                # A callable's attributes are more often its bookkeeping than settings.
                inner = None if callable(value) or isinstance(value, torch.Tensor) else getattr(value, "__dict__", None)
                if type(inner) is dict and id(value) not in opened:
                    opened.add(id(value))
                    found |= {(name, key, k): repr(v) for k, v in list(inner.items()) if isinstance(v, PLAIN)}
    return found


def fingerprint(model: nn.Module) -> Fingerprint:
    modules, hooks, held, floats = list(named(model)), list[int](), list[Any](), list[torch.Tensor]()
    settings = attributes(modules, held)
    for name, module in modules:
        parameters, buffers = weights_of(module)
        hooks += [] if is_script(module) else [*module._forward_pre_hooks, *module._forward_hooks]
        # A private copy shares the parameters' memory, and would go on seeing it if equal values were put elsewhere.
        places = [p.data_ptr() for p in parameters if type(p) is nn.Parameter and p.layout == torch.strided]
        settings[name,] = own = [type(module), places]
        for value in parameters + buffers:
            floats += [value] if value.is_floating_point() else []
            own.append((value.dtype, value.device) if hashed_exactly(value) else describe(value, 0, held))
    names = " ".join(f"{name}:{type(module).__name__}" for name, module in modules).encode()
    small, large = ([value for value in floats if (value.numel() >= _LARGE) == side] for side in (False, True))
    return Fingerprint(_hash([names, *small]) + _hash_on_two_cores(large), tuple(hooks), settings, held)


def hashed_exactly(weight: torch.Tensor) -> bool:
    """Whether `Fingerprint.weights`, which reads floats as float32, holds all of it."""
    return weight.is_floating_point() and weight.dtype != torch.float64


def _hash_on_two_cores(tensors: list[torch.Tensor]) -> str:
    """Reading them is most of the cost of a call whose activations are cached."""
    ends = list(itertools.accumulate(tensor.numel() for tensor in tensors))
    half = sum(end <= ends[-1] / 2 for end in ends)
    if not half or not all(tensor.is_cpu for tensor in tensors):
        return _hash(tensors[:half]) + _hash(tensors[half:])
    with ThreadPoolExecutor(1) as pool:
        first, second = pool.submit(_hash, tensors[:half]), _hash(tensors[half:])
        return first.result() + second


def saved_hash(model: nn.Module) -> str:
    """Of the modules' names, types and weights. It is saved with CAVs, so it must not change between releases."""
    parts: list[bytes | torch.Tensor] = []
    for name, module in named(model):
        parts.append(f"{name}:{type(module).__name__}".encode())
        parts += [value for values in weights_of(module) for value in values if value.is_floating_point()]
    return _hash(parts)


def _hash(parts: Iterable[bytes | torch.Tensor]) -> str:
    state = xxhash.xxh3_128()
    for part in parts:
        state.update(
            part if isinstance(part, bytes) else tensor_bytes(part if part.dtype == torch.float32 else part.float())
        )
    return state.hexdigest()


def weights_of(module: nn.Module) -> tuple[list[Any], list[Any]]:
    """Its own parameters, and its own buffers."""
    if is_script(module):
        return list(module.parameters()), list(module.buffers())
    return _distinct(module._parameters.values()), _distinct(module._buffers.values())


def _distinct(tensors: Iterable[Any]) -> list[Any]:
    return list({id(tensor): tensor for tensor in tensors if tensor is not None}.values())


def function_fingerprint(function: Any) -> Fingerprint:
    """Of a plain function or an estimator: the weights of the modules and estimators that it can be seen to use."""
    held: list[Any] = []

    def opened(value: Any, depth: int) -> Any:
        if isinstance(value, nn.Module):
            # In training mode, the function's own calls move the buffers.
            return [*value.parameters(), *(b for m in value.modules() if not m.training for b in m.buffers(False))]
        if depth and hasattr(type(value), "get_params"):
            return opened(getattr(value, "__dict__", {}), depth - 1)
        if depth and type(value) in (dict, list, tuple):
            return [opened(item, depth - 1) for item in list(value.values() if isinstance(value, dict) else value)]
        return value

    described = describe(opened(models_behind(function), _ESTIMATOR_DEPTH), _ESTIMATOR_DEPTH + 1, held)
    return Fingerprint(xxhash.xxh3_128_hexdigest(repr(described).encode(errors="replace")), held=held)
