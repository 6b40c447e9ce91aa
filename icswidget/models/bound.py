"""The bound model: one version of the user's model, made ready to be run up to a layer and on from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from icswidget.inputs.feeder import Feeder
from icswidget.inputs.sources import Source
from icswidget.models.classes import names_for
from icswidget.models.deciding import Request
from icswidget.models.encoder import Encoder
from icswidget.models.fingerprint import fingerprint, saved_hash
from icswidget.models.keeping import Keeper, StaleError
from icswidget.models.layers import Site, default_site, find_site
from icswidget.models.network import Network
from icswidget.models.version import ModelVersion, version_of
from icswidget.support.cache import Cache
from icswidget.support.folder import Folder


@dataclass(frozen=True)
class ModelSetup:
    """The user's model, and the arguments that say how to feed it and read it."""

    module: Any  # a torch module, or for LIME, SHAP and edits, any model
    feeder: Feeder
    class_names: Any
    output: str
    batch_size: int | None
    folder: Folder | None = None  # where activations are kept
    multi_hot: bool = False  # some example has several labels

    @property
    def request(self) -> Request:
        return Request(self.output, self.multi_hot)

    def bind(self, source: Source) -> "BoundModel":
        """Look at the model as it is now, through the first items of `source`."""
        before, feeder = fingerprint(self.module), replace(self.feeder)
        network = Network(self.module, feeder, source, self.request, self.batch_size)
        return BoundModel(
            replace(self, feeder=feeder),
            Encoder(network, Keeper(self.folder, network, before.weights) if self.folder else None),
            names_for(self.module, self.class_names, network.probe_logits.shape[1]),
            version_of(self.module, before, network, source),
            source.take([0]).portable(),
        )


@dataclass(frozen=True, eq=False)
class BoundModel:
    setup: ModelSetup
    encoder: Encoder
    class_names: Sequence[str]
    version: ModelVersion
    first_item: Source  # the one that it was bound through
    # Small results that hold for this version of the model, under keys of their makers' choosing.
    answers: Cache[Any] = field(default_factory=lambda: Cache(64 * 2**20))

    @property
    def weights(self) -> str:
        """The hash by which files know the model."""
        self.answers.put("weights", found := self.answers.get("weights") or saved_hash(self.setup.module), 0)
        return found

    @property
    def network(self) -> Network:
        return self.encoder.network

    def site(self, layer: Any) -> Site:
        """A layer's place, from its name or its module. None stands for what enters the classifier."""
        return default_site(self.network) if layer is None else find_site(layer, self.setup.module, self.network)

    def with_heads(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> "BoundModel":
        return replace(self, encoder=self.encoder.with_heads(sites, for_maps))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around any work with this model. What the work learns of the model and its inputs goes if the work fails."""
        feeder, heads = self.network.feeder, self.encoder.heads.values()
        columns, order_known, plans = feeder.columns, feeder.order_known, [head.plan for head in heads]
        try:
            with self.version.unchanged():
                yield
        except BaseException as error:
            if isinstance(error, StaleError):  # the concepts may have been fitted to stale activations too
                self.version.spoiled = True
            for head, plan in zip(heads, plans, strict=True):
                if head.plan is not plan or feeder.columns is not columns:
                    self.encoder.use_plan(head.name, plan)
            feeder.columns, feeder.order_known = columns, order_known
            raise
