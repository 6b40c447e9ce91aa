"""A torch module, seen from outside."""

from typing import Any

import torch
from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.data.masking import Inputs
from icswidget.data.samples import Sample, main_input, stack
from icswidget.models import tuning
from icswidget.models.accelerator import Accelerator, in_torch
from icswidget.models.batches import LoneRows
from icswidget.models.fingerprint import fingerprint
from icswidget.models.model import Model, guess_cost
from icswidget.models.network import Network
from icswidget.models.private import holds_script
from icswidget.models.torch_model import ModelSetup
from icswidget.models.version import ModelVersion, version_of
from icswidget.support.randomness import borrowed_generators
from icswidget.support.versions import Runtime


class ModuleBox(Model):
    def __init__(self, model: nn.Module, setup: ModelSetup, dataset: Dataset) -> None:
        super().__init__(setup.preprocessor, dataset.modality)
        self._model, self._fingerprint = model, fingerprint(model)
        self.network = network = Network(model, setup.preprocessor, dataset, setup.request, setup.batch_size)
        self.adapter, self.home, self.classes = network.adapter, network.home, network.probe_logits.shape[1]
        hidden = holds_script(model)
        self.multiply_adds = (
            guess_cost(main_input(network.probes[0]).numel()) if hidden else network.trace.multiply_adds
        )
        self.batches, self._lone = network.batches, LoneRows()
        self.accelerator = Accelerator(network)
        self._worth_tuning = False
        self._twin: nn.Module | None = None
        self._steady = True  # an input gets the same logits in any batch

    def check_repeatable(self, dataset: Dataset, batch_size: int | None) -> None:
        network, tolerance = self.network, max(1e-4, self.network.rounding)
        with borrowed_generators(1):
            alone = torch.cat([self._forward(stack([probe])) for probe in network.probes[:2]])
            self._steady = self._agree(alone, network.probe_logits, tolerance)
            if self._steady:
                return
            if network.logits(stack(network.probes)).shape[1] != self.classes:
                raise ValueError(
                    "The model's number of outputs changes with the size of the batch, as when pictures are matched "
                    "with texts. Wrap it in a module that holds the classes' texts, or pass a zero-shot pipeline."
                )
            self.deterministic = self._agree(network.logits(stack(network.probes[:2])), network.probe_logits, tolerance)
        if self.deterministic:
            self._run_alone(alone, network.probe_logits, batch_size)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twin": None, "_model": None, "_fingerprint": None}

    def version(self, dataset: Dataset) -> ModelVersion:
        return version_of(self._model, self._fingerprint, self.network, dataset, self.deterministic)

    def expect(self, passes: int) -> None:
        network = self.network
        if self._steady:
            self.accelerator.expect(
                passes,
                lambda module, batch: network.returned(batch, "an example", module),
                lambda returned: network.close(network.read(returned)[:1], network.probe_logits[1:]),
            )
            self._worth_tuning = self._worth_tuning or tuning.repays(network, passes)

    @property
    def runtime(self) -> Runtime:
        return self.accelerator.runtime if self._steady else in_torch("its output for an input is not always the same")

    def size(self, one: Inputs) -> float:
        if isinstance(one, list):
            one = stack([self.preprocessor.prepare(self.modality, one[0], "an example")])
        return self.network.size(one if isinstance(one, dict) else self.network.probes[0])

    def _forward(self, batch: Sample) -> torch.Tensor:
        network, n = self.network, len(main_input(batch))
        if parts := self.accelerator.run(batch):
            return torch.cat([network.read(returned) for returned in parts])[:n]
        module = self._tuned() if self._worth_tuning else None

        def work(copies: int) -> torch.Tensor:
            if n > 1:
                return network.logits(batch, self._running, module)
            fresh = {key: torch.cat([value] * copies) for key, value in batch.items()}  # the model may overwrite it
            return network.logits(fresh, "an example", module)[:1]

        return self._lone.run(n, work)

    def _tuned(self) -> nn.Module:
        network = self.network

        def agrees(twin: nn.Module) -> bool:
            return network.close(network.logits(stack(network.probes[:2]), "an example", twin), network.probe_logits)

        if self._twin is None:
            self._twin = tuning.tuned(network, (), agrees) or network.module
        return self._twin

    def _run(self, inputs: Inputs) -> torch.Tensor:
        return self._through(inputs, self._forward)
