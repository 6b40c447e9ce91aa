"""What one ordinary pass shows of a model: its calls in order, their shapes, and how they feed the output."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from icswidget.models.module_copy import CallId, intercept

_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_MOST_FLAT_VALUES = 2**16  # a larger activation is not what a classifier reads whole
_CHANNELS_FIRST = (
    nn.modules.conv._ConvNd,
    nn.modules.batchnorm._NormBase,
    nn.GroupNorm,
    nn.MaxPool1d,
    nn.MaxPool2d,
    nn.MaxPool3d,
    nn.AvgPool1d,
    nn.AvgPool2d,
    nn.AvgPool3d,
    nn.AdaptiveAvgPool1d,
    nn.AdaptiveAvgPool2d,
    nn.AdaptiveAvgPool3d,
    nn.AdaptiveMaxPool1d,
    nn.AdaptiveMaxPool2d,
)
_CHANNELS_LAST = (nn.Linear, nn.Embedding, nn.RNNBase, nn.MultiheadAttention)


@dataclass(eq=False)
class Call:
    """One call of one module. Its start and end count the starts and ends of all calls before them."""

    id: CallId
    parent: "Call | None"
    start: int
    end: int = 0
    shapes: list[tuple[int, ...] | None] = field(default_factory=list)  # of each leaf of the output
    main: int | None = None  # the leaf that is the activation
    input_shape: tuple[int, ...] | None = None
    channel_axis: int | None = None
    input_axis: int | None = None
    after: CallId | None = None  # the innermost call whose output is this call's input
    multiply_adds: int = 0
    has_gradient: bool = True
    bypassed: bool = False
    inputs: frozenset[str] = frozenset()  # the model's arguments that its output is known to depend on

    @property
    def shape(self) -> tuple[int, ...] | None:
        return None if self.main is None else self.shapes[self.main]

    @property
    def size(self) -> int:
        return torch.Size(self.shape or (0,)).numel()

    def ancestors(self) -> Iterator["Call"]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()


def first_float(leaves: list[Any]) -> int | None:
    floats = (i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor) and leaf.is_floating_point())
    return next((i for i in floats if leaves[i].ndim), None)


@dataclass
class CallTrace:
    """The calls of one pass over `rows` inputs."""

    rows: int
    calls: dict[CallId, Call] = field(default_factory=dict)  # in the order in which they finish
    classifier: Call | None = None
    representation: Call | None = None  # the call whose output is, or averages to, the classifier's input

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(name for name, _ in self.calls)

    @property
    def multiply_adds(self) -> int:
        return sum(call.multiply_adds for call in self.calls.values()) // self.rows

    @cached_property
    def largest(self) -> int:
        """Values in the largest activation of one input."""
        return max((call.size for call in self.calls.values()), default=0) // self.rows


def _axis_of(module: nn.Module, tensor: torch.Tensor) -> int | None:
    if tensor.ndim < 3:
        return None
    # LayerNorm's subclasses often permute, and one over several axes tells nothing.
    plain_norm = type(module) is nn.LayerNorm and len(module.normalized_shape) == 1
    if isinstance(module, _CHANNELS_LAST) or plain_norm:
        return tensor.ndim - 1
    return 1 if isinstance(module, _CHANNELS_FIRST) else None


class _AxisFinder:
    """Follows the channel axis through a pass, from the modules whose layout is known."""

    def __init__(self) -> None:
        self._last: tuple[torch.Size, tuple[int, ...], int] | None = None

    def consumed(self, module: nn.Module, tensor: torch.Tensor, makers: list[Call]) -> int | None:
        """The channel axis of a module's input. The calls that made the input learn it too."""
        axis = _axis_of(module, tensor)
        if axis is None:
            return makers[0].channel_axis if makers else None
        for call in makers:
            if call.channel_axis is None:
                call.channel_axis = axis
        return axis

    def produced(self, module: nn.Module, tensor: torch.Tensor, makers: list[Call]) -> int | None:
        """The channel axis of a module's output."""
        axis = _axis_of(module, tensor)
        if axis is None and makers:
            axis = makers[0].channel_axis
        if axis is None:
            axis = self._like_the_last(tensor)
        if axis is None:
            axis = _beside_a_square(tensor)
        if axis is not None:
            self._last = tensor.shape, tensor.stride(), axis
        return axis

    def _like_the_last(self, tensor: torch.Tensor) -> int | None:
        if self._last is None or tensor.ndim < 3:
            return None
        shape, strides, axis = self._last
        fitting = [end for end in (1, tensor.ndim - 1) if tensor.shape[end] == shape[axis]]
        if len(fitting) == 1:
            return fitting[0]
        return axis if tensor.shape == shape and tensor.stride() == strides else None


def _beside_a_square(tensor: torch.Tensor) -> int | None:
    """The channel axis of a batch of maps, if its two other axes are of one length."""
    if tensor.ndim != 4:
        return None
    _, first, middle, last = tensor.shape
    if first != middle == last:
        return 1
    return 3 if first == middle != last else None


