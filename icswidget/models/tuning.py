"""A faster twin of a convolutional model, for long runs of passes that stay in torch."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from icswidget.models.network import Network, distinct_modules
from icswidget.models.private import private_copy

# Building and checking a twin costs about ten passes, and reading its weights a few times.
_LEAST_ITEMS = 48
_LEAST_MULTIPLY_ADDS = 3e10
Twin = tuple[nn.Module, dict[str, nn.Module]]  # a model, and its modules by name


def repays(network: Network, items: float) -> bool:
    return items >= _LEAST_ITEMS and network.convolved * items >= _LEAST_MULTIPLY_ADDS and network.convolutional


def _channels_last(conv: nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
    return conv._conv_forward(x.contiguous(memory_format=torch.channels_last), conv.weight, conv.bias)


def _unchanged(x: torch.Tensor) -> torch.Tensor:
    return x


def tuned(network: Network, keep: Collection[str], agrees: Callable[[nn.Module], bool]) -> nn.Module | None:
    """The fastest twin that `agrees` with the model. The modules in `keep` return what they did."""
    for layout, in_place in ((True, True), (True, False), (False, False)):
        twin = private_copy(network.module, widen=False)
        modules = {
            name: module
            for name, module in distinct_modules(twin).items()
            if not module._forward_hooks and not module._forward_pre_hooks and "forward" not in vars(module)
        }
        _fold_batch_norms(network, {name: module for name, module in modules.items() if name not in keep})
        for module in modules.values():
            if layout and type(module) is nn.Conv2d:
                vars(module)["forward"] = partial(_channels_last, module)
                weight = module.weight.contiguous(memory_format=torch.channels_last)
                module.weight = nn.Parameter(weight, requires_grad=False)
            if in_place and type(module) is nn.ReLU:
                module.inplace = True
        with suppress(ValueError):  # view() fails on channels-last tensors
            if agrees(twin):
                return twin
    return None


def _fold_batch_norms(network: Network, modules: dict[str, nn.Module]) -> None:
    counts = network.trace.counts
    for call in network.trace.calls.values():
        if call.after is None or counts[call.id[0]] > 1 or counts[call.after[0]] > 1:
            continue
        conv, norm = modules.get(call.after[0]), modules.get(call.id[0])
        if type(conv) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
            continue
        if norm.running_mean is not None and norm.running_var is not None:
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            vars(norm)["forward"] = _unchanged
