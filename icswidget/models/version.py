"""Noticing that a model is no longer the one that some results were computed with.

Weights and attributes are compared by fingerprint. What else the model reads, such as a global, can be anything. A
private copy shares all that with the user's model, so one input, the canary, is run on it again.

A changed attribute counts even if the model never reads it, unless every pass rewrites it.

A model of over 300 million multiply-adds is spared that pass if it holds only layers of torch, torchvision, timm and
transformers, with no hooks. Those layers read nothing but their weights and attributes. The pass is made after all if
their classes, the files that define them, or `torch.nn.functional` have been patched.

The check that a widget makes after each cell has these limits:

- It does not call a plain function, or run a model that has forward hooks. For a function it compares the weights of
  the torch modules and scikit-learn estimators that the function refers to.
- It looks at 1,000 items of a source at most, and at 16 of a `Dataset`.
"""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, Literal

import torch
from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import stack
from icswidget.models.devices import LoneRows, close
from icswidget.models.fingerprint import Fingerprint, Settings, attributes, describe, fingerprint
from icswidget.models.module_copy import has_global_hooks, has_hooks, holds_script, named, plain_torch, private_copy
from icswidget.models.network import Network
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators, may_borrow
from icswidget.support.references import is_users_function

Change = Literal["weights", "hooks", "settings"]
_SAME_BATCH_ROUNDING = 1e-5  # the canary is always run alone, so it moves less than float32 otherwise does
_CHEAP = 3e8  # multiply-adds; a pass with fewer takes a few milliseconds, which any call can afford
_LONG_TEXT_WORDS = 600  # more than the usual limit of 512 tokens
# Their layers read nothing but their inputs, weights and attributes, which the fingerprint covers.
_SELF_CONTAINED_LIBRARIES = {"torch", "torchvision", "timm", "transformers"}
_DEFINITIONS = {FunctionType, bool, int, float, str}


class CanaryPass:
    """Some work on the first item, and the values that it gave at first."""

    def __init__(
        self,
        work: Callable[[], torch.Tensor],
        *,
        harmless: bool,
        rounding: float = 0.0,
        may_fail: bool = False,
        is_needed: Callable[[], bool] = lambda: True,
    ) -> None:
        """`harmless` work has no effect on anything of the user's, so it may run at any time.

        If the work `may_fail`, a ValueError shows a change, and not a fault.
        """
        self.harmless = harmless
        self._work = work
        self._rounding = max(_SAME_BATCH_ROUNDING, rounding)
        self._may_fail = may_fail
        self._is_needed = is_needed
        self._expected = self._run()

    def _run(self) -> torch.Tensor:
        with plain_torch(), borrowed_generators(0), muted():
            return self._work().cpu()

    def holds(self) -> bool:
        """Whether the work still gives the same values."""
        if not self._is_needed():
            return True
        try:
            values = self._run()
        except ValueError:
            if self._may_fail:
                return False
            raise
        if torch.equal(values, self._expected):
            return True
        return close(_compressed(values), _compressed(self._expected), self._rounding)


def _compressed(values: torch.Tensor) -> torch.Tensor:
    """The values on a logarithmic scale, so that no large one hides a change in the others."""
    return values.double().nan_to_num(0.0, 0.0, 0.0).asinh()


@dataclass(eq=False)
class ModelVersion:
    """A model and its `preprocess`, as they were at one time."""

    recorded: Fingerprint
    take_fingerprint: Callable[[], Fingerprint]
    canaries: Sequence[CanaryPass]
    rewritten: Collection[tuple[str, ...]] = ()  # attributes that every pass rewrites, and that are no settings
    spoiled: bool = False  # the model changed during some work, so what was cached then is of no version
    _canary_moved: bool = False  # in the last check that ran them all

    def change(self, unasked: bool = False) -> Change | None:
        """Say what has changed. A check that is `unasked` runs neither the user's hooks nor a function of theirs."""
        if change := self._fingerprint_change():
            return change
        if unasked:
            return None if self._harmless_canaries_hold() else "settings"
        self._canary_moved = not all(canary.holds() for canary in self.canaries)
        return "settings" if self._canary_moved else None

    def _fingerprint_change(self) -> Change | None:
        current = self.take_fingerprint()
        if current.weights != self.recorded.weights:
            return "weights"
        if current.hooks != self.recorded.hooks:
            return "hooks"
        if self.spoiled or _differences(current.settings, self.recorded.settings).difference(self.rewritten):
            return "settings"
        return None

    def _harmless_canaries_hold(self) -> bool:
        """For the canaries that may not be run, the last full check stands."""
        if self._canary_moved and not all(canary.harmless for canary in self.canaries):
            return False
        with suppress(Exception):  # they ran before, so a failure shows a change too
            return all(canary.holds() for canary in self.canaries if canary.harmless)
        return False

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Wrap work with the model. In the background, a cell may train the model while the work goes on."""
        try:
            yield
        finally:
            if not self.spoiled and not may_borrow():
                self.spoiled = self.take_fingerprint().weights != self.recorded.weights
        if self.spoiled:
            raise ValueError("The model changed while this was being computed, so nothing was kept. Try it again.")


def _differences(first: Settings, second: Settings) -> set[tuple[str, ...]]:
    if first == second:
        return set()
    return {key for key in first.keys() | second.keys() if first.get(key) != second.get(key)}


def module_version(
    module: nn.Module, network: Network, first_item: Dataset, before: Fingerprint | None, is_random: bool
) -> ModelVersion:
    """Record the version of the user's `module`. `before` is its fingerprint, if one was taken before `network`."""
    copied = network.copied

    def with_wrappers(taken: Fingerprint) -> Fingerprint:
        """The private copy does not see later changes to the objects that were copied for it."""
        wrappers = [describe(value, 1, taken.held) for value in copied]
        return replace(taken, settings={**taken.settings, (): wrappers})

    before = before or fingerprint(module)
    canaries = preprocess_canaries(network.preprocessor, first_item)
    rewritten: set[tuple[str, ...]] = set()
    if not is_random:
        canary, rewritten = _module_canary(network, harmless=not before.hooks)
        canaries.append(canary)
    return ModelVersion(with_wrappers(before), lambda: with_wrappers(fingerprint(module)), canaries, rewritten)


