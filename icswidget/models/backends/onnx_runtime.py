"""Long runs of passes in ONNX Runtime, where that is faster and gives the model's own values.

A private copy of the model is exported in memory, with the layers that are needed as extra outputs. The export is then
run on one of the user's inputs, and on three flat versions of it such as masks make: all zero, all at its mean, and
with a corner at zero. It is used only if every output is within 2e-5 of the model's, relative to its largest value. The
model stays in torch in these cases:

- The job has fewer than 64 passes, or under 400 billion multiply-adds in convolutions (about 100 passes of ResNet-50).
- The model is a transformer, or its feature maps are small. ONNX Runtime gains little on those.
- It has forward hooks, holds TorchScript, computes in another type than float32, or calls modules through a wrapper or
  a global name.
- Its steps depend on its input's values, as with `if x.max() > 1`, since an export would keep only one branch.
- It writes to a tensor through a view of it, as with `x[:, 0].clamp_(max=1)` or `x.data`, since an export can lose
  that.
- It cannot be exported, the export gives other values, or memory is short of five times the weights.
- `onnx` or `onnxruntime` is missing. Both are installed with icswidget where they have wheels: on Linux, on 64-bit
  Intel Windows and on Apple silicon.

An input with another shape than the first, or with a NaN, also runs in torch, as does a batch for which the export
gives a NaN. ONNX Runtime gets as many threads as torch has, and they sleep between passes.
"""

import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten

from icswidget.data.samples import Sample, main_input, signature, stack
from icswidget.models.backends.base import Backend, ForwardPass
from icswidget.models.backends.onnx_export import Graph, UnfitError, export
from icswidget.models.devices import CPU, FLOAT32_ROUNDING
from icswidget.models.module_copy import has_hooks, holds_script, private_copy
from icswidget.models.network import Network
from icswidget.models.recording import Blank, RawPass, Recording
from icswidget.support.limits import free_memory
from icswidget.support.progress import checkpoint
from icswidget.support.versions import Runtime, versions

# Setting up costs two imports and some 25 passes,
_LEAST_PASSES = 64
# and each pass then saves up to half of its convolutions' time.
_LEAST_MULTIPLY_ADDS = 4e11
_LEAST_POSITIONS = 100  # that a weight is applied at, on average; on smaller maps torch is as fast
_MULTIPLY_ADDS_AT_ONCE = 1e9  # with fewer, the threads wait for each other; with more, a batch outgrows the cache
_COPIES_OF_WEIGHTS = 5  # the memory that exporting and loading take at their peak
_CONSTANT = (type(None), int, float, str, Blank, TreeSpec)
_TOO_SHORT = "the job is too short to repay setting up ONNX Runtime"

_sessions: WeakSet["Session"] = WeakSet()
_inherited: list["Session"] = []
if hasattr(os, "register_at_fork"):  # freeing a session waits for its threads, which a forked process does not have
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_sessions))


def onnxruntime() -> Any:
    """Import the package. Left to itself, it reports its use over the network."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


class Session:
    """An exported pass, loaded into ONNX Runtime."""

    def __init__(self, graph: Graph) -> None:
        ort = onnxruntime()
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.log_severity_level = 4  # failures are raised as well
        # As many threads as torch has, and they sleep when idle, since torch and the decoding need the same cores.
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._weights = [ort.OrtValue.ortvalue_from_numpy(weight.numpy()) for weight in graph.weights.values()]
        options.add_external_initializers(list(graph.weights), self._weights)
        self._inputs = graph.inputs
        self._session = ort.InferenceSession(graph.proto, options, providers=["CPUExecutionProvider"])
        _sessions.add(self)

    def __call__(self, batch: dict[str, NDArray[Any]]) -> list[torch.Tensor]:
        inputs = {name: np.ascontiguousarray(batch[key]) for name, key in self._inputs.items()}
        return [torch.from_numpy(output) for output in self._session.run(None, inputs)]


def repays(network: Network, passes: int) -> bool:
    """Whether ONNX Runtime saves more time on this many passes than it takes to set up."""
    return passes >= _LEAST_PASSES and network.convolved * passes >= _LEAST_MULTIPLY_ADDS


def gains(network: Network) -> bool:
    """Whether most of the work is in convolutions of large maps."""
    weights = sum(module.weight.numel() for module in network.modules.values() if isinstance(module, nn.Conv2d))
    return network.convolutional and network.convolved >= _LEAST_POSITIONS * weights


@dataclass(frozen=True)
class _OutputLayout:
    """Where a graph's flat list of tensors belongs in what the pass gives."""

    structure: TreeSpec
    constants: list[Any]  # all the leaves, with None for each tensor
    positions: list[int]  # of the tensors among them

    @classmethod
    def of(cls, raw: RawPass) -> "_OutputLayout":
        leaves, structure = tree_flatten(raw)
        positions = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        constants = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        if not all(isinstance(leaf, _CONSTANT) for leaf in constants):
            raise UnfitError("its layers return objects that cannot be exported")
        return cls(structure, constants, positions)

    def flatten(self, raw: RawPass) -> list[torch.Tensor]:
        leaves = tree_leaves(raw)
        return [leaves[i] for i in self.positions]

    def unflatten(self, tensors: list[torch.Tensor]) -> RawPass:
        leaves = list(self.constants)
        for position, tensor in zip(self.positions, tensors, strict=True):
            leaves[position] = tensor
        return tree_unflatten(leaves, self.structure)


