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

from icswidget.models.layout import AxisFinder
from icswidget.models.private import CallId, intercept

_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


@dataclass(eq=False)
class Call:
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
class Trace:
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


class Tracer:
    def __init__(
        self,
        modules: Mapping[str, nn.Module],
        rows: int,
        gradients: bool,
        origins: Callable[[torch.Tensor], frozenset[str]] | None,
    ) -> None:
        """With `origins`, a call that does not depend on the inputs is no layer: CLIP's text tower, say."""
        self.trace, self._origins = Trace(rows), origins
        self._modules, self._gradients = modules, gradients
        self._clock = 0
        self._open: Call | None = None
        self._axes = AxisFinder()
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
        given = tree_leaves(arguments)
        if (first := first_float(given)) is not None:
            x = given[first]
            call.input_shape = tuple(x.shape)
            makers = self._made(x)
            call.after = makers[0].id if makers else None
            call.input_axis = self._axes.consumed(module, x, makers)
            if isinstance(module, _WEIGHTED):
                self._inputs[call_id] = self._summaries(x)
        self._open = call
        try:
            output = run()
        finally:
            self._open = call.parent
        self._clock += 1
        call.end = self._clock
        self.trace.calls[call_id] = call
        leaves, structure = tree_flatten(output)
        call.shapes = [tuple(leaf.shape) if isinstance(leaf, torch.Tensor) else None for leaf in leaves]
        call.main = first_float(leaves)
        if call.main is None:
            return output
        y = leaves[call.main]
        call.channel_axis = self._axes.produced(module, y, self._made(y))
        if isinstance(module, _WEIGHTED):
            call.multiply_adds = y.numel() * module.weight[0].numel()
        self._means[call_id] = self._summaries(y)
        call.inputs = self._origins(y) if self._origins else frozenset()
        constant = self._origins and not call.inputs and not y.requires_grad
        if self._gradients and not constant and (y.grad_fn is None or y._is_view()):
            with torch.enable_grad():
                y = leaves[call.main] = (y if y.requires_grad else y.detach().requires_grad_()).clone()
            output = tree_unflatten(leaves, structure)
        self._nodes[call_id] = y.grad_fn
        self._makers[id(y)] = weakref.ref(y), [*self._made(y), call]
        return output

    def _made(self, tensor: torch.Tensor) -> list[Call]:
        reference, calls = self._makers.get(id(tensor), (lambda: None, []))
        return calls if reference() is tensor else []

    def _summaries(self, y: torch.Tensor) -> list[torch.Tensor]:
        """The tensor as one vector for each input: flattened, or averaged over positions in either layout."""
        y = y.detach()
        if len(y) != self.trace.rows:
            return []
        found = [y.flatten(1).clone()] if y.ndim > 1 and y[0].numel() <= 2**16 else []
        return found + ([y.flatten(2).mean(2), y.flatten(1, -2).mean(1)] if y.ndim > 2 else [])

    def finish(self, logits: torch.Tensor) -> Trace:
        trace = self.trace
        if self._gradients:
            reached, cuts = _cut_nodes(logits.grad_fn)
            for call_id, call in trace.calls.items():
                node = self._nodes.get(call_id)
                call.has_gradient, call.bypassed = node in reached, node not in cuts
        weighted = [c for c in trace.calls.values() if c.multiply_adds and c.has_gradient]
        width = logits.shape[1]
        fitting = [c for c in weighted if len(self._modules[c.id[0]].weight) in (width, 1 if width == 2 else width)]  # type: ignore[arg-type]
        trace.classifier = classifier = (fitting or weighted or [None])[-1]  # type: ignore[list-item]
        if classifier and (entering := self._inputs.get(classifier.id, [])[:1]):
            same = [
                call
                for call in trace.calls.values()
                if call.end < classifier.start
                and call.has_gradient
                and any(
                    mean.shape == entering[0].shape and torch.allclose(mean.to(entering[0]), entering[0], 1e-4, 1e-7)
                    for mean in self._means.get(call.id, [])
                )
            ]
            # The smallest, and of equals the first to start: the pooling, and not the flattening after it.
            trace.representation = min(same, key=lambda c: (c.size, trace.counts[c.id[0]] > 1, c.start), default=None)
        return trace


def _cut_nodes(root: Any) -> tuple[set[Any], set[Any]]:
    """The nodes of an autograd graph, and those that every path to its inputs goes through."""
    waiting: Counter[Any] = Counter()
    reached, stack = {root} - {None}, [root] if root else []
    while stack:
        for node, _ in stack.pop().next_functions:
            if node is not None:
                waiting[node] += 1
                if node not in reached:
                    reached.add(node)
                    stack.append(node)
    cuts, ready, frontier = set(), [root] if root else [], {root}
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
