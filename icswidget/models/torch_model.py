"""One version of the user's torch module, made ready to be run whole, up to a layer, and on from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import Inputs, Sample, main_input, stack
from icswidget.models.activation_store import ActivationStore, StaleError
from icswidget.models.activations import ActivationExtractor
from icswidget.models.backends import in_torch
from icswidget.models.backends.base import ForwardPass
from icswidget.models.backends.low_precision import LowPrecisionBackend
from icswidget.models.classes import names_for
from icswidget.models.devices import FLOAT32_ROUNDING, type_name
from icswidget.models.fingerprint import fingerprint, saved_hash
from icswidget.models.head import Head
from icswidget.models.layers import Site, default_site, find_site
from icswidget.models.model import Model, guess_cost
from icswidget.models.module_copy import holds_script
from icswidget.models.network import Network
from icswidget.models.output_detection import OutputRequest
from icswidget.models.recording import joined_logits
from icswidget.models.version import ModelVersion, module_version
from icswidget.support.cache import DiskCache
from icswidget.support.randomness import borrowed_generators, may_borrow
from icswidget.support.versions import Runtime

_LEAST_ITEMS = 8  # for one call of `predict` with heads, which splits them into batches itself


@dataclass(frozen=True)
class ModelSetup:
    """The user's model, and the arguments that say how to feed it and read it."""

    module: Any  # a torch module, or for LIME, SHAP and edits, any model
    preprocessor: Preprocessor
    class_names: Any
    output: str
    batch_size: int | None
    folder: DiskCache | None = None  # where activations are kept
    multi_hot: bool = False  # some example has several labels
    precision: str = "auto"

    @property
    def request(self) -> OutputRequest:
        return OutputRequest(self.output, self.multi_hot)

    def bind(self, dataset: Dataset) -> "TorchModel":
        """Look at the module as it is now, through the dataset's first items, and record its version at once.

        What is learned of the inputs goes into a copy of the preprocessor, so the setup can be bound again.
        """
        return TorchModel(replace(self, preprocessor=replace(self.preprocessor)), dataset, watched=True)


