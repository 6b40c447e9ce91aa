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
from icswidget.models.module_copy import COPIED_DEPTH, is_script, named
from icswidget.support.references import models_behind

TORCH_ATTRIBUTES = frozenset([*vars(nn.Module()), "_compiled_call_impl"])  # `training` is among them
PLAIN = (int, float, complex, str, bytes, type(None), np.generic, torch.dtype, torch.device, torch.Size)
_EXACT = {int, bool, str, type(None)}  # but no float, as NaN differs from itself
_ESTIMATOR_DEPTH = 12  # enough for a search around a pipeline around an ensemble
_MOST_HASHED_BYTES = 2**28  # a larger array would slow every call, and is known by its identity
_LARGE = 2**18  # values; a smaller tensor is not worth handing to a second core
Settings = dict[tuple[str, ...], Any]  # by a module's name and an attribute's


@dataclass(frozen=True)
class Fingerprint:
    weights: str  # for a module, the same on any device and machine
    hooks: tuple[int, ...] = ()
    settings: Settings = field(default_factory=dict)
    held: list[Any] = field(default_factory=list)  # what is known by its id must not be freed


def fingerprint(model: Any) -> Fingerprint:
    """Hash a torch module, or else the modules and estimators that a model can be seen to use."""
    if isinstance(model, nn.Module):
        return _module_fingerprint(model)
    held: list[Any] = []
    described = describe(_fitted_values(models_behind(model), _ESTIMATOR_DEPTH), _ESTIMATOR_DEPTH + 1, held)
    return Fingerprint(xxhash.xxh3_128_hexdigest(repr(described).encode(errors="replace")), held=held)


def _module_fingerprint(model: nn.Module) -> Fingerprint:
    modules = list(named(model))
    held: list[Any] = []
    hooks: list[int] = []
    floats: list[torch.Tensor] = []
    settings = attributes(modules, held)
    for name, module in modules:
        if not is_script(module):
            hooks += [*module._forward_pre_hooks, *module._forward_hooks]
        parameters, buffers = weights_of(module)
        # A private copy shares the parameters' memory, and would go on seeing it if equal values were put elsewhere.
        addresses = [p.data_ptr() for p in parameters if type(p) is nn.Parameter and p.layout == torch.strided]
        description: list[Any] = [type(module), addresses]
        for weight in parameters + buffers:
            if weight.is_floating_point():
                floats.append(weight)
            description.append((weight.dtype, weight.device) if hashed_exactly(weight) else describe(weight, 0, held))
        settings[name,] = description
    names = " ".join(f"{name}:{type(module).__name__}" for name, module in modules).encode()
    small = [weight for weight in floats if weight.numel() < _LARGE]
    large = [weight for weight in floats if weight.numel() >= _LARGE]
    return Fingerprint(_hash([names, *small]) + _hash_on_two_cores(large), tuple(hooks), settings, held)


def _fitted_values(value: Any, depth: int) -> Any:
    """The weights of the modules in a value, and the attributes of its estimators, as nested lists."""
    if isinstance(value, nn.Module):
        weights: list[torch.Tensor] = [*value.parameters()]
        for module in value.modules():
            if not module.training:  # in training mode, the function's own calls move the buffers
                weights += module.buffers(recurse=False)
        return weights
    if depth and hasattr(type(value), "get_params"):
        return _fitted_values(getattr(value, "__dict__", {}), depth - 1)
    if depth and type(value) in (dict, list, tuple):
        items = list(value.values() if isinstance(value, dict) else value)
        return [_fitted_values(item, depth - 1) for item in items]
    return value


def describe(value: Any, depth: int, held: list[Any], tensors_by_id: bool = False) -> Any:
    """Describe plain data by its content, down to `depth` levels of containers, and any other object by its id."""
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
    """Describe the modules' own attributes, and the plain ones of objects among them, such as a `config`."""
    settings: Settings = {}
    opened: set[int] = set()
    for name, module in modules:
        values = {} if is_script(module) else vars(module).copy()
        for key in values.keys() - TORCH_ATTRIBUTES:
            value = values[key]
            if type(value) in _EXACT or (type(value) is tuple and set(map(type, value)) <= _EXACT):
                settings[name, key] = value  # most are like this
                continue
            settings[name, key] = describe(value, COPIED_DEPTH, held, tensors_by_id)
            if id(value) not in opened:
                opened.add(id(value))
                settings |= {(name, key, inner): text for inner, text in _plain_attributes(value).items()}
    return settings


def _plain_attributes(value: Any) -> dict[str, str]:
    # A callable's attributes are more often its bookkeeping than settings.
    inner = None if callable(value) or isinstance(value, torch.Tensor) else getattr(value, "__dict__", None)
    if type(inner) is not dict:
        return {}
    return {key: repr(item) for key, item in list(inner.items()) if isinstance(item, PLAIN)}


def hashed_exactly(weight: torch.Tensor) -> bool:
    """Whether `Fingerprint.weights`, which reads floats as float32, holds all of it."""
    return weight.is_floating_point() and weight.dtype != torch.float64


def saved_hash(model: nn.Module) -> str:
    """Hash the modules' names, types and weights. This is saved with CAVs, so it must not change between releases."""
    parts: list[bytes | torch.Tensor] = []
    for name, module in named(model):
        parameters, buffers = weights_of(module)
        parts.append(f"{name}:{type(module).__name__}".encode())
        parts += [weight for weight in parameters + buffers if weight.is_floating_point()]
    return _hash(parts)


def _hash(parts: Iterable[bytes | torch.Tensor]) -> str:
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, bytes):
            state.update(part)
        else:
            state.update(tensor_bytes(part if part.dtype == torch.float32 else part.float()))
    return state.hexdigest()


def _hash_on_two_cores(tensors: list[torch.Tensor]) -> str:
    """Reading them is most of the cost of a call whose activations are cached."""
    ends = list(itertools.accumulate(tensor.numel() for tensor in tensors))
    half = sum(end <= ends[-1] / 2 for end in ends)
    if not half or not all(tensor.is_cpu for tensor in tensors):
        return _hash(tensors[:half]) + _hash(tensors[half:])
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(_hash, tensors[:half])
        second = _hash(tensors[half:])
        return first.result() + second


def weights_of(module: nn.Module) -> tuple[list[Any], list[Any]]:
    """The module's own parameters, and its own buffers."""
    if is_script(module):
        return list(module.parameters()), list(module.buffers())
    return _distinct(module._parameters.values()), _distinct(module._buffers.values())


def _distinct(tensors: Iterable[Any]) -> list[Any]:
    return list({id(tensor): tensor for tensor in tensors if tensor is not None}.values())
