"""Noticing that a model is no longer the one that some results were computed with.

What a private copy has its own copy of is compared by fingerprint. What it shares with the user's model, such as a
global or a `config` object, can be anything, so one small input is run again to see whether its output has moved.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import torch

from icswidget.inputs.feeder import Feeder
from icswidget.inputs.modalities import MODALITIES
from icswidget.inputs.samples import Sample, main_input, own_sample, stack
from icswidget.inputs.sources import Source
from icswidget.models.batches import LoneRows
from icswidget.models.fingerprint import Fingerprint, data_fingerprint, fingerprint
from icswidget.models.network import Network, close
from icswidget.models.private import plain_torch, private_copy
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators, may_borrow

Change = Literal["weights", "hooks", "settings"]


class Rerun:
    """Some work, and the values that it gave at first."""

    def __init__(self, work: Callable[[], torch.Tensor], *, unasked: bool, made_up: bool) -> None:
        """`unasked` work has no effect on anything of the user's, so it may run at any time.

        Work on an input that is `made_up` may start to fail because of a change, and not because of a fault.
        """
        self._work, self.unasked, self._made_up = work, unasked, made_up
        self._expected = self._run()

    def _run(self) -> torch.Tensor:
        with plain_torch(), borrowed_generators(0), muted():
            return self._work().double().nan_to_num(0.0, 0.0, 0.0)

    def holds(self) -> bool:
        try:
            return close(self._run(), self._expected, 1e-5)
        except ValueError:
            if self._made_up:
                return False
            raise


@dataclass(eq=False)
class ModelVersion:
    recorded: Sequence[Fingerprint]
    fingerprints: Callable[[], Sequence[Fingerprint]]
    reruns: Sequence[Rerun]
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
        now = self.fingerprints()
        if now[0].weights != self.recorded[0].weights:
            return "weights"
        if now[0].hooks != self.recorded[0].hooks:
            return "hooks"
        return "settings" if self.spoiled or list(now) != list(self.recorded) else None

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around work with the model. In the background, a cell may train the model while the work goes on."""
        try:
            yield
        finally:
            self.spoiled = self.spoiled or (not may_borrow() and self._recorded_change() is not None)
        if self.spoiled:
            raise ValueError("The model changed while this was being computed, so nothing was kept. Try it again.")


def version_of(model: Any, before: Fingerprint, network: Network, source: Source, steady: bool = True) -> ModelVersion:
    """`before` was taken before `network` was made of `model`. The output of a model that is not `steady` is random."""
    reruns = preprocess_rerun(network.feeder, source) + (
        [_model_rerun(network, source, not before.hooks)] if steady else []
    )
    copied = network.copied
    return ModelVersion(
        [before, data_fingerprint(copied)], lambda: [fingerprint(model), data_fingerprint(copied)], reruns
    )


def _model_rerun(network: Network, source: Source, unasked: bool) -> Rerun:
    """On a smaller input if the model takes one, since this runs on every call."""
    with suppress(ValueError), muted():
        sample = network.feeder.prepare(source.modality, source.modality.smaller(source.load(0)), "an item")
        small = next(modality for modality in MODALITIES if modality.claims(sample, False)).smaller(sample)
        if main_input(small).numel() < main_input(network.probes[0]).numel():
            rerun = Rerun(_forward(network, own_sample(small)), unasked=unasked, made_up=True)
            if rerun.holds():
                return rerun
    return Rerun(_forward(network, network.probes[0]), unasked=unasked, made_up=False)


def _forward(network: Network, sample: Sample) -> Callable[[], torch.Tensor]:
    # On a copy of its own, since some models adapt themselves for good to the size of an input.
    module, lone = private_copy(network.module, widen=False), LoneRows()
    return lambda: lone.run(1, lambda copies: network.logits(stack([sample] * copies), "an item", module)[0])


def preprocess_rerun(feeder: Feeder, source: Source) -> list[Rerun]:
    """What `preprocess` makes of the first item, if it is applied to it."""
    modality = source.modality
    if feeder.preprocess is None or modality.model_ready:
        return []

    def rerun(item: Any) -> list[Rerun]:
        def values() -> torch.Tensor:
            sample = feeder.prepare(modality, modality.load(item, "an item"), "an item")
            return torch.cat([value.flatten().cpu().double() for value in sample.values()])

        return [Rerun(values, unasked=True, made_up=True)]

    first = source.take([0]).portable().load(0)
    with suppress(ValueError):
        return rerun(modality.smaller(first))
    return rerun(first)
