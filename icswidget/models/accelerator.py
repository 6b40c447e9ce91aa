"""Long runs of passes that need no gradient, in ONNX Runtime where that is faster and gives the model's own values."""

import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten

from icswidget.data.samples import Sample, main_input, signature, stack
from icswidget.models.devices import CPU
from icswidget.models.exporting import Graph, UnfitError, export
from icswidget.models.network import Network
from icswidget.models.private import has_hooks, holds_script, private_copy
from icswidget.models.recording import Blank
from icswidget.models.runtime import Session, onnxruntime
from icswidget.support.limits import free_memory
from icswidget.support.progress import checkpoint
from icswidget.support.versions import Runtime, versions

Work = Callable[[nn.Module, Sample], Any]  # one pass of a model over a batch, which gives tensors in any containers
# Setting up costs two imports and some 25 passes, and each pass then saves up to half of its convolutions' time.
_LEAST_PASSES, _LEAST_MULTIPLY_ADDS = 64, 4e11
_LEAST_POSITIONS = 100  # that a weight is applied at, on average; on smaller maps torch is as fast
_MULTIPLY_ADDS_AT_ONCE = 1e9  # with fewer, the threads wait for each other; with more, a batch outgrows the cache
_ROUNDING = 2e-5  # of a tensor's largest value
_CONSTANT = (type(None), int, float, str, Blank, TreeSpec)
_SHORT = "the job is too short to repay setting up ONNX Runtime"


def in_torch(reason: str) -> Runtime:
    return {"runtime": "torch", "runtime_note": f"The model ran in torch, since {reason}."}


def repays(network: Network, passes: int) -> bool:
    return passes >= _LEAST_PASSES and network.convolved * passes >= _LEAST_MULTIPLY_ADDS


def gains(network: Network) -> bool:
    weights = sum(module.weight.numel() for module in network.modules.values() if isinstance(module, nn.Conv2d))
    return network.convolutional and network.convolved >= _LEAST_POSITIONS * weights


def faster(seconds: float, plain: float) -> bool:
    return seconds < plain


@dataclass(frozen=True)
class _Exported:
    """A pass over `rows` items like the network's probes."""

    graph: Graph
    rows: int
    signature: Hashable
    structure: TreeSpec
    constants: list[Any]  # the leaves of what the pass gives
    tensors: list[int]  # which of those the graph computes

    def rebuilt(self, outputs: list[torch.Tensor]) -> Any:
        made = dict(zip(self.tensors, outputs, strict=True))
        return tree_unflatten([made.get(i, leaf) for i, leaf in enumerate(self.constants)], self.structure)


class Accelerator:
    """For one kind of pass. It takes no batch until `expect` has been told of enough of them."""

    def __init__(self, network: Network, used: bool = False) -> None:
        """`used` says that an earlier one, for another kind of pass, made some of what is cached."""
        self.network, self.used = network, used
        self._exported: _Exported | None = None
        self._session: Session | None = None
        self._reason = _SHORT

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_session": None}

    @property
    def ready(self) -> bool:
        return self._exported is not None

    @property
    def runtime(self) -> Runtime:
        if self.used:
            note = f"Passes without gradients ran in ONNX Runtime {versions('onnxruntime')['onnxruntime']}"
            return {"runtime": "onnxruntime", "runtime_note": f"{note}, which was first checked against the model."}
        return in_torch(self._reason)

    def expect(self, passes: int, work: Work, sound: Callable[[Any], bool]) -> None:
        """`sound` says whether the work's result is right for a batch that starts with the network's second probe."""
        if self.ready or self._reason != _SHORT:
            return
        try:
            _require_suited(self.network)
            if repays(self.network, passes):
                self._exported, self._session = self._set_up(work, sound)
                self.used = True
        except UnfitError as error:
            self._reason = str(error)

    def run(self, batch: Sample) -> list[Any] | None:
        """The work's results for consecutive parts of the batch. The last part may end with copies of its last item.

        None if the batch is for torch to run.
        """
        exported, batch = self._exported, self.network.place(batch) if self.ready else batch
        if exported is None or signature({key: value[0] for key, value in batch.items()}) != exported.signature:
            return None
        n, arrays = len(main_input(batch)), {key: value.detach().numpy() for key, value in batch.items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):  # a fused step may turn NaN into a number
            return None
        session, outputs = self._loaded(exported), []
        for start in range(0, n, exported.rows):
            checkpoint()
            rows = np.arange(start, start + exported.rows).clip(max=n - 1)
            try:
                outputs.append(session({key: array[rows] for key, array in arrays.items()}))
            except Exception:  # torch can either run this batch or say what is wrong with it
                return None
        if any(tensor.isnan().any() for output in outputs for tensor in output):
            return None  # torch may well have a number here, as for atan2(0, 0)
        return [exported.rebuilt(output) for output in outputs]

    def _loaded(self, exported: _Exported) -> Session:
        try:
            self._session = self._session or Session(exported.graph)
        except ImportError as error:
            raise ImportError(
                "A worker does not have onnxruntime. Install it there, or set ICSWIDGET_RUNTIME=torch here."
            ) from error
        return self._session

    def _set_up(self, work: Work, sound: Callable[[Any], bool]) -> tuple[_Exported, Session]:
        network = self.network
        weights = sum(parameter.nbytes for parameter in network.module.parameters())
        if 5 * weights > free_memory():
            raise UnfitError("there is too little memory for ONNX Runtime's copy of its weights")
        samples, expected, plain = _reference(network, work, sound)
        leaves, structure = tree_flatten(expected)
        tensors = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        constants = [None if i in tensors else leaf for i, leaf in enumerate(leaves)]
        if not all(isinstance(leaf, _CONSTANT) for leaf in constants):
            raise UnfitError("its layers return objects that cannot be exported")

        def outputs(module: nn.Module, batch: Sample) -> list[torch.Tensor]:
            made = tree_leaves(work(module, batch))
            return [made[i] for i in tensors]

        batch = network.place(stack(samples))
        # Traced on other values than it is checked on, so that none can pass unseen as a constant.
        other = {key: x.flip(-1) / 2 + 0.25 if x.is_floating_point() else x.clone() for key, x in batch.items()}
        checkpoint()
        try:
            onnxruntime()
            graph = export(private_copy(network.module, widen=False), outputs, other)
            session, arrays, seconds = Session(graph), {key: x.numpy() for key, x in batch.items()}, []
            for _ in range(3):
                began = perf_counter()
                actual = session(arrays)
                seconds.append(perf_counter() - began)
        except ImportError as error:
            raise UnfitError(f"{error.name or 'ONNX Runtime'} cannot be imported") from error
        except UnfitError:
            raise
        except Exception as error:
            raise UnfitError(f"it cannot be exported to ONNX ({type(error).__name__})") from error
        if not _same(network, actual, [leaves[i] for i in tensors]):
            raise UnfitError("ONNX Runtime gave other values than the model does")
        if not faster(min(seconds), plain):
            raise UnfitError("ONNX Runtime was no faster")
        for flat in _flattened(batch):
            checkpoint()
            try:
                found = session({key: x.numpy() for key, x in flat.items()})
                agrees = _same(network, found, outputs(network.module, flat))
            except Exception as error:
                raise UnfitError("it fails on a flat input, so its export cannot be checked") from error
            if not agrees:
                raise UnfitError("ONNX Runtime gave other values than the model does for a flat input")
        first = signature({key: value[0] for key, value in batch.items()})
        return _Exported(graph, len(samples), first, structure, constants, tensors), session


