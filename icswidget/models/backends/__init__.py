"""The ways to run a pass of a torch model, and the one place that chooses among them.

To add one, write a `Backend` in a file of its own and put it in `BACKENDS`.
"""

from collections.abc import Sequence

import torch

from icswidget.data.samples import Sample
from icswidget.models.backends.base import Backend, ForwardPass
from icswidget.models.backends.onnx_runtime import OnnxBackend
from icswidget.models.backends.pytorch import TorchBackend, TwinBackend
from icswidget.models.devices import type_name
from icswidget.models.network import Network
from icswidget.models.recording import Recording
from icswidget.support.versions import Runtime

# The fastest comes first, and the last takes any batch.
BACKENDS: list[type[Backend]] = [
    OnnxBackend,
    TwinBackend,
    TorchBackend,
]


def in_torch(network: Network, reason: str) -> Runtime:
    note = f"The model ran in torch, since {reason}."
    return {"runtime": "torch", "runtime_note": note, "precision": type_name(network.dtype or torch.float32)}


class BackendChain:
    """Gives each batch to the first backend that takes it."""

    def __init__(self, backends: Sequence[Backend]) -> None:
        self._backends = backends

    @classmethod
    def of(cls, forward: ForwardPass) -> "BackendChain":
        return cls([kind(forward) for kind in BACKENDS])

    def successor(self, forward: ForwardPass) -> "BackendChain":
        """The chain for another pass of the same model."""
        return BackendChain([backend.successor(forward) for backend in self._backends])

    def expect(self, passes: int) -> None:
        for backend in self._backends:
            backend.expect(passes)

    def expect_gradients(self, passes: float) -> None:
        for backend in self._backends:
            backend.expect_gradients(passes)

    def prepare_heads(self) -> None:
        for backend in self._backends:
            backend.prepare_heads()

    def run(self, batch: Sample, name: str) -> list[Recording]:
        """Run consecutive parts of the batch, which may be overwritten. The last may have more rows than were left."""
        for backend in self._backends:
            recordings = backend.run(batch, name) if backend.ready else None
            if recordings is not None:
                return recordings
        raise AssertionError("The last of BACKENDS must take every batch.")

    @property
    def rounding(self) -> float:
        """The rounding error of the coarsest backend that may get a batch."""
        return max(backend.rounding for backend in self._backends if backend.ready)

    @property
    def runtime(self) -> Runtime:
        for backend in self._backends:
            if backend.runtime:
                return backend.runtime
        reason = " and ".join(backend.obstacle for backend in self._backends if backend.obstacle)
        return in_torch(self._backends[0].forward.network, reason)