class TorchModel(Model):
    """Runs a private copy of a torch module. Logits and activations come from the same pass."""

    def __init__(self, setup: ModelSetup, dataset: Dataset, watched: bool = False) -> None:
        """A model that is `watched` has its version recorded at once."""
        super().__init__(setup.preprocessor, dataset.modality)
        self.setup = setup
        # Taken before the private copy is made. In the background, a cell may change the module at any moment.
        self._fingerprint = fingerprint(setup.module) if watched or not may_borrow() else None
        self.network = network = Network(setup.module, setup.preprocessor, dataset, setup.request, setup.batch_size)
        self.kind = type(network.module).__name__
        self.adapter = network.adapter
        self.batches = network.batches
        self.home = network.home
        self.classes = network.probe_logits.shape[1]
        self.class_names = names_for(setup.module, setup.class_names, self.classes)
        self.multiply_adds = network.trace.multiply_adds
        if holds_script(setup.module):
            self.multiply_adds = guess_cost(main_input(network.probes[0]).numel())
        self.first_item = dataset.take([0]).portable()
        self.activations = ActivationExtractor(network, self._open_store())
        self._low = LowPrecisionBackend(ForwardPass(network))  # shared with the model's copies
        self._steady: bool | None = None  # whether an input gets the same logits in any batch, once that is known
        if watched:
            self._version.put(None, self._record_version())

    def _open_store(self) -> ActivationStore | None:
        if self.setup.folder is None:
            return None
        weights = (self._fingerprint or fingerprint(self.setup.module)).weights
        return ActivationStore(self.setup.folder, self.network, weights)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "setup": None, "_fingerprint": None}  # these lead to the user's module

    def with_heads(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> Self:
        """The same model, with activations and heads at these layers too."""
        return self._with(activations=self.activations.with_heads(sites, for_maps))

    def without_heads(self) -> Self:
        """The same model, for passes whose activations nothing will read."""
        return self._with(activations=ActivationExtractor(self.network, None), _steady=self._is_steady())

    def head(self, layer: str) -> Head:
        return self.activations.heads[layer]

    def site(self, layer: Any) -> Site:
        """A layer's place, from its name or its module. None stands for what enters the classifier."""
        return default_site(self.network) if layer is None else find_site(layer, self.setup.module, self.network)

    @property
    def weights(self) -> str:
        """The hash by which files know the model."""
        return self.cache.get_or_make("weights", lambda: saved_hash(self.setup.module))

    def _record_version(self) -> ModelVersion:
        return module_version(self.setup.module, self.network, self.first_item, self._fingerprint, self._is_random)

    @contextmanager
    def working(self) -> Iterator[None]:
        """What the work learns of the model and its inputs goes if the work fails."""
        preprocessor = self.preprocessor
        columns = preprocessor.columns
        order_known = preprocessor.order_known
        plans = {layer: head.plan for layer, head in self.activations.heads.items()}
        try:
            with super().working():
                yield
        except BaseException as error:
            if isinstance(error, StaleError):  # the concepts may have been fitted to stale activations too
                self.version.spoiled = True
            for layer, plan in plans.items():
                if self.head(layer).plan is not plan or preprocessor.columns is not columns:
                    self.activations.use_plan(layer, plan)
            preprocessor.columns = columns
            preprocessor.order_known = order_known
            raise

    def check_repeatable(self, dataset: Dataset) -> None:
        self._is_steady()

    @property
    def deterministic(self) -> bool:
        self._is_steady()
        return not self._is_random

    def _is_steady(self) -> bool:
        if self._steady is None:
            # `with_heads` refuses a model that is not.
            self._steady = bool(self.activations.heads) or self._try_repeating()
        return self._steady

    def _try_repeating(self) -> bool:
        """Whether the probes get the same logits alone. If not, find out whether the batch or chance moves them."""
        network = self.network
        tolerance = max(FLOAT32_ROUNDING, self.rounding)
        with borrowed_generators(1):
            alone = torch.cat([self._run_batch(stack([probe])) for probe in network.probes[:2]])
            if self._agree(alone, network.probe_logits, tolerance):
                return True
            if network.logits(stack(network.probes)).shape[1] != self.classes:
                raise ValueError(
                    "The model's number of outputs changes with the size of the batch, as when pictures are matched "
                    "with texts. Wrap it in a module that holds the classes' texts, or pass a zero-shot pipeline."
                )
            again = network.logits(stack(network.probes[:2]))
        self._is_random = not self._agree(again, network.probe_logits, tolerance)
        if not self._is_random:
            self._use_batches_of_one(alone, network.probe_logits)
        return False

    @property
    def rounding(self) -> float:
        return max(self.network.rounding, self.activations.backends.rounding)

    @property
    def runtime(self) -> Runtime:
        if self._steady is False:
            return in_torch(self.network, "its output for an input is not always the same")
        return self.activations.backends.runtime

    def expect(self, passes: int, gradients: float = 0) -> None:
        """Say how many inputs are coming, and how many passes' worth of gradients."""
        if self._is_steady():  # otherwise no backend could be checked against the model
            self.activations.expect(passes, gradients)

    def choose_precision(self, changed: int, executor: Any = None) -> int:
        """Workers stay in float32, since they may have other processors."""
        may_lower = self.setup.precision == "auto" and executor is None and self._is_steady()
        self._low.expect(changed if may_lower else 0)
        return 0 if self._low.ready else changed

    @property
    def lowered(self) -> Self | None:
        if not self._low.ready:
            return None
        return self._with(activations=self.activations.running_on(self._low), low_precision=type_name(self._low.dtype))

    def count_repeated(self, inputs: int, repeated: int) -> None:
        self._low.count(inputs, repeated)
        if not self._low.ready:
            self.activations.backends.expect(self._low.expected)

    def prepare(self) -> None:
        """Set up now for the passes that are expected, since they will not come from the folder of activations."""
        self.activations.prepare()

    def size(self, inputs: Inputs) -> float:
        if isinstance(inputs, list):
            inputs = stack([self.preprocessor.prepare(self.modality, inputs[0], "an example")])
        return self.network.size(inputs if isinstance(inputs, dict) else self.network.probes[0])

    def batch_size(self, dataset: Dataset) -> int:
        if self.activations.heads:
            return max(_LEAST_ITEMS, self.network.rows(self.network.probes[0]))
        self._is_steady()  # which may limit batches to one input
        return super().batch_size(dataset)

    def logits_of(self, dataset: Dataset) -> Any:
        """With heads, items are prepared just as for their activations, so that both have the same logits."""
        if self.activations.heads:
            return self.activations.logits(dataset).detach().double().numpy()
        return super().logits_of(dataset)

    def _run(self, inputs: Inputs) -> torch.Tensor:
        return self._run_ready(inputs, self._run_batch)

    def _run_batch(self, batch: Sample) -> torch.Tensor:
        rows = len(main_input(batch))
        recordings = self.activations.backends.run(batch, self._running if rows > 1 else "an example")
        return joined_logits(recordings, rows)