def _same(network: Network, actual: list[torch.Tensor], expected: list[torch.Tensor]) -> bool:
    pairs = zip(actual, expected, strict=False)
    return len(actual) == len(expected) and all(network.same(found, wanted, _ROUNDING) for found, wanted in pairs)


def _flattened(batch: Sample) -> Iterator[Sample]:
    """The batch as masks and edits leave it: all zero, all at its mean, and with a flat corner.

    Ties and exact zeros are where ONNX's operators part from torch's, and an ordinary input has none.
    """

    def with_corner(x: torch.Tensor) -> torch.Tensor:
        corner = covered = x.clone()
        for axis in range(max(1, x.ndim - 2), x.ndim):
            corner = corner.narrow(axis, 0, x.shape[axis] // 2)
        corner.zero_()
        return covered

    def at_mean(x: torch.Tensor) -> torch.Tensor:
        return torch.full_like(x, float(x.mean()))

    for flatten in (torch.zeros_like, at_mean, with_corner):
        yield {key: flatten(x) if x.is_floating_point() else x.clone() for key, x in batch.items()}


def _require_suited(network: Network) -> None:
    modules = list(network.module.modules())
    if (chosen := os.environ.get("ICSWIDGET_RUNTIME") or "auto") not in ("auto", "torch"):
        raise ValueError(f'ICSWIDGET_RUNTIME is {chosen!r}. Set it to "torch" or "auto", or remove it.')
    obstacles = {
        "ICSWIDGET_RUNTIME says so": chosen == "torch",
        "it is not on a CPU": network.devices != [CPU],
        "it is not in float32": network.dtype != torch.float32 or network.adapter.rounding > 0,
        "ONNX Runtime gains little except on convolutions of large maps": not gains(network),
        "it has forward hooks": has_hooks(modules),
        "it holds TorchScript": holds_script(network.module),
        "it calls modules through a wrapper or a global name": network.guarded,
        "its inputs differ in shape": not network.one_shape,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise UnfitError(obstacle)


def _reference(network: Network, work: Work, sound: Callable[[Any], bool]) -> tuple[list[Sample], Any, float]:
    """The user's own items in a batch of the size to export, what the model gives for them, and in how long."""
    wanted = round(_MULTIPLY_ADDS_AT_ONCE / network.trace.multiply_adds)
    for rows in (max(1, min(wanted, network.rows(network.probes[0]))), 2):  # `squeeze()` spoils a batch of one
        samples, began = [network.probes[(i + 1) % 2] for i in range(rows)], perf_counter()
        try:
            result = work(network.module, stack(samples))
            seconds = perf_counter() - began
            if sound(result):
                return samples, result, seconds
        except ValueError:
            continue
    raise UnfitError("its values change with the size of the batch")