class Tracer:
    """Watches one pass, to make its `CallTrace`."""

    def __init__(
        self,
        modules: Mapping[str, nn.Module],
        rows: int,
        gradients: bool,
        origins: Callable[[torch.Tensor], frozenset[str]] | None,
    ) -> None:
        """With `origins`, a call that does not depend on the inputs is no layer: CLIP's text tower, say."""
        self.trace = CallTrace(rows)
        self._origins = origins
        self._modules = modules
        self._gradients = gradients
        self._clock = 0
        self._open: Call | None = None
        self._axes = _AxisFinder()
        self._makers: dict[int, tuple[weakref.ref[torch.Tensor], list[Call]]] = {}
        self._nodes: dict[CallId, Any] = {}
        self._means: dict[CallId, list[torch.Tensor]] = {}
        self._inputs: dict[CallId, list[torch.Tensor]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        # Only the graph's shape is read, so none of its tensors is kept.
        forget = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0, device="cpu"))
        with torch.set_grad_enabled(self._gradients), forget, intercept(self._modules, self._handle):
            yield

    def _handle(self, call_id: CallId, run: Callable[[], Any], arguments: Any) -> Any:
        module = self._modules[call_id[0]]
        self._clock += 1
        call = Call(call_id, self._open, self._clock)
        self._note_input(call, module, tree_leaves(arguments))
        self._open = call
        try:
            output = run()
        finally:
            self._open = call.parent
        self._clock += 1
        call.end = self._clock
        self.trace.calls[call_id] = call
        return self._note_output(call, module, output)

    def _note_input(self, call: Call, module: nn.Module, arguments: list[Any]) -> None:
        position = first_float(arguments)
        if position is None:
            return
        x = arguments[position]
        makers = self._makers_of(x)
        call.input_shape = tuple(x.shape)
        call.after = makers[0].id if makers else None
        call.input_axis = self._axes.consumed(module, x, makers)
        if isinstance(module, _WEIGHTED):
            self._inputs[call.id] = self._summaries(x)

    def _note_output(self, call: Call, module: nn.Module, output: Any) -> Any:
        """Return the output, with a node of its own in the graph of gradients."""
        leaves, structure = tree_flatten(output)
        call.shapes = [tuple(leaf.shape) if isinstance(leaf, torch.Tensor) else None for leaf in leaves]
        call.main = first_float(leaves)
        if call.main is None:
            return output
        y = leaves[call.main]
        call.channel_axis = self._axes.produced(module, y, self._makers_of(y))
        if isinstance(module, _WEIGHTED):
            call.multiply_adds = y.numel() * module.weight[0].numel()
        self._means[call.id] = self._summaries(y)
        call.inputs = self._origins(y) if self._origins else frozenset()
        constant = self._origins and not call.inputs and not y.requires_grad
        if self._gradients and not constant and (y.grad_fn is None or y._is_view()):
            with torch.enable_grad():
                y = (y if y.requires_grad else y.detach().requires_grad_()).clone()
            leaves[call.main] = y
            output = tree_unflatten(leaves, structure)
        self._nodes[call.id] = y.grad_fn
        self._makers[id(y)] = weakref.ref(y), [*self._makers_of(y), call]
        return output

    def _makers_of(self, tensor: torch.Tensor) -> list[Call]:
        reference, calls = self._makers.get(id(tensor), (lambda: None, []))
        return calls if reference() is tensor else []

    def _summaries(self, y: torch.Tensor) -> list[torch.Tensor]:
        """The tensor as one vector for each input: flattened, or averaged over positions in either layout."""
        y = y.detach()
        if len(y) != self.trace.rows:
            return []
        summaries = []
        if y.ndim > 1 and y[0].numel() <= _MOST_FLAT_VALUES:
            summaries.append(y.flatten(1).clone())
        if y.ndim > 2:
            summaries += [y.flatten(2).mean(2), y.flatten(1, -2).mean(1)]
        return summaries

    def finish(self, logits: torch.Tensor) -> CallTrace:
        """Complete the trace with how each call feeds the pass's logits."""
        trace = self.trace
        if self._gradients:
            reached, cuts = _cut_nodes(logits.grad_fn)
            for call in trace.calls.values():
                node = self._nodes.get(call.id)
                call.has_gradient = node in reached
                call.bypassed = node not in cuts
        trace.classifier = self._classifier(logits.shape[1])
        if trace.classifier:
            trace.representation = self._representation(trace.classifier)
        return trace

    def _classifier(self, classes: int) -> Call | None:
        """The last weighted call that has an output for each class, or else the last of all."""
        widths = (1, 2) if classes == 2 else (classes,)
        weighted = [call for call in self.trace.calls.values() if call.multiply_adds and call.has_gradient]
        for call in reversed(weighted):
            if len(self._modules[call.id[0]].weight) in widths:  # type: ignore[arg-type]
                return call
        return weighted[-1] if weighted else None

    def _representation(self, classifier: Call) -> Call | None:
        if not self._inputs.get(classifier.id):
            return None
        entering = self._inputs[classifier.id][0]

        def is_entering(mean: torch.Tensor) -> bool:
            return mean.shape == entering.shape and torch.allclose(mean.to(entering), entering, 1e-4, 1e-7)

        earlier = [call for call in self.trace.calls.values() if call.end < classifier.start and call.has_gradient]
        same = [call for call in earlier if any(map(is_entering, self._means.get(call.id, [])))]
        # The smallest, and of equals the first to start: the pooling, and not the flattening after it.
        return min(same, key=lambda call: (call.size, self.trace.counts[call.id[0]] > 1, call.start), default=None)


def _cut_nodes(root: Any) -> tuple[set[Any], set[Any]]:
    """The nodes of an autograd graph, and those that every path to its inputs goes through."""
    if root is None:
        return set(), set()
    waiting: Counter[Any] = Counter()
    reached = {root}
    stack = [root]
    while stack:
        for node, _ in stack.pop().next_functions:
            if node is not None:
                waiting[node] += 1
                if node not in reached:
                    reached.add(node)
                    stack.append(node)
    cuts = set()
    ready = [root]
    frontier = {root}
    while ready:
        current = ready.pop()
        if len(frontier) == 1:
            cuts.add(current)
        below = [node for node, _ in current.next_functions if node is not None]
        if below:
            frontier.discard(current)  # an input stays in the frontier: its path has passed by all that follows
        for node in below:
            frontier.add(node)
            waiting[node] -= 1
            if not waiting[node]:
                ready.append(node)
    return reached, cuts
