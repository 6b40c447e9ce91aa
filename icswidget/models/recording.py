"""What an ordinary pass leaves behind so that the model can later be run from a layer on."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_flatten

from icswidget.data.samples import Sample
from icswidget.models.module_copy import CallId, intercept
from icswidget.models.network import Network, distinct_modules
from icswidget.models.outputs import Returned
from icswidget.models.trace import first_float

INPUT: CallId = ("", 0)  # the model's own arguments, recorded like a call's output
Leaf = tuple[CallId, int]  # a call, and a position in its flattened output
_RECORD_BYTES = 3500  # that a record takes besides its tensors


@dataclass(frozen=True)
class Blank:
    """A tensor of which only the shape was kept."""

    shape: tuple[int, ...]
    dtype: torch.dtype


CallOutputs = dict[CallId, tuple[Any, list[Any]]]  # the structure and leaves of each watched call's output
# A pass as the model left it: those outputs, the watched inputs, and the scores before they are read as logits.
RawPass = tuple[CallOutputs, dict[CallId, torch.Tensor], Returned]


@dataclass
class Recording:
    """What a pass over one batch gave."""

    rows: int
    outputs: CallOutputs
    inputs: dict[CallId, torch.Tensor]
    logits: torch.Tensor

    @classmethod
    def of(cls, network: Network, raw: RawPass) -> "Recording":
        outputs, inputs, returned = raw
        logits = network.read(returned)
        return cls(len(logits), outputs, inputs, logits)


def joined_logits(recordings: Sequence[Recording], rows: int) -> torch.Tensor:
    """The logits of a batch that was run in parts, without the rows that filled up the last."""
    return torch.cat([recording.logits for recording in recordings])[:rows]


@dataclass(slots=True)
class LayerRecord:
    """One item at one layer, on the CPU."""

    activation: torch.Tensor
    context: tuple[torch.Tensor, ...]  # the values that bypass the layer
    template: Mapping[CallId, tuple[Any, list[Any]]]  # how to rebuild the skipped calls' outputs; shared by a batch
    logits: torch.Tensor
    group: Hashable  # records with the same group can share a batch
    identity: bytes  # equal for items that the model cannot tell apart
    sketch: torch.Tensor | None = None  # of the input, to find near-copies
    edges: Any = None  # of a picture, to find frames that have moved

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [self.activation, self.logits, *self.context]

    @property
    def size(self) -> int:
        return _RECORD_BYTES + sum(tensor.nbytes for tensor in self.tensors)


def record_pass(
    network: Network,
    module: nn.Module,
    batch: Sample,
    name: str,
    outputs_of: Collection[CallId],
    inputs_of: Collection[CallId],
    keep: Callable[[Leaf], bool],
) -> RawPass:
    """Run a batch, noting the outputs of some calls and the inputs of others. Floats not to `keep` become blanks."""
    outputs: CallOutputs = {}
    entering: dict[CallId, torch.Tensor] = {}

    def note(call: CallId, value: Any) -> None:
        leaves, structure = tree_flatten(value)
        other_inputs = call == INPUT and list(value) != list(network.probes[0])
        for index, leaf in enumerate(leaves):
            if isinstance(leaf, torch.Tensor):
                # Copied now: the model may go on to overwrite it.
                blank = leaf.is_floating_point() and not other_inputs and not keep((call, index))
                leaves[index] = Blank(tuple(leaf.shape), leaf.dtype) if blank else _copy(leaf)
        outputs[call] = structure, leaves

    def handle(call: CallId, run: Callable[[], Any], arguments: Any) -> Any:
        if call in inputs_of:
            leaves = tree_flatten(arguments)[0]
            entering[call] = _copy(leaves[first_float(leaves) or 0])
        output = run()
        if call in outputs_of:
            note(call, output)
        return output

    batch = network.place(batch)
    note(INPUT, batch)
    modules = network.modules if module is network.module else distinct_modules(module)
    with intercept({name: modules[name] for name, _ in (*outputs_of, *inputs_of)}, handle):
        return outputs, entering, network.returned(batch, name, module)


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def batch_axis(shape: tuple[int, ...], rows: int, other: tuple[int, ...], other_rows: int) -> int | None:
    """The axis that grows with the batch, from the shapes at two batch sizes. None for a tensor that all share."""
    pairs = enumerate(zip(shape, other, strict=False))
    return next((axis for axis, (a, b) in pairs if a != b and a * other_rows == b * rows), None)


def split_rows(tensor: torch.Tensor, axis: int, rows: int) -> torch.Tensor:
    """Reshape to (rows, k, ...), where each item fills k entries of the batch axis."""
    return tensor.movedim(axis, 0).unflatten(0, (rows, -1))


def join_rows(rows: torch.Tensor, axis: int) -> torch.Tensor:
    """A fresh copy, laid out as the model had it."""
    return rows.flatten(0, 1).movedim(0, axis).clone(memory_format=torch.contiguous_format)