@dataclass(frozen=True)
class _ExportedPass:
    """A pass over `rows` items like the network's probes."""

    graph: Graph
    rows: int
    signature: Hashable
    layout: _OutputLayout


class OnnxBackend(Backend):
    """Runs an export of the pass, which it first checks against the model."""

    rounding = 2e-5
    obstacle = _TOO_SHORT

    def __init__(self, forward: ForwardPass) -> None:
        super().__init__(forward)
        self._exported: _ExportedPass | None = None
        self._session: Session | None = None
        self._used = False  # this backend, or one for an earlier pass, made some of what is cached

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_session": None}  # a worker loads the graph for itself

    def successor(self, forward: ForwardPass) -> Self:
        backend = type(self)(forward)
        backend._used = self._used
        return backend

    @property
    def runtime(self) -> Runtime | None:
        if not self._used:
            return None
        note = f"Passes without gradients ran in ONNX Runtime {versions('onnxruntime')['onnxruntime']}"
        note += ", which was first checked against the model."
        return {"runtime": "onnxruntime", "runtime_note": note, "precision": "float32"}

    def expect(self, passes: int) -> None:
        if self.ready or self.obstacle != _TOO_SHORT:
            return
        try:
            _require_suited(self.forward.network)
            if repays(self.forward.network, passes):
                self._set_up()
        except UnfitError as error:
            self.obstacle = str(error)

    def run(self, batch: Sample, name: str) -> list[Recording] | None:
        exported = self._exported
        batch = self.forward.network.place(batch)
        if exported is None or _item_signature(batch) != exported.signature:
            return None
        arrays = _as_arrays(batch)
        if not all(np.isfinite(array).all() for array in arrays.values()):  # a fused step may turn NaN into a number
            return None
        session = self._load(exported.graph)
        count = len(main_input(batch))
        parts = []
        for start in range(0, count, exported.rows):
            checkpoint()
            rows = np.arange(start, start + exported.rows).clip(max=count - 1)
            try:
                tensors = session({key: array[rows] for key, array in arrays.items()})
            except Exception:  # torch can either run this batch or say what is wrong with it
                return None
            if any(tensor.isnan().any() for tensor in tensors):
                return None  # torch may well have a number here, as for atan2(0, 0)
            parts.append(exported.layout.unflatten(tensors))
        return [self.forward.read(raw) for raw in parts]

    def _load(self, graph: Graph) -> Session:
        try:
            self._session = self._session or Session(graph)
        except ImportError as error:
            raise ImportError(
                "A worker does not have onnxruntime. Install it there, or set ICSWIDGET_RUNTIME=torch here."
            ) from error
        return self._session

    def _set_up(self) -> None:
        network = self.forward.network
        if _COPIES_OF_WEIGHTS * sum(parameter.nbytes for parameter in network.module.parameters()) > free_memory():
            raise UnfitError("there is too little memory for ONNX Runtime's copy of its weights")
        samples, expected = self._run_in_torch()
        layout = _OutputLayout.of(expected)
        batch = network.place(stack(samples))
        checkpoint()
        try:
            graph = self._export(batch, layout)
            session = Session(graph)
            actual = session(_as_arrays(batch))
        except ImportError as error:
            raise UnfitError(f"{error.name or 'ONNX Runtime'} cannot be imported") from error
        except UnfitError:
            raise
        except Exception as error:
            raise UnfitError(f"it cannot be exported to ONNX ({type(error).__name__})") from error
        if not self._agree(actual, layout.flatten(expected)):
            raise UnfitError("ONNX Runtime gave other values than the model does")
        self._check_flat_inputs(session, batch, layout)
        self._exported = _ExportedPass(graph, len(samples), _item_signature(batch), layout)
        self._session = session
        self._used = True
        self.ready = True

    def _run_in_torch(self) -> tuple[list[Sample], RawPass]:
        """The user's own items in a batch of the size to export, and what the model gives for them."""
        forward = self.forward
        network = forward.network
        wanted = round(_MULTIPLY_ADDS_AT_ONCE / network.trace.multiply_adds)
        best_rows = max(1, min(wanted, network.rows(network.probes[0])))
        for rows in (best_rows, 2):  # `squeeze()` spoils a batch of one
            samples = forward.probe_samples(rows)
            try:
                raw = forward(network.module, stack(samples))
                if forward.matches_probes(forward.read(raw), FLOAT32_ROUNDING):
                    return samples, raw
            except ValueError:
                continue
        raise UnfitError("its values change with the size of the batch")

    def _export(self, batch: Sample, layout: _OutputLayout) -> Graph:
        onnxruntime()  # if it is missing, an export would be wasted
        # Traced on other values than it is checked on, so that none can pass unseen as a constant.
        other = {key: x.flip(-1) / 2 + 0.25 if x.is_floating_point() else x.clone() for key, x in batch.items()}
        module = private_copy(self.forward.network.module, widen=False)
        return export(module, lambda traced, inputs: layout.flatten(self.forward(traced, inputs)), other)

    def _check_flat_inputs(self, session: Session, batch: Sample, layout: _OutputLayout) -> None:
        for flat in _flat_versions(batch):
            checkpoint()
            try:
                actual = session(_as_arrays(flat))
                agrees = self._agree(actual, layout.flatten(self.forward(self.forward.network.module, flat)))
            except Exception as error:
                raise UnfitError("it fails on a flat input, so its export cannot be checked") from error
            if not agrees:
                raise UnfitError("ONNX Runtime gave other values than the model does for a flat input")

    def _agree(self, actual: list[torch.Tensor], expected: list[torch.Tensor]) -> bool:
        if len(actual) != len(expected):
            return False
        return all(self.forward.network.same(a, b, self.rounding) for a, b in zip(actual, expected, strict=True))


