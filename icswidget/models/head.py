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
from torch.utils._pytree import tree_flatten, tree_unflatten

from icswidget.models.batches import LoneRows
from icswidget.models.devices import CPU, is_out_of_memory
from icswidget.models.layers import Site
from icswidget.models.network import Network
from icswidget.models.private import CallId, intercept
from icswidget.models.recording import INPUT, Blank, LayerRecord, Leaf, Recording, batch_axis, join_rows, split_rows
from icswidget.models.trace import first_float
from icswidget.models.tuning import Twin
from icswidget.support.progress import checkpoint


@dataclass(frozen=True)
class Plan:
    kept: frozenset[Leaf] = frozenset()  # the floats that bypass the layer
    solid: bool = False  # blanks get memory of their own, for models that write to them
    whole_model: bool = False  # nothing is skipped
    guarded: bool = False  # tensors saved for the backward pass are copied, for models that overwrite them


@dataclass(frozen=True)
class _Slot:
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
    def __init__(self, network: Network, site: Site, probe: Recording) -> None:
        """`probe` holds every value of `skipped_calls`, for a batch of another size than the trace's."""
        self.network, self.site, self.name = network, site, site.name
        self._twin: Twin | None = None
        self._lone = LoneRows()
        trace, call = network.trace, site.call
        self.skipped = skipped_calls(network, site)
        self.own: Leaf | None = None if site.before else (call.id, call.main or 0)
        self._axes: dict[Leaf, int | None] = {(INPUT, i): 0 for i in range(len(probe.outputs[INPUT][1]))}
        floats = {(INPUT, i) for i, leaf in enumerate(probe.outputs[INPUT][1]) if leaf.is_floating_point()}
        self._inputs, self._arguments = frozenset(floats), probe.outputs[INPUT][0]
        self._devices: dict[Leaf, torch.device] = {}  # a model may have its layers on several
        for skipped in (INPUT, *self.skipped):
            for i, leaf in enumerate(probe.outputs.get(skipped, (None, []))[1]):
                if isinstance(leaf, torch.Tensor):
                    self._devices[skipped, i] = leaf.device
        for skipped in self.skipped:
            leaves = probe.outputs.get(skipped, (None, []))[1]
            for i, (leaf, shape) in enumerate(zip(leaves, trace.calls[skipped].shapes, strict=False)):
                if isinstance(leaf, torch.Tensor) and shape is not None:
                    self._axes[skipped, i] = batch_axis(shape, trace.rows, tuple(leaf.shape), probe.rows)
                    floats |= {(skipped, i)} if leaf.is_floating_point() else set()
        activation = self._activation(probe)
        traced = call.input_shape if site.before else call.shape
        axis = batch_axis(traced or (), trace.rows, tuple(activation.shape), probe.rows)
        if axis is None or activation.shape[axis] != probe.rows:
            raise ValueError(
                f"The layer {self.name!r} has no axis with one entry for each example, as when sequences are packed, "
                "or frames or choices are folded into the batch. Choose another."
            )
        self.axis, self.ndim, self._device = axis, activation.ndim, activation.device
        self.shape = tuple(activation.movedim(axis, 0).shape[1:])
        self._choose_plan(probe, frozenset(floats - {self.own}))

    def _choose_plan(self, probe: Recording, floats: frozenset[Leaf]) -> None:
        """The cheapest plan that gives the real model's logits, on the probe's items in another batch."""

        def plans() -> Iterator[Plan]:
            yield Plan()
            yield Plan(solid=True)
            self.plan = Plan(floats)
            if (used := self._used(probe)) is not None:
                yield Plan(used)
                yield Plan(used, solid=True)
            yield Plan(floats)
            yield Plan(self._inputs, whole_model=True)

        for self.plan in plans():
            try:
                records = self.split(probe, [b""] * probe.rows, None)[-2::-1]
                if self.agrees(records):
                    break
            except Exception as error:
                if is_out_of_memory(error):
                    raise
        else:
            raise ValueError(f"The model cannot be run from the layer {self.name!r} on. Choose another layer.")
        self._sample = records[0]  # the probe's second item
        try:
            if not self.agrees([self._sample]):
                self._lone.doubled = True
        except ValueError:
            self._lone.doubled = True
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
        if self.own and sum(shape is not None for shape in self.site.call.shapes) > 1:
            raise ValueError(
                f"The layer {self.name!r} returns several tensors, and its first has no gradient from the output. "
                "To use another, such as an LSTM's last state, name the module that it enters: 'fc:input', say."
            ) from failure
        raise ValueError(
            f"The layer {self.name!r} has no gradient: the output does not depend on it, or the model detaches it. "
            "Choose a later layer."
        ) from failure

    def _used(self, probe: Recording) -> frozenset[Leaf] | None:
        """The recorded floats that the output depends on other than through the layer."""
        try:
            records = self.split(probe, [b""] * probe.rows, None)
            slots = {
                (call, i): slot.index
                for call, (_, leaves) in records[0].template.items()
                for i, slot in enumerate(leaves)
                if isinstance(slot, _Slot) and slot.index is not None and (call, i) in self.plan.kept
            }
            context = list(records[0].context)
            with torch.enable_grad():
                leaves = [context[index].requires_grad_() for index in slots.values()]
                logits = self(self.activations(records), records)
                found = torch.autograd.grad(logits.sum(), leaves, allow_unused=True)
        except Exception:
            return None
        shared = {leaf for leaf in self.plan.kept if self._axes[leaf] is None}
        return frozenset(leaf for leaf, grad in zip(slots, found, strict=True) if grad is not None) | shared

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twin": None}

    def _probe_gradient(self) -> torch.Tensor:
        with torch.enable_grad():
            a = self.activations([self._sample]).requires_grad_()
            return torch.autograd.grad(self(a, [self._sample])[0, 0], a)[0]

    def adopt(self, twin: Twin) -> None:
        """Run on a tuned twin from now on, if there is much to run and the twin gives the same gradient."""
        self._twin = None
        if self.share < 0.02 or self.plan.whole_model:
            return
        expected, self._twin, same = self._probe_gradient(), twin, False
        try:
            with suppress(RuntimeError, ValueError):
                same = self.agrees([self._sample]) and self.network.close(self._probe_gradient(), expected, 1e-3)
        finally:
            self._twin = twin if same else None

    @property
    def whole_model_plan(self) -> Plan:
        return Plan(self._inputs, whole_model=True, guarded=self.plan.guarded)

    def use(self, plan: Plan) -> None:
        self._twin, self.plan = None, plan
        self.__dict__.pop("affine", None)

    @property
    def calls(self) -> list[CallId]:
        """The calls whose outputs a pass must note."""
        return self.skipped if not self.plan.whole_model else [self.own[0]] if self.own else []

    def keeps(self, leaf: Leaf) -> bool:
        return leaf == self.own or leaf in self.plan.kept or (leaf in self._axes and self._axes[leaf] is None)

    def _activation(self, recording: Recording) -> torch.Tensor:
        if self.site.call.id not in (recording.outputs if self.own else recording.inputs):
            raise ValueError(f"The layer {self.name!r} does not run for every input. Choose one that always runs.")
        return recording.outputs[self.own[0]][1][self.own[1]] if self.own else recording.inputs[self.site.call.id]

    def split(self, recording: Recording, identities: Sequence[bytes], group: Hashable) -> list[LayerRecord]:
        n = recording.rows
        template = {}
        context: list[torch.Tensor] = []
        for call in (INPUT, *(() if self.plan.whole_model else self.skipped)):
            if call not in recording.outputs:
                continue
            structure, recorded = recording.outputs[call]
            leaves = list(recorded)
            other_inputs = call == INPUT and structure != self._arguments  # of which nothing is known, so all are kept
            for i, leaf in enumerate(leaves):
                axis = 0 if call == INPUT else self._axes.get((call, i))
                unread = not other_inputs and (call, i) not in self.plan.kept
                if (call, i) == self.own:
                    leaves[i] = None
                elif axis is not None and isinstance(leaf, torch.Tensor | Blank):
                    if isinstance(leaf, Blank) or (leaf.is_floating_point() and unread):
                        shape = (*leaf.shape[:axis], leaf.shape[axis] // n, *leaf.shape[axis + 1 :])
                        leaves[i] = _Slot(axis, blank=Blank(shape, leaf.dtype))
                    else:
                        leaves[i] = _Slot(axis, len(context))
                        context.append(split_rows(leaf, axis, n).cpu())
            template[call] = structure, leaves
        activations, logits = self._activation(recording).movedim(self.axis, 0).cpu(), recording.logits.cpu()
        group = group, tuple(template), tuple(rows.shape[1:] for rows in (activations, *context))
        return [
            LayerRecord(
                activations[i].clone(), tuple(c[i].clone() for c in context), template, logits[i].clone(), group, key
            )
            for i, key in enumerate(identities)
        ]

    def activations(self, records: Sequence[LayerRecord]) -> torch.Tensor:
        return torch.stack([record.activation for record in records]).to(self.network.home)

    def agrees(self, records: Sequence[LayerRecord]) -> bool:
        return self.network.close(
            self(self.activations(records), records), torch.stack([record.logits for record in records])
        )

    def fits(self, recording: Recording) -> bool:
        return self._activation(recording).ndim == self.ndim

    def matches_probe(self, recording: Recording) -> bool:
        """Whether a pass that starts with the probe's second item left the record that the real model did."""
        theirs, ours = self.split(recording, [b""], None)[0], self._sample
        pairs = [(theirs.activation, ours.activation), (theirs.logits, ours.logits)]
        return all(self.network.same(a, b) for a, b in (*pairs, *zip(theirs.context, ours.context, strict=False)))

    @cached_property
    def _renumbered(self) -> dict[CallId, CallId]:
        """Calls inside a skipped call never happen, which shifts the numbers of a shared module's later calls."""
        gone, seen, numbers = set(self.skipped), Counter[str](), {}
        for call in sorted(self.network.trace.calls.values(), key=lambda call: call.start):
            if not any(ancestor.id in gone for ancestor in call.ancestors()):
                seen[call.id[0]] += 1
                numbers[call.id[0], seen[call.id[0]]] = call.id
        return numbers

    def __call__(
        self, a: torch.Tensor, records: Sequence[LayerRecord], owners: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Logits for activations (n, ...). Row i takes what bypasses the layer from `records[owners[i]]`."""
        checkpoint()
        rows = torch.arange(len(a), device=CPU) if owners is None else owners.cpu()

        def work(copies: int) -> torch.Tensor:
            return self._replay(a if copies == 1 else torch.cat([a] * copies), records, rows.repeat(copies))[: len(a)]

        return self._lone.run(len(a), work)

    def _replay(self, a: torch.Tensor, records: Sequence[LayerRecord], owners: torch.Tensor) -> torch.Tensor:
        template, site = records[0].template, self.site

        def injected() -> torch.Tensor:
            with torch.set_grad_enabled(a.requires_grad):  # also inside the model's own no_grad
                return join_rows(a.to(records[0].activation.dtype).to(self._device)[:, None], self.axis)

        def rebuilt(call: CallId) -> Any:
            structure, slots = template[call]
            leaves = [slot.clone() if isinstance(slot, torch.Tensor) else slot for slot in slots]
            for i, slot in enumerate(slots):
                device = self._devices.get((call, i), self.network.device)
                if (call, i) == self.own:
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
        held = self._values[self.plan.whole_model] / 16 + self.network.trace.largest / (1 if self.plan.solid else 64)
        return self.network.batches.rows(growth * held + record.size / 4, most=4096)

    @cached_property
    def _values(self) -> tuple[float, float]:
        """In all of one input's activations: those after the layer, and those of the whole model."""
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
        sample, owners = self._sample, torch.zeros(len(points), dtype=torch.long, device=CPU)
        batches = self.network.batches.run(
            len(points), lambda: self.rows(sample), lambda part: self(points[part], [sample], owners[part])
        )
        y = self.centred(torch.cat(list(batches)))
        du, dv = y[1] - y[0], y[2] - y[0]
        expected = torch.stack([y[0] - 7 * du, y[0] + 3 * du - 5 * dv, 3 * y[5] - 2 * y[0]])
        return bool(du.abs().max() > 0) and self.network.close(y[[3, 4, 6]], expected, 2e-5)

    def centred(self, logits: torch.Tensor) -> torch.Tensor:
        """Without the offset that a softmax ignores, which a log-softmax makes non-linear."""
        logits = logits.double()
        return logits - logits.mean(-1, keepdim=True) if self.network.adapter.exclusive else logits
