"""The bound model: one version of the user's model, made ready to be run up to a layer and on from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.models.activations import ActivationExtractor
from icswidget.models.classes import names_for
from icswidget.models.deciding import Request
from icswidget.models.fingerprint import fingerprint, saved_hash
from icswidget.models.head import Head
from icswidget.models.keeping import Keeper, StaleError
from icswidget.models.layers import Site, default_site, find_site
from icswidget.models.model import Prediction
from icswidget.models.network import Network
from icswidget.models.outputs import OutputAdapter
from icswidget.models.version import ModelVersion, version_of
from icswidget.support.cache import Cache
from icswidget.support.folder import DiskCache
from icswidget.support.versions import Runtime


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

    @property
    def request(self) -> Request:
        return Request(self.output, self.multi_hot)

    def bind(self, dataset: Dataset) -> "TorchModel":
        """Look at the model as it is now, through the first items of `source`."""
        before, preprocessor = fingerprint(self.module), replace(self.preprocessor)
        network = Network(self.module, preprocessor, dataset, self.request, self.batch_size)
        return TorchModel(
            replace(self, preprocessor=preprocessor),
            ActivationExtractor(network, Keeper(self.folder, network, before.weights) if self.folder else None),
            names_for(self.module, self.class_names, network.probe_logits.shape[1]),
            version_of(self.module, before, network, dataset),
            dataset.take([0]).portable(),
        )


@dataclass(frozen=True, eq=False)
class TorchModel:
    setup: ModelSetup
    activations: ActivationExtractor
    class_names: Sequence[str]
    version: ModelVersion
    first_item: Dataset  # the one that it was bound through
    # Small results that hold for this version of the model, under keys of their makers' choosing.
    cache: Cache[Any] = field(default_factory=lambda: Cache(64 * 2**20))

    @property
    def weights(self) -> str:
        """The hash by which files know the model."""
        self.cache.put("weights", found := self.cache.get("weights") or saved_hash(self.setup.module), 0)
        return found

    @property
    def network(self) -> Network:
        return self.activations.network

    @property
    def adapter(self) -> OutputAdapter:
        return self.network.adapter

    @property
    def preprocessor(self) -> Preprocessor:
        return self.network.preprocessor

    @property
    def runtime(self) -> Runtime:
        return self.activations.accelerator.runtime

    def __getstate__(self) -> dict[str, Any]:
        return {"activations": self.activations}  # the rest leads to the user's model, which a worker does not need

    def predict(self, dataset: Dataset) -> Prediction:
        logits = self.activations.logits(dataset).double()
        return Prediction(logits, logits.argmax(1).numpy())

    def batch_size(self, dataset: Dataset) -> int:
        return max(8, self.network.rows(self.network.probes[0]))

    def expect(self, passes: int, gradients: float = 0) -> None:
        self.activations.expect(passes, gradients)

    def prepare(self) -> None:
        """Set up now for the passes that are expected, since they will not come from the folder of activations."""
        self.activations.prepare()

    def head(self, layer: str) -> Head:
        return self.activations.heads[layer]

    def site(self, layer: Any) -> Site:
        """A layer's place, from its name or its module. None stands for what enters the classifier."""
        return default_site(self.network) if layer is None else find_site(layer, self.setup.module, self.network)

    def with_heads(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> "TorchModel":
        return replace(self, activations=self.activations.with_heads(sites, for_maps))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around any work with this model. What the work learns of the model and its inputs goes if the work fails."""
        preprocessor, heads = self.network.preprocessor, self.activations.heads.values()
        columns, order_known, plans = preprocessor.columns, preprocessor.order_known, [head.plan for head in heads]
        try:
            with self.version.unchanged():
                yield
        except BaseException as error:
            if isinstance(error, StaleError):  # the concepts may have been fitted to stale activations too
                self.version.spoiled = True
            for head, plan in zip(heads, plans, strict=True):
                if head.plan is not plan or preprocessor.columns is not columns:
                    self.activations.use_plan(head.name, plan)
            preprocessor.columns, preprocessor.order_known = columns, order_known
            raise