def _module_canary(network: Network, harmless: bool) -> tuple[CanaryPass, set[tuple[str, ...]]]:
    """The pass over the first item, and the attributes that it rewrites."""
    with plain_torch():
        # A copy of its own, since some models adapt themselves for good to the size of an input.
        module = private_copy(network.module, widen=False)
    lone = LoneRows()

    def forward() -> torch.Tensor:
        return lone.run(1, lambda copies: network.logits(stack([network.probes[0]] * copies), "an item", module)[0])

    held: list[Any] = []
    unused = attributes(named(module), held, tensors_by_id=True)
    canary = CanaryPass(forward, harmless=harmless, rounding=network.rounding, is_needed=_need_of_pass(network, module))
    return canary, _differences(unused, attributes(named(module), held, tensors_by_id=True))


def _need_of_pass(network: Network, module: nn.Module) -> Callable[[], bool]:
    """A test of whether the canary could show a change that the fingerprint cannot.

    A large model's pass takes about as long as a whole call whose activations are cached. It is spared while the model
    runs only the unpatched code of libraries whose layers read nothing else than the fingerprint does.
    """
    if network.trace.multiply_adds <= _CHEAP or network.guarded or not _is_self_contained(module):
        return lambda: True
    classes = dict.fromkeys(base for layer in module.modules() for base in type(layer).__mro__[:-1])
    files = dict.fromkeys(sys.modules.get(base.__module__, nn) for base in classes)
    namespaces = [*classes, *files, nn.functional]
    definitions = _definitions_in(namespaces)
    if any(map(is_users_function, definitions)):
        return lambda: True
    return lambda: has_global_hooks() or _definitions_in(namespaces) != definitions


def _is_self_contained(module: nn.Module) -> bool:
    """Whether all its layers, and all that they hold to be called, come from those libraries."""
    if has_hooks(module) or holds_script(module):
        return False
    for layer in module.modules():
        for part in (type(layer), *filter(callable, vars(layer).values())):
            library = str(getattr(part, "__module__", None)).partition(".")[0]
            if library not in _SELF_CONTAINED_LIBRARIES or hasattr(part, "__wrapped__"):
                return False
    return True


def _definitions_in(namespaces: Sequence[Any]) -> list[Any]:
    """The functions and constants of these classes and files."""
    definitions = []
    for namespace in namespaces:
        definitions += [value for value in list(vars(namespace).values()) if type(value) in _DEFINITIONS]
    return definitions


def preprocess_canaries(preprocessor: Preprocessor, first_item: Dataset) -> list[CanaryPass]:
    """What `preprocess` makes of the first item, if it is applied to it."""
    modality = first_item.modality
    if preprocessor.preprocess is None or modality.model_ready:
        return []

    def canary(item: Any) -> CanaryPass:
        def values() -> torch.Tensor:
            sample = preprocessor.prepare(modality, modality.load(item, "an item"), "an item")
            return torch.cat([value.flatten().cpu() for value in sample.values()])

        return CanaryPass(values, harmless=True, may_fail=True)

    item = first_item.load(0)
    canaries = [canary(item)]
    with suppress(ValueError):  # a text is also made long enough to meet a limit on its length
        if isinstance(item, str):
            canaries.append(canary(_lengthened(item)))
        elif isinstance(item, tuple) and all(isinstance(part, str) for part in item):
            canaries.append(canary(tuple(map(_lengthened, item))))
    return canaries


def _lengthened(text: str) -> str:
    return " ".join([text] * (1 + _LONG_TEXT_WORDS // max(1, len(text.split()))))
