"""An exported pass, loaded into ONNX Runtime."""

import os
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray

from icswidget.models.exporting import Graph

_loaded: WeakSet["Session"] = WeakSet()
_inherited: list["Session"] = []
if hasattr(os, "register_at_fork"):  # freeing a session waits for its threads, which a forked process does not have
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_loaded))


def onnxruntime() -> Any:
    """The package. Left to itself, it reports its use over the network."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


class Session:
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
        _loaded.add(self)

    def __call__(self, batch: dict[str, NDArray[Any]]) -> list[torch.Tensor]:
        given = {name: np.ascontiguousarray(batch[key]) for name, key in self._inputs.items()}
        return [torch.from_numpy(output) for output in self._session.run(None, given)]
