"""One item, with what `preprocess` and the model made of it. Saved with CAVs, it shows that both are still the same."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from icswidget.inputs.feeder import Feeder
from icswidget.inputs.modalities import MODALITIES
from icswidget.inputs.samples import main_input
from icswidget.inputs.sources import Source, Store
from icswidget.models.network import Network, close

Witness = dict[str, Any]
_TOLERANCE = 0.02  # allows for another device, or another library's resizing


def witness_of(model: nn.Module, feeder: Feeder, source: Source, output: str) -> Witness | None:
    """None for a row that no longer works once it is plain data, such as one with dates."""
    try:
        witness = {"kind": source.modality.name, "item": source.modality.to_witness(source.load(0), feeder)}
        return {**witness, **_observe(model, feeder, witness, output)}
    except (ValueError, TypeError):
        return None


def require_same(witness: Witness | None, model: nn.Module, feeder: Feeder, output: str) -> None:
    # With no preprocess, pictures and text are refused anyway, and model-ready tensors may be given.
    if witness is None or (feeder.preprocess is None and witness["kind"] in ("picture", "text")):
        return
    remedy = "Load them with the model and the preprocess= that they were saved with, or make a new ConceptExplainer."
    try:
        seen = _observe(model, feeder, witness, output)
    except (ValueError, TypeError) as error:
        raise ValueError(f"These CAVs were fitted with another model or preprocess. {remedy} ({error})") from error
    for key, what in (("input", "with another preprocess"), ("logits", "on another model, though with these weights")):
        if not close(torch.tensor(seen[key]), torch.tensor(witness[key]), _TOLERANCE):
            raise ValueError(f"These CAVs were fitted {what}. {remedy}")


def _observe(model: nn.Module, feeder: Feeder, witness: Witness, output: str) -> dict[str, Any]:
    modality = next(modality for modality in MODALITIES if modality.name == witness["kind"])
    item = modality.from_witness(witness["item"], feeder)
    feeder = Feeder() if modality.model_ready else replace(feeder)
    network = Network(model, feeder, Source.of("the saved file", modality, Store([item]), ["witness"]), output, None)
    values = main_input(network.probes[0]).double().flatten()
    summary = torch.stack([part.mean() for part in values.tensor_split(min(48, len(values)))])
    return {"input": summary.tolist(), "logits": network.probe_logits[0].tolist()}
