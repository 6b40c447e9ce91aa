"""One item, with what `preprocess` and the model made of it. Saved with CAVs, it shows that both are still the same."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from icswidget.data.dataset import Dataset, Store
from icswidget.data.modalities import MODALITIES
from icswidget.data.modality import Modality
from icswidget.models.devices import ModelError, close
from icswidget.models.network import Network
from icswidget.models.reading import BOTH_SIDES
from icswidget.models.torch_model import ModelSetup, TorchModel

_TOLERANCE = 0.02  # allows for another device, or another library's resizing
_PARTS = 48  # of the model-ready values, whose means are kept


@dataclass(frozen=True)
class Canary:
    """Files hold these fields, so they and the way in which they are computed must not change."""

    modality: Modality
    item: Any  # as the modality saves it
    input: list[float]  # the means of some parts of its model-ready values
    logits: list[float]

    def require_same(self, setup: ModelSetup) -> None:
        # With no preprocess, raw items are refused anyway, and model-ready tensors may be given.
        if setup.preprocessor.preprocess is None and self.modality.preprocess_advice:
            return
        remedy = (
            "Load them with the model and the preprocess= that they were saved with, or make a new ConceptExplainer."
        )
        try:
            current = _observe(setup, self.modality, self.item)
        except Exception as error:
            raise ValueError(f"These CAVs were fitted with another model or preprocess. {remedy} ({error})") from error
        for now, saved, what in (
            (current.input, self.input, "with another preprocess"),
            (current.logits, self.logits, "on another model, though with these weights"),
        ):
            if not close(_finite(now), _finite(saved), _TOLERANCE):
                raise ValueError(f"These CAVs were fitted {what}. {remedy}")


def _finite(values: list[float]) -> torch.Tensor:
    return torch.tensor(values, device="cpu").nan_to_num(0, 0, 0)


def canary_of(model: TorchModel) -> Canary | None:
    """Observe the model's first item. None is for one that does not work as plain data, such as a row with dates."""
    modality = model.first_item.modality
    try:
        return _observe(model.setup, modality, modality.to_witness(model.first_item.load(0), model.setup.preprocessor))
    except (ValueError, TypeError, OverflowError):
        return None


def modality_named(name: str) -> Modality:
    return {modality.name: modality for modality in MODALITIES}[name]


def _observe(setup: ModelSetup, modality: Modality, saved: Any) -> Canary:
    preprocessor = replace(setup.preprocessor, preprocess=None) if modality.model_ready else setup.preprocessor
    dataset = Dataset.of("the saved file", modality, Store([modality.from_witness(saved, preprocessor)]), ["witness"])
    try:  # whatever has been learned of padding, since that is not saved
        network = Network(setup.module, replace(preprocessor, reads_padding={}), dataset, setup.request, None)
    except ModelError:
        network = Network(setup.module, replace(preprocessor, reads_padding=BOTH_SIDES), dataset, setup.request, None)
    sample = network.probes[0]
    values = sample.get("input_ids", next(iter(sample.values()))).double().flatten()
    means = torch.stack([part.mean() for part in values.tensor_split(min(_PARTS, len(values)))])
    return Canary(modality, saved, means.tolist(), network.probe_logits[0].tolist())
