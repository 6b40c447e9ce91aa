"""The model from a layer on.

The model's own forward runs, but the calls that finish before the layer are answered from a record. Outputs that
nothing after the layer reads are not even recorded: they are answered with NaN, so a mistake cannot go unseen.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from icswidget.data.samples import chunks
from icswidget.models.devices import CPU, LoneRows, is_out_of_memory
from icswidget.models.layers import Site
from icswidget.models.module_copy import CallId, intercept
from icswidget.models.network import Network
from icswidget.models.recording import INPUT, Blank, LayerRecord, Leaf, Recording, batch_axis, join_rows, split_rows
from icswidget.models.trace import first_float
from icswidget.support.algebra import gram, times_transposed
from icswidget.support.cache import Cache
from icswidget.support.progress import checkpoint

Twin = tuple[nn.Module, dict[str, nn.Module]]  # a faster copy of a model, and its modules by name
_LEAST_SHARE_FOR_TWIN = 0.02  # of the model's arithmetic; a smaller head would gain nothing
_GRADIENT_ROUNDING = 1e-3  # a backward pass adds its rounding to that of the forward one
_AFFINE_ROUNDING = 2e-5  # tighter than elsewhere, so that a slight curve is not taken for a line
_MOST_ROWS = 4096  # of a batch; a small head runs this many in no time
_MOST_MATRIX_VALUES = 128 * 2**20  # half a gigabyte


@dataclass(frozen=True)
class ReplayPlan:
    """How a head answers the calls that it skips."""

    kept: frozenset[Leaf] = frozenset()  # the floats that bypass the layer
    solid: bool = False  # blanks get memory of their own, for models that write to them
    whole_model: bool = False  # nothing is skipped
    guarded: bool = False  # tensors saved for the backward pass are copied, for models that overwrite them


@dataclass(frozen=True)
class _Slot:
    """Stands in a template for a tensor that has a part for each item."""

    axis: int
    index: int | None = None  # into a record's context
    blank: Blank | None = None  # the shape for one item


def skipped_calls(network: Network, site: Site) -> list[CallId]:
    """The outermost calls that are over once the layer's value is known, the layer's own among them."""
    return [
        call.id
        for call in network.trace.calls.values()
        if call.end <= site.time and not (call.parent and call.parent.end <= site.time)
    ]


class Head:
    """Runs the model from one site on, for any activations there."""

    def __init__(self, network: Network, site: Site, probe: Recording) -> None:
        """`probe` holds every value of `skipped_calls`, for a batch of another size than the trace's."""
        self.network = network
        self.site = site
        self.name = site.name
        self.skipped = skipped_calls(network, site)
        self.matrices: Cache[AffineHead] = Cache(1)  # for the latest shape of activation
        self._twin: Twin | None = None
        self._lone = LoneRows()
        self._leaf: Leaf | None = None if site.before else (site.call.id, site.call.main or 0)  # the activation's
        self._arguments, inputs = probe.outputs[INPUT]
        self._inputs = frozenset((INPUT, i) for i, leaf in enumerate(inputs) if leaf.is_floating_point())
        self._axes: dict[Leaf, int | None] = {(INPUT, i): 0 for i in range(len(inputs))}
        # A model may have its layers on several devices.
        self._devices: dict[Leaf, torch.device] = {(INPUT, i): leaf.device for i, leaf in enumerate(inputs)}
        floats = self._inputs | self._find_batch_axes(probe)
        activation = self._activation(probe)
        axis = batch_axis(site.shape or (), network.trace.rows, tuple(activation.shape), probe.rows)
        if axis is None or activation.shape[axis] != probe.rows:
            raise ValueError(
                f"The layer {self.name!r} has no axis with one entry for each example, as when sequences are packed, "
                "or frames or choices are folded into the batch. Choose another."
            )
        self.axis = axis
        self.ndim = activation.ndim
        self.shape = tuple(activation.movedim(axis, 0).shape[1:])
        self._device = activation.device
        records = self._choose_plan(probe, floats - {self._leaf})
        self._sample = records[0]  # the probe's second item
        self._try_lone_row()
        self._require_gradient(records)

    def _find_batch_axes(self, probe: Recording) -> set[Leaf]:
        """Note the batch axis and the device of each tensor that a skipped call returns. Return the floats."""
        trace = self.network.trace
        floats = set()
        for call in self.skipped:
            leaves = probe.outputs[call][1] if call in probe.outputs else []
            shapes = dict(enumerate(trace.calls[call].shapes))
            for i, leaf in enumerate(leaves):
                if not isinstance(leaf, torch.Tensor):
                    continue
                self._devices[call, i] = leaf.device
                traced = shapes.get(i)
                if traced is not None:
                    self._axes[call, i] = batch_axis(traced, trace.rows, tuple(leaf.shape), probe.rows)
                    if leaf.is_floating_point():
                        floats.add((call, i))
        return floats

    def _plans(self, probe: Recording, floats: frozenset[Leaf]) -> Iterator[ReplayPlan]:
        """Yield the plans to try, the cheapest first."""
        yield ReplayPlan()
        yield ReplayPlan(solid=True)
        used = self._used(probe, floats)
        if used is not None:
            yield ReplayPlan(used)
            yield ReplayPlan(used, solid=True)
        yield ReplayPlan(floats)
        yield ReplayPlan(self._inputs, whole_model=True)

    def _choose_plan(self, probe: Recording, floats: frozenset[Leaf]) -> list[LayerRecord]:
        """Take the first plan that gives the model's logits for the probe's items in another batch. Return those."""
        for plan in self._plans(probe, floats):
            self.plan = plan
            try:
                records = self.split(probe, [b""] * probe.rows, None)[-2::-1]
                if self.agrees(records):
                    return records
            except Exception as error:
                if is_out_of_memory(error):
                    raise
        raise ValueError(f"The model cannot be run from the layer {self.name!r} on. Choose another layer.")

    def _try_lone_row(self) -> None:
        with suppress(ValueError):
            if self.agrees([self._sample]):
                return
        self._lone.doubled = True

    def _require_gradient(self, records: Sequence[LayerRecord]) -> None:
        """Find out whether the backward pass needs a guard, and refuse a layer that has no gradient even then."""
        for guarded in (True,) if self.network.adapter.rewritten else (False, True):
            self.plan = replace(self.plan, guarded=guarded)
            try:
                with torch.enable_grad():
                    a = self.activations(records).requires_grad_()
                    torch.autograd.grad(self(a, records).sum(), a)
                return
            except (RuntimeError, ValueError) as error:
                if is_out_of_memory(error):
                    raise
                failure = error
        if self._leaf and sum(shape is not None for shape in self.site.call.shapes) > 1:
            raise ValueError(
                f"The layer {self.name!r} returns several tensors, and its first has no gradient from the output. "
                "To use another, such as an LSTM's last state, name the module that it enters: 'fc:input', say."
            ) from failure
        raise ValueError(
            f"The layer {self.name!r} has no gradient: the output does not depend on it, or the model detaches it. "
            "Choose a later layer."
        ) from failure

    def _used(self, probe: Recording, floats: frozenset[Leaf]) -> frozenset[Leaf] | None:
        """Those of the floats that the output depends on other than through the layer, if a gradient can tell."""
        self.plan = ReplayPlan(floats)
        try:
            records = self.split(probe, [b""] * probe.rows, None)
            tensors = {}
            for call, (_, slots) in records[0].template.items():
                for i, slot in enumerate(slots):
                    if isinstance(slot, _Slot) and slot.index is not None and (call, i) in floats:
                        tensors[call, i] = records[0].context[slot.index].requires_grad_()
            with torch.enable_grad():
                logits = self(self.activations(records), records)
                gradients = torch.autograd.grad(logits.sum(), list(tensors.values()), allow_unused=True)
        except Exception:
            return None
        used = {leaf for leaf, gradient in zip(tensors, gradients, strict=True) if gradient is not None}
        shared = {leaf for leaf in floats if self._axes[leaf] is None}
        return frozenset(used | shared)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twin": None}

    def _probe_gradient(self) -> torch.Tensor:
        with torch.enable_grad():
            a = self.activations([self._sample]).requires_grad_()
            return torch.autograd.grad(self(a, [self._sample])[0, 0], a)[0]

    def adopt(self, twin: Twin) -> None:
        """Run on a tuned twin from now on, if there is much to run and the twin gives the same gradient."""
        self._twin = None
        if self.share < _LEAST_SHARE_FOR_TWIN or self.plan.whole_model:
            return
        expected = self._probe_gradient()
        self._twin = twin
        same = False
        try:
            with suppress(RuntimeError, ValueError):
                if self.agrees([self._sample]):
                    same = self.network.close(self._probe_gradient(), expected, _GRADIENT_ROUNDING)
        finally:
            self._twin = twin if same else None

    @property
    def whole_model_plan(self) -> ReplayPlan:
        return ReplayPlan(self._inputs, whole_model=True, guarded=self.plan.guarded)

    def use(self, plan: ReplayPlan) -> None:
        self.plan = plan
        self._twin = None
        self.__dict__.pop("affine", None)

    @property
    def calls(self) -> list[CallId]:
        """The calls whose outputs a pass must note."""
        if not self.plan.whole_model:
            return self.skipped
        return [self._leaf[0]] if self._leaf else []

    def keeps(self, leaf: Leaf) -> bool:
        """Whether a pass must keep this float's values."""
        return leaf == self._leaf or leaf in self.plan.kept or (leaf in self._axes and self._axes[leaf] is None)

    def _activation(self, recording: Recording) -> torch.Tensor:
        call = self.site.call.id
        if call not in (recording.outputs if self._leaf else recording.inputs):
            raise ValueError(f"The layer {self.name!r} does not run for every input. Choose one that always runs.")
        if self._leaf is None:
            return recording.inputs[call]
        _, leaves = recording.outputs[call]
        return leaves[self._leaf[1]]

    def split(self, recording: Recording, identities: Sequence[bytes], group: Hashable) -> list[LayerRecord]:
        """Make a record of each of the recording's first rows, one for each identity."""
        context: list[torch.Tensor] = []
        template = {}
        for call in (INPUT,) if self.plan.whole_model else (INPUT, *self.skipped):
            if call in recording.outputs:
                template[call] = self._template_of(call, recording, context)
        activations = self._activation(recording).movedim(self.axis, 0).cpu()
        logits = recording.logits.cpu()
        group = group, tuple(template), tuple(rows.shape[1:] for rows in (activations, *context))
        records = []
        for row, identity in enumerate(identities):
            bypassing = tuple(rows[row].clone() for rows in context)
            records.append(
                LayerRecord(activations[row].clone(), bypassing, template, logits[row].clone(), group, identity)
            )
        return records

    def _template_of(self, call: CallId, recording: Recording, context: list[torch.Tensor]) -> tuple[Any, list[Any]]:
        """A call's output, with a slot for each tensor that differs by item. Those that are kept join `context`."""
        structure, recorded = recording.outputs[call]
        leaves = list(recorded)
        other_inputs = call == INPUT and structure != self._arguments  # of which nothing is known, so all are kept
        for i, leaf in enumerate(recorded):
            axis = 0 if call == INPUT else self._axes.get((call, i))
            unread = not other_inputs and (call, i) not in self.plan.kept
            if (call, i) == self._leaf:
                leaves[i] = None
            elif axis is None or not isinstance(leaf, torch.Tensor | Blank):
                continue
            elif isinstance(leaf, Blank) or (leaf.is_floating_point() and unread):
                shape = (*leaf.shape[:axis], leaf.shape[axis] // recording.rows, *leaf.shape[axis + 1 :])
                leaves[i] = _Slot(axis, blank=Blank(shape, leaf.dtype))
            else:
                leaves[i] = _Slot(axis, len(context))
                context.append(split_rows(leaf, axis, recording.rows).cpu())
        return structure, leaves

    def activations(self, records: Sequence[LayerRecord]) -> torch.Tensor:
        return torch.stack([record.activation for record in records]).to(self.network.home)

    def agrees(self, records: Sequence[LayerRecord]) -> bool:
        """Whether the head gives these records the logits that the model did."""
        return self.network.close(
            self(self.activations(records), records), torch.stack([record.logits for record in records])
        )

    def fits(self, recording: Recording) -> bool:
        return self._activation(recording).ndim == self.ndim

    def matches_probe(self, recording: Recording, tolerance: float) -> bool:
        """Whether a pass that starts with the probe's second item left the record that the real model did."""
        (record,) = self.split(recording, [b""], None)
        pairs = zip(record.tensors, self._sample.tensors, strict=False)
        return all(self.network.same(actual, expected, tolerance) for actual, expected in pairs)

    @cached_property
    def _renumbered(self) -> dict[CallId, CallId]:
        """Calls inside a skipped call never happen, which shifts the numbers of a shared module's later calls."""
        gone = set(self.skipped)
        counts = Counter[str]()
        numbers = {}
        for call in sorted(self.network.trace.calls.values(), key=lambda call: call.start):
            if not any(ancestor.id in gone for ancestor in call.ancestors()):
                counts[call.id[0]] += 1
                numbers[call.id[0], counts[call.id[0]]] = call.id
        return numbers

    def __call__(
        self, a: torch.Tensor, records: Sequence[LayerRecord], owners: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Give the logits of activations (n, ...). Row i takes what bypasses the layer from `records[owners[i]]`."""
        checkpoint()
        rows = torch.arange(len(a), device=CPU) if owners is None else owners.cpu()

        def work(copies: int) -> torch.Tensor:
            return self._replay(a if copies == 1 else torch.cat([a] * copies), records, rows.repeat(copies))[: len(a)]

        return self._lone.run(len(a), work)

    def _replay(self, a: torch.Tensor, records: Sequence[LayerRecord], owners: torch.Tensor) -> torch.Tensor:
        template = records[0].template
        site = self.site

        def injected() -> torch.Tensor:
            with torch.set_grad_enabled(a.requires_grad):  # also inside the model's own no_grad
                return join_rows(a.to(records[0].activation.dtype).to(self._device)[:, None], self.axis)

        def rebuilt(call: CallId) -> Any:
            structure, slots = template[call]
            leaves = [slot.clone() if isinstance(slot, torch.Tensor) else slot for slot in slots]
            for i, slot in enumerate(slots):
                device = self._devices.get((call, i), self.network.device)
                if (call, i) == self._leaf:
                    leaves[i] = injected()
                elif isinstance(slot, _Slot) and slot.blank:
                    shape = [size * len(a) if axis == slot.axis else size for axis, size in enumerate(slot.blank.shape)]
                    blank = torch.full((), torch.nan, dtype=slot.blank.dtype, device=device).expand(shape)
                    leaves[i] = blank.contiguous() if self.plan.solid else blank
                elif isinstance(slot, _Slot) and slot.index is not None:
                    rows = torch.stack([record.context[slot.index] for record in records])
                    leaves[i] = join_rows(rows[owners].to(device), slot.axis)
            return tree_unflatten(leaves, structure)

        def replaced(value: Any) -> Any:
            leaves, structure = tree_flatten(value)
            leaves[first_float(leaves) or 0] = injected()
            return tree_unflatten(leaves, structure)

        def handle(local: CallId, run: Callable[..., Any], arguments: Any) -> Any:
            call = local if self.plan.whole_model else self._renumbered.get(local)
            if call and call in template:
                return rebuilt(call)
            if call != site.call.id:
                return run()
            return run(replaced(arguments)) if site.before else replaced(run())

        names = {site.call.id[0], *(name for name, _ in template if name)}
        guard = torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t)
        module, modules = self._twin or (self.network.module, self.network.modules)
        with intercept({name: modules[name] for name in names}, handle), guard if self.plan.guarded else nullcontext():
            return self.network.replayed_logits(rebuilt(INPUT), module)

    @cached_property
    def share(self) -> float:
        """The head's part of the model's arithmetic."""
        calls = self.network.trace.calls.values()
        later = sum(call.multiply_adds for call in calls if call.end > self.site.time or self.plan.whole_model)
        return later / max(1, sum(call.multiply_adds for call in calls))

    def rows(self, record: LayerRecord) -> int:
        """How many rows like this one to run, with gradients, at once."""
        growth = record.activation.numel() / self._sample.activation.numel()
        after_layer, whole = self._values
        # A batch is bounded by its largest activation, which is about a sixteenth of all of them.
        held = (whole if self.plan.whole_model else after_layer) / 16
        # A blank takes no memory unless it is solid, but the steps between skipped calls may.
        held += self.network.trace.largest / (1 if self.plan.solid else 64)
        return self.network.batches.rows(growth * held + record.size / 4, most=_MOST_ROWS)

    @cached_property
    def _values(self) -> tuple[float, float]:
        """The number of values in one input's activations: those after the layer, and those of the whole model."""
        trace = self.network.trace
        later = sum(call.size for call in trace.calls.values() if call.end > self.site.time)
        return later / trace.rows, sum(call.size for call in trace.calls.values()) / trace.rows

    @cached_property
    def affine(self) -> bool:
        """Whether the logits are an affine function of the activation alone, as far as distant points can show."""
        if self.plan.kept or self.plan.whole_model:
            return False
        a = self.activations([self._sample])
        generator = torch.Generator().manual_seed(0)
        u, v = (torch.randn(a.shape, generator=generator, device=CPU).to(a) * (a.abs().max() + 1) for _ in range(2))
        points = torch.cat([a, a + u, a + v, a - 7 * u, a + 3 * u - 5 * v, 0 * a, -2 * a])
        sample = self._sample
        owners = torch.zeros(len(points), dtype=torch.long, device=CPU)
        batches = self.network.batches.run(
            len(points), lambda: self.rows(sample), lambda part: self(points[part], [sample], owners[part])
        )
        y = self.centred(torch.cat(list(batches)))
        du = y[1] - y[0]
        dv = y[2] - y[0]
        expected = torch.stack([y[0] - 7 * du, y[0] + 3 * du - 5 * dv, 3 * y[5] - 2 * y[0]])
        return bool(du.abs().max() > 0) and self.network.close(y[[3, 4, 6]], expected, _AFFINE_ROUNDING)

    def centred(self, logits: torch.Tensor) -> torch.Tensor:
        """Remove the offset that a softmax ignores, which a log-softmax makes non-linear."""
        logits = logits.double()
        return logits - logits.mean(-1, keepdim=True) if self.network.adapter.exclusive else logits


class AffineHead:
    """A linear head, for the closed forms: centred logits = `matrix` @ flattened activation + `intercept`."""

    def __init__(self, head: Head, record: LayerRecord) -> None:
        self.shape = record.activation.shape
        classes = len(record.logits)
        a = head.activations([record])
        self.matrix = a.new_empty(classes, a.numel())
        for part in chunks(classes, head.rows(record)):
            with torch.enable_grad():
                rows = a.expand(len(part), *self.shape).clone().requires_grad_()
                logits = head.centred(head(rows, [record], torch.zeros(len(part), dtype=torch.long, device="cpu")))
                chosen = logits[:, part.start : part.stop].diagonal().sum()
                self.matrix[part.start : part.stop] = torch.autograd.grad(chosen, rows)[0].flatten(1)
        self.intercept = head.centred(record.logits.to(a.device)) - times_transposed(a.flatten(1), self.matrix)[0]

    def __call__(self, a: torch.Tensor) -> torch.Tensor:
        return times_transposed(a.flatten(1), self.matrix) + self.intercept

    @cached_property
    def inverse_gram(self) -> torch.Tensor:
        return torch.linalg.pinv(gram(self.matrix), rtol=1e-11, hermitian=True)


def affine_head(head: Head, records: Sequence[LayerRecord]) -> AffineHead | None:
    """The head's matrix, if it has one that is not too large and that gives these very records their logits."""
    first = records[0]
    if not head.affine or first.activation.numel() * len(first.logits) > _MOST_MATRIX_VALUES:
        return None
    affine = head.matrices.get_or_make(first.activation.shape, lambda: AffineHead(head, first))
    logits = head.centred(torch.stack([record.logits for record in records]))
    return affine if head.network.close(affine(head.activations(records)), logits) else None
