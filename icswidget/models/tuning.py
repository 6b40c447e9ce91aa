"""A faster twin of a convolutional model, for long runs of forward passes."""

from collections.abc import Callable, Collection
from contextlib import suppress

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from icswidget.models.network import Network, distinct_modules
from icswidget.models.private import private_copy

# Building and checking a twin costs about ten passes, and reading its weights a few times.
_LEAST_ITEMS = 48
_LEAST_MULTIPLY_ADDS = 3e10
Twin = tuple[nn.Module, dict[str, nn.Module]]  # a model, and its modules by name


def repays(network: Network, items: int) -> bool:
    trace = network.trace
    convolved = sum(c.multiply_adds for c in trace.calls.values() if type(network.modules[c.id[0]]) is nn.Conv2d)
    share = convolved / trace.rows
    return items >= _LEAST_ITEMS and share * items >= _LEAST_MULTIPLY_ADDS and 2 * share > trace.multiply_adds


class _Convolution:
    """A convolution's forward, channels last. On a CPU, weights are laid out once for a full batch and for one item."""

    def __init__(self, conv: nn.Conv2d, rows: int) -> None:
        self.conv, self.rows = conv, rows
        self.weight = conv.weight.detach().contiguous(memory_format=torch.channels_last)
        self.packed: dict[int, tuple[torch.Size, torch.Tensor]] = {}
        self.packable = (
            torch.backends.mkldnn.is_available()
            and (self.weight.device.type, self.weight.dtype) == ("cpu", torch.float32)
            and conv.padding_mode == "zeros"
            and not isinstance(conv.padding, str)
        )

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        conv, x = self.conv, x.contiguous(memory_format=torch.channels_last)
        if self.packable and len(x) in (1, self.rows) and not x.requires_grad:
            geometry = conv.padding, conv.stride, conv.dilation, conv.groups
            try:
                if len(x) not in self.packed:
                    weight = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *geometry, list(x.shape))
                    self.packed[len(x)] = x.shape, weight
                shape, weight = self.packed[len(x)]
                if shape == x.shape:
                    return torch.ops.mkldnn._convolution_pointwise(x, weight, conv.bias, *geometry, "none", [], "")
            except (AttributeError, RuntimeError):  # torch's compiler uses these operators; they are not promised
                self.packable = False
        return conv._conv_forward(x, self.weight, conv.bias)


def _unchanged(x: torch.Tensor) -> torch.Tensor:
    return x


def tuned(network: Network, keep: Collection[str], agrees: Callable[[nn.Module], bool]) -> nn.Module | None:
    """The fastest twin that `agrees` with the model. The modules in `keep` return what they did."""
    rows = network.rows(network.probes[0])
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
                vars(module)["forward"] = _Convolution(module, rows)
                module.weight = nn.Parameter(vars(module)["forward"].weight, requires_grad=False)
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
