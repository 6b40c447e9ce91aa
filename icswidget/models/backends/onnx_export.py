"""One pass of a model, for inputs of one shape, as an ONNX graph.

torch has two exporters. The one that traces takes a second, leaves other threads' models alone and needs only `onnx`,
so it is used although it is deprecated. Where it is gone, exporting fails like any other that cannot be done.
"""

import io
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from icswidget.data.samples import Sample
from icswidget.models.steps import InputTracer, tensors_in

_OPSET = 17  # the first with LayerNormalization
_SIZES = {"size", "dim", "numel", "nelement", "stride", "__len__"}
_TO_PYTHON = {"__bool__", "__int__", "__float__", "__index__", "__complex__", "__contains__", "item", "tolist"}
_TO_PYTHON |= {"numpy", "__array__", "__dlpack__", "is_nonzero", "equal", "allclose", "tensor"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "_pack_padded_sequence"}
_one_at_a_time = threading.Lock()  # the exporter keeps its state in globals


class UnfitError(Exception):
    """Why the model stays in torch, as the end of a sentence."""


class _Branches(InputTracer):
    """Notices when the inputs' values leave torch or decide a size, since Python may then act on them."""

    noticed = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _SIZES:  # tensors in a trace, but the same for all inputs of this shape
            return func(*args, **(kwargs or {}))
        operands = [arg for arg in args if isinstance(arg, torch.Tensor)]
        if name == "__getitem__":
            indices = args[1] if isinstance(args[1], tuple) else args[1:]
            slices = [index for index in indices if isinstance(index, slice)]
            bounds = [index.start for index in slices] + [index.stop for index in slices]
            masks = [index for index in indices if isinstance(index, torch.Tensor) and index.dtype == torch.bool]
            operands = [value for value in (*bounds, *masks) if isinstance(value, torch.Tensor)]
        elif not (name in _TO_PYTHON or name in _SIZED_BY_VALUES or (name == "where" and len(args) == 1)):
            operands = []
        self.noticed = self.noticed or any(map(self.origins, operands))
        return super().__torch_function__(func, types, args, kwargs)

    def _note(self, name: str, operands: list[torch.Tensor]) -> None:
        """What is done to each input is known already."""


class _Aliases(TorchFunctionMode):
    """Notices when a tensor is read after its memory was written to through another, such as a view or its `data`."""

    def __init__(self) -> None:
        super().__init__()
        self.noticed = False
        self._writes: Counter[int] = Counter()  # by the address of a storage
        self._known = WeakTensorKeyDictionary()  # how many of those writes the trace knows of for a tensor

    def read(self, tensors: Iterable[torch.Tensor]) -> None:
        self.noticed = self.noticed or any(self._known.get(x, 0) != self._writes[_address(x)] for x in tensors)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        operands = tensors_in((args, kwargs))
        versions = [x._version for x in operands]
        result = func(*args, **(kwargs or {}))
        outputs = tensors_in(args[0] if name == "__setitem__" else result)
        if name == "__set__" and len(operands) > 1:  # x.data = y
            self.noticed = True
        if outputs and name not in _SIZES:
            self.read(operands)
        self._writes.update({_address(x) for x, before in zip(operands, versions, strict=True) if x._version != before})
        for x in outputs:
            self._known[x] = self._writes[_address(x)]
        return result


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Pass(nn.Module):
    def __init__(self, model: nn.Module, keys: list[str], run: Callable[[nn.Module, Sample], Any]) -> None:
        super().__init__()
        self.model = model
        self.keys = keys
        self.run = run
        self.training = False

    def train(self, mode: bool = True) -> "_Pass":
        """The exporter calls this, and a model's own may write to its weights."""
        return self

    def forward(self, *inputs: torch.Tensor) -> Any:
        batch = dict(zip(self.keys, inputs, strict=True))
        with _Aliases() as aliases, _Branches() as branches:
            branches.start(batch)
            outputs = tuple(self.run(self.model, batch))
        if branches.noticed:
            raise UnfitError("the steps that it takes may depend on its input's values")
        aliases.read(outputs)
        if aliases.noticed:
            raise UnfitError("it writes to a tensor through a view of it, which an export can lose")
        return outputs


@dataclass(frozen=True)
class Graph:
    proto: bytes  # names the weights, and does not hold them
    inputs: dict[str, str]  # for each of the graph's inputs, its key in a batch
    weights: dict[str, torch.Tensor]  # the model's own, not copies


def export(model: nn.Module, run: Callable[[nn.Module, Sample], list[torch.Tensor]], batch: Sample) -> Graph:
    """Export `run(model, batch)`. Both `model` and `batch` may be written to."""
    import onnx

    traced = _Pass(model, list(batch), run)
    keys = {f"input:{key}": key for key in batch}
    stream = io.BytesIO()
    with _one_at_a_time, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            traced,
            tuple(batch.values()),
            stream,  # type: ignore[arg-type]
            input_names=list(keys),
            opset_version=_OPSET,
            dynamo=False,
            export_params=False,  # copying them takes longer than all the rest
            do_constant_folding=False,
        )
    proto = onnx.load_from_string(stream.getvalue())
    held = dict([*traced.named_buffers(remove_duplicate=False), *traced.named_parameters(remove_duplicate=False)])
    weights = {}
    for entry in [entry for entry in proto.graph.input if entry.name not in keys]:
        weight = held[entry.name].detach().contiguous()
        weights[entry.name] = weight
        stub = proto.graph.initializer.add(name=entry.name, data_type=entry.type.tensor_type.elem_type)
        stub.dims.extend(weight.shape)
        stub.data_location = onnx.TensorProto.EXTERNAL
        stub.external_data.add(key="location", value="memory")
        proto.graph.input.remove(entry)
    return Graph(proto.SerializeToString(), {entry.name: keys[entry.name] for entry in proto.graph.input}, weights)
