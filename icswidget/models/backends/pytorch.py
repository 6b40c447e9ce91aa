"""Passes in torch: on the model as it is, or for long jobs on a faster twin of a convolutional model."""

from contextlib import suppress
from functools import partial
from typing import Any, Self

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from icswidget.data.samples import Sample, main_input, stack
from icswidget.models.backends.base import Backend, ForwardPass
from icswidget.models.devices import FLOAT32_ROUNDING, LoneRows
from icswidget.models.module_copy import private_copy
from icswidget.models.network import Network, distinct_modules
from icswidget.models.recording import Recording

# Building and checking a twin costs about ten passes,
_LEAST_PASSES = 48
# and reading its weights a few times.
_LEAST_MULTIPLY_ADDS = 3e10


class TorchBackend(Backend):
    """Runs the private copy of the model. It is what the other backends are checked against."""

    rounding = 0.0
    ready = True

    def __init__(self, forward: ForwardPass) -> None:
        super().__init__(forward)
        self._lone = LoneRows()

    def expect(self, passes: int) -> None:
        """There is nothing to set up."""

    def _module(self) -> nn.Module:
        return self.forward.network.module

    def run(self, batch: Sample, name: str) -> list[Recording]:
        module = self._module()
        rows = len(main_input(batch))

        def work(copies: int) -> Recording:
            # A lone row may be run a second time, and the model may overwrite its input.
            inputs = batch if rows > 1 else {key: torch.cat([value] * copies) for key, value in batch.items()}
            return self.forward.read(self.forward(module, inputs, name))

        return [self._lone.run(rows, work, self.forward.has_batch_axis)]


def repays(network: Network, passes: float) -> bool:
    """Whether a twin saves more time on this many passes than it takes to build."""
    return passes >= _LEAST_PASSES and network.convolved * passes >= _LEAST_MULTIPLY_ADDS and network.convolutional


class TwinBackend(TorchBackend):
    """Runs a copy with batch norm folded into the convolutions, and with the channels stored last.

    The copy is built when it is first needed, since an earlier backend may take every batch.
    """

    rounding = FLOAT32_ROUNDING
    ready = False

    def __init__(self, forward: ForwardPass) -> None:
        super().__init__(forward)
        self._for_gradients = False
        self._twin: nn.Module | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twin": None}  # a worker builds its own

    def successor(self, forward: ForwardPass) -> Self:
        backend = type(self)(forward)
        backend.ready = self.ready
        backend._for_gradients = self._for_gradients
        return backend

    def expect(self, passes: int) -> None:
        if self._for_gradients or repays(self.forward.network, passes):
            self.ready = True

    def expect_gradients(self, passes: float) -> None:
        if repays(self.forward.network, passes):
            self._for_gradients = True

    def prepare_heads(self) -> None:
        if self._for_gradients:
            self._module()

    def _module(self) -> nn.Module:
        if self._twin is None:
            self._twin = fastest_twin(self.forward)
            for head in self.forward.heads:
                head.adopt((self._twin, distinct_modules(self._twin)))
        return self._twin


def fastest_twin(forward: ForwardPass) -> nn.Module:
    """Make the fastest twin that agrees with the model, or else give the model."""
    recorded = {head.site.call.id[0] for head in forward.heads}
    for head in forward.heads:
        recorded.update(name for (name, _), _ in head.plan.kept)
    for channels_last, in_place in ((True, True), (True, False), (False, False)):
        twin = _tuned_copy(forward.network, recorded, channels_last, in_place)
        with suppress(ValueError):  # view() fails on channels-last tensors
            recording = forward.read(forward(twin, stack(forward.probe_samples(2))))
            if forward.matches_probes(recording, TwinBackend.rounding):
                return twin
    return forward.network.module


def _tuned_copy(network: Network, recorded: set[str], channels_last: bool, in_place: bool) -> nn.Module:
    """The modules named in `recorded` go on returning what they did."""
    twin = private_copy(network.module, widen=False)
    modules = {name: module for name, module in distinct_modules(twin).items() if _is_plain(module)}
    _fold_batch_norms(network, {name: module for name, module in modules.items() if name not in recorded})
    for module in modules.values():
        if channels_last and type(module) is nn.Conv2d:
            vars(module)["forward"] = partial(_convolve_channels_last, module)
            weight = module.weight.contiguous(memory_format=torch.channels_last)
            module.weight = nn.Parameter(weight, requires_grad=False)
        if in_place and type(module) is nn.ReLU:
            module.inplace = True
    return twin


def _is_plain(module: nn.Module) -> bool:
    return not module._forward_hooks and not module._forward_pre_hooks and "forward" not in vars(module)


def _convolve_channels_last(conv: nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
    return conv._conv_forward(x.contiguous(memory_format=torch.channels_last), conv.weight, conv.bias)


def _unchanged(x: torch.Tensor) -> torch.Tensor:
    return x


def _fold_batch_norms(network: Network, modules: dict[str, nn.Module]) -> None:
    counts = network.trace.counts
    for call in network.trace.calls.values():
        if call.after is None or counts[call.id[0]] > 1 or counts[call.after[0]] > 1:
            continue
        conv = modules.get(call.after[0])
        norm = modules.get(call.id[0])
        if type(conv) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
            continue
        if norm.running_mean is not None and norm.running_var is not None:
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            vars(norm)["forward"] = _unchanged