def _as_arrays(batch: Sample) -> dict[str, NDArray[Any]]:
    return {key: value.detach().numpy() for key, value in batch.items()}


def _item_signature(batch: Sample) -> Hashable:
    return signature({key: value[0] for key, value in batch.items()})


def _flat_versions(batch: Sample) -> Iterator[Sample]:
    """The batch as masks and edits leave it: all zero, all at its mean, and with a flat corner.

    Ties and exact zeros are where ONNX's operators part from torch's, and an ordinary input has none.
    """

    def with_corner(x: torch.Tensor) -> torch.Tensor:
        covered = x.clone()
        corner = covered
        for axis in range(max(1, x.ndim - 2), x.ndim):
            corner = corner.narrow(axis, 0, x.shape[axis] // 2)
        corner.zero_()
        return covered

    def at_mean(x: torch.Tensor) -> torch.Tensor:
        return torch.full_like(x, float(x.mean()))

    for flatten in (torch.zeros_like, at_mean, with_corner):
        yield {key: flatten(x) if x.is_floating_point() else x.clone() for key, x in batch.items()}


def _require_suited(network: Network) -> None:
    setting = os.environ.get("ICSWIDGET_RUNTIME") or "auto"
    if setting not in ("auto", "torch"):
        raise ValueError(f'ICSWIDGET_RUNTIME is {setting!r}. Set it to "torch" or "auto", or remove it.')
    obstacles = {
        "ICSWIDGET_RUNTIME says so": setting == "torch",
        "it is not on a CPU": network.devices != [CPU],
        "it is not in float32": network.dtype != torch.float32 or network.adapter.rounding > 0,
        "ONNX Runtime gains little except on convolutions of large maps": not gains(network),
        "it has forward hooks": has_hooks(network.module),
        "it holds TorchScript": holds_script(network.module),
        "it calls modules through a wrapper or a global name": network.guarded,
        "its inputs differ in shape": not network.one_shape,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise UnfitError(obstacle)
