"""Changed inputs in 16-bit arithmetic, where the processor has it and the job repays a copy of the model.

This backend is in no model's usual chain. Its callers run both sides of a pair with it, and check it against float32.

The choice rests on the processor's instructions and on the job's size, and never on a timing. So one machine and one
seed always give the same numbers. A job is long if it has 64 changed inputs and 200 billion multiply-adds, with 50
million or more in each pass.

These always run in float32:

- The examples as they are, with their activations and gradients, the masks that a person sets in a widget, and the
  model's answer at a prescription.
- `repair`, `check`, `counterfactual_effect`, swaps of terms, the edits of a job with `cache_dir`, and any job with an
  `executor`.
- A model that holds TorchScript, chooses its own precision, lies on several devices, or calls modules through a global
  name. One in float64 stays in float64.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from icswidget.data.samples import Sample, stack
from icswidget.models.backends.base import ForwardPass
from icswidget.models.backends.pytorch import TorchBackend, fastest_twin
from icswidget.models.devices import HALF_ROUNDING
from icswidget.models.module_copy import holds_script, private_copy
from icswidget.models.network import Network, distinct_modules
from icswidget.models.recording import Recording
from icswidget.models.trace import Call
from icswidget.support.limits import free_memory

PRECISIONS = ("auto", "float32")
_LEAST_PASSES = 64  # the copy, its checks and the unchanged sides of the pairs cost about as much as a third of these
_LEAST_MULTIPLY_ADDS = 2e11  # in a job; a smaller one is over in seconds
_LEAST_EACH = 5e7  # multiply-adds in a pass; with fewer, most of its time goes to other things
_MOST_REPEATED = 0.5  # of the inputs; if more must be run again in float32, nothing is saved
_COPIES_OF_WEIGHTS = 2  # the memory that folding and rounding them take at their peak
_FIRST_SHARE = 0.1  # of a pass's multiply-adds, which its first convolutions may spend in float32
_TENSOR_CORES = 7  # CUDA's first compute capability that has them


class ImpreciseError(Exception):
    """Low precision cannot give this answer, so the work is to be done in float32."""


def low_type(device: torch.device) -> torch.dtype | None:
    """Give the 16-bit type that a device has fast instructions for, if there is one."""
    if device.type == "cpu":
        return torch.bfloat16 if _cpu_has_bfloat16() else None
    if device.type == "cuda":
        return torch.float16 if torch.cuda.get_device_capability(device)[0] >= _TENSOR_CORES else None
    return torch.float16 if device.type == "mps" else None


def _cpu_has_bfloat16() -> bool:
    """Every processor with AMX also has AVX-512 BF16. torch reaches both through oneDNN, which can be turned off."""
    if not (torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()):
        return False
    return bool(torch.backends.mkldnn.enabled and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def repays(network: Network, passes: int) -> bool:
    each = network.trace.multiply_adds
    return passes >= _LEAST_PASSES and each >= _LEAST_EACH and each * passes >= _LEAST_MULTIPLY_ADDS


def _is_suited(network: Network) -> bool:
    """A model that is in float64, or that chooses its own precision, is left as its author made it."""
    is_plain = network.dtype == torch.float32 and not network.adapter.rounding and len(network.devices) == 1
    return is_plain and not holds_script(network.module) and not network.guarded


class LowPrecisionBackend(TorchBackend):
    """Runs a copy whose convolutions and linear layers have 16-bit weights, but for the first few and the last."""

    rounding = HALF_ROUNDING
    ready = False

    def __init__(self, forward: ForwardPass) -> None:
        super().__init__(forward)
        self.dtype = torch.bfloat16
        self._copy: nn.Module | None = None
        self.expected = 0  # changed inputs, in the latest job
        self._inputs = 0
        self._repeated = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_copy": None, "ready": False}  # a worker may have another processor

    def expect(self, passes: int) -> None:
        """Start a job of so many changed inputs. The choice never rests on a timing, so that a call repeats."""
        network = self.forward.network
        self.expected = passes
        self._inputs = self._repeated = 0
        self.ready = False
        if repays(network, passes) and _is_suited(network) and (dtype := low_type(network.device)):
            self.dtype = dtype
            self.ready = self._copy is not None or self._set_up()

    def _set_up(self) -> bool:
        forward = self.forward
        network = forward.network
        weights = sum(parameter.nbytes for parameter in network.module.parameters())
        if network.device.type == "cpu" and _COPIES_OF_WEIGHTS * weights > free_memory():
            return False
        try:
            self._copy = _rounded_copy(forward, self.dtype)
            [recording] = self.run(stack(forward.probe_samples(2)), "an item")
            if forward.matches_probes(recording, self.rounding):
                return True
        except (ImpreciseError, RuntimeError):  # such as a device that has no room for the copy
            pass
        self._copy = None
        return False

    def _module(self) -> nn.Module:
        assert self._copy is not None
        return self._copy

    def run(self, batch: Sample, name: str) -> list[Recording]:
        """Whatever goes wrong here, float32 can either run the batch or say what is wrong with it."""
        try:
            with torch.autocast(self.forward.network.device.type, self.dtype):
                [recording] = super().run(batch, name)
        except (ValueError, RuntimeError) as error:
            raise ImpreciseError from error
        if not recording.logits.isfinite().all():
            raise ImpreciseError
        return [recording]

    def count(self, inputs: int, repeated: int) -> None:
        """Take note of some inputs, and of how many of them float32 had to run again. That may end its use."""
        self._inputs += inputs
        self._repeated += repeated
        if self._repeated > _MOST_REPEATED * max(self._inputs, _LEAST_PASSES):
            self.ready = False


def _rounded_copy(forward: ForwardPass, dtype: torch.dtype) -> nn.Module:
    """The weights are rounded once, here. Autocast would do that again for each batch."""
    network = forward.network
    copy = fastest_twin(forward) if network.convolutional else network.module
    if copy is network.module:
        copy = private_copy(copy, widen=False)
    modules = distinct_modules(copy)
    weighted = [call for call in network.trace.calls.values() if call.multiply_adds]
    kept = _kept_in_float32(network, weighted)
    for name in {call.id[0] for call in weighted}:
        module = modules[name]
        if name in kept:
            vars(module)["forward"] = partial(_in_float32, module.forward)
            continue
        for key, parameter in list(module.named_parameters(recurse=False)):
            setattr(module, key, nn.Parameter(parameter.to(dtype), requires_grad=False))
    return copy


def _kept_in_float32(network: Network, weighted: Sequence[Call]) -> set[str]:
    """Name the last layer, and the first convolutions.

    In 16 bits, a logit near 20 can only move in steps of an eighth. The first convolutions take small differences of
    large values, and in ResNet-50 they would cause two thirds of the error.
    """
    kept = {weighted[-1].id[0]}
    left = _FIRST_SHARE * sum(call.multiply_adds for call in weighted)
    for call in weighted:
        left -= call.multiply_adds
        if left < 0 or isinstance(network.modules[call.id[0]], nn.Linear):
            break
        kept.add(call.id[0])
    return kept


def _in_float32(forward: Callable[..., Any], x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(x.device.type, enabled=False):
        return forward(x.float(), *args, **kwargs)
