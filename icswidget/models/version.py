"""Noticing that a model is no longer the one that some results were computed with.

Weights and attributes are compared by fingerprint. What else the model reads, such as a global, can be anything. A
private copy shares all that with the user's model, so one input is run on it again to see whether the output has moved.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from icswidget.data.dataset import Dataset
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import Sample, main_input, own_sample, stack
from icswidget.models.batches import LoneRows
from icswidget.models.fingerprint import Fingerprint, Settings, attributes, describe, fingerprint
from icswidget.models.lasting import holds_users_code
from icswidget.models.network import Network, close
from icswidget.models.private import named, plain_torch, private_copy
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators, may_borrow

Change = Literal["weights", "hooks", "settings"]
_CHEAP = 3e8  # multiply-adds; a model with more gets a smaller input in the check after each cell


class Rerun:
    """Some work, and the values that it gave at first."""

    def __init__(
        self, work: Callable[[], torch.Tensor], *, unasked: bool, made_up: bool, rounding: float = 0.0
    ) -> None:
        """`unasked` work has no effect on anything of the user's, so it may run at any time.

        Work on an input that is `made_up` may start to fail because of a change, and not because of a fault.
        """
        self._work, self.unasked, self._made_up, self._rounding = work, unasked, made_up, max(1e-5, rounding)
        self._expected = self._run()

    def _run(self) -> torch.Tensor:
        with plain_torch(), borrowed_generators(0), muted():
            return self._work().cpu()

    def holds(self) -> bool:
        try:
            found = self._run()
        except ValueError:
            if self._made_up:
                return False
            raise
        # On a logarithmic scale, so that no large value hides a change in the others.
        scaled = (values.double().nan_to_num(0.0, 0.0, 0.0).asinh() for values in (found, self._expected))
        return torch.equal(found, self._expected) or close(next(scaled), next(scaled), self._rounding)


@dataclass(eq=False)
class ModelVersion:
    recorded: Fingerprint
    fingerprint: Callable[[], Fingerprint]
    reruns: Sequence[Rerun]
    outputs: Collection[tuple[str, ...]] = ()  # attributes that every pass rewrites, and that are no settings
    spoiled: bool = False  # the model changed during some work, so what was cached then is of no version
    _moved: bool = False  # what the last check that ran everything found

    def change(self, unasked: bool = False) -> Change | None:
        """What has changed. A check that is `unasked` runs neither the user's hooks nor a function of theirs."""
        if found := self._recorded_change():
            return found
        if not unasked:
            self._moved = not all(rerun.holds() for rerun in self.reruns)
            return "settings" if self._moved else None
        with suppress(Exception):  # it ran before, so a failure shows a change too
            if all(rerun.holds() if rerun.unasked else not self._moved for rerun in self.reruns):
                return None
        return "settings"

    def _recorded_change(self) -> Change | None:
        now, then = self.fingerprint(), self.recorded
        if now.weights != then.weights or now.hooks != then.hooks:
            return "weights" if now.weights != then.weights else "hooks"
        return (
            "settings" if self.spoiled or _differences(now.settings, then.settings).difference(self.outputs) else None
        )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around work with the model. In the background, a cell may train the model while the work goes on."""
        try:
            yield
        finally:
            self.spoiled = self.spoiled or (not may_borrow() and self.fingerprint().weights != self.recorded.weights)
        if self.spoiled:
            raise ValueError("The model changed while this was being computed, so nothing was kept. Try it again.")


def _differences(one: Settings, other: Settings) -> set[tuple[str, ...]]:
    return set() if one == other else {key for key in one.keys() | other.keys() if one.get(key) != other.get(key)}


def version_of(
    model: Any, before: Fingerprint, network: Network, dataset: Dataset, steady: bool = True
) -> ModelVersion:
    """`before` was taken before `network` was made of `model`. The output of a model that is not `steady` is random."""
    reruns, outputs, copied = preprocess_rerun(network.preprocessor, dataset), set[tuple[str, ...]](), network.copied

    def with_wrappers(found: Fingerprint) -> Fingerprint:
        return replace(found, settings={**found.settings, (): [describe(value, 1, found.held) for value in copied]})

    def watch(sample: Sample, unasked: bool, made_up: bool) -> Rerun:
        # On a copy of its own, since some models adapt themselves for good to the size of an input.
        module, lone, held = private_copy(network.module, widen=False), LoneRows(), list[Any]()
        unused = attributes(named(module), held, tensors_by_id=True)

        def forward() -> torch.Tensor:
            return lone.run(1, lambda copies: network.logits(stack([sample] * copies), "an item", module)[0])

        rerun = Rerun(forward, unasked=unasked, made_up=made_up, rounding=network.rounding)
        outputs.update(_differences(unused, attributes(named(module), held, tensors_by_id=True)))
        return rerun

    def quick() -> list[Rerun]:
        for small in _smaller(network, dataset) if network.trace.multiply_adds > _CHEAP else ():
            with suppress(ValueError):
                if (rerun := watch(own_sample(small), unasked=True, made_up=True)).holds():
                    return [rerun]
        return []

    if steady:
        stand_ins = [] if before.hooks else quick()
        reruns += stand_ins
        # The user's own code may read a global variable for full-size inputs alone.
        if not stand_ins or holds_users_code(network.module):
            reruns.append(watch(network.probes[0], unasked=not before.hooks and not stand_ins, made_up=False))
    return ModelVersion(with_wrappers(before), lambda: with_wrappers(fingerprint(model)), reruns, outputs)


def _smaller(network: Network, dataset: Dataset) -> list[Sample]:
    """From the raw item, as for text, or else from the model-ready one, as for pictures."""
    modality, sample = dataset.modality, network.probes[0]
    with suppress(ValueError), muted():
        if found := [
            network.preprocessor.prepare(modality, item, "an item") for item in modality.smaller(dataset.load(0))
        ]:
            return [small for small in found if main_input(small).numel() < main_input(sample).numel()]
    return ARRAYS.smaller(sample)


def preprocess_rerun(preprocessor: Preprocessor, dataset: Dataset) -> list[Rerun]:
    """What `preprocess` makes of the first item, if it is applied to it."""
    modality = dataset.modality
    if preprocessor.preprocess is None or modality.model_ready:
        return []

    def rerun(item: Any, unasked: bool) -> Rerun:
        def values() -> torch.Tensor:
            sample = preprocessor.prepare(modality, modality.load(item, "an item"), "an item")
            return torch.cat([value.flatten().cpu() for value in sample.values()])

        return Rerun(values, unasked=unasked, made_up=True)

    first = dataset.take([0]).portable().load(0)
    with suppress(ValueError):
        if (small := modality.for_watching(first)) is not first:
            return [rerun(small, unasked=True), rerun(first, unasked=False)]
    return [rerun(first, unasked=True)]
