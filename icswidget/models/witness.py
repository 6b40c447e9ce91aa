"""One item, with what `preprocess` and the model made of it. Saved with CAVs, it shows that both are still the same."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

from icswidget.inputs.feeder import Feeder, main_input
from icswidget.inputs.sources import Source
from icswidget.models.network import Network, close

Witness = dict[str, Any]
_TOLERANCE = 0.02  # allows for another device, or another library's resizing


def witness_of(model: nn.Module, feeder: Feeder, source: Source, output: str) -> Witness | None:
    """None for a row that no longer works once it is plain data, such as one with dates."""
    item = source.load(0)
    if isinstance(item, Image.Image):
        item = list(item.size)
    elif isinstance(item, pd.DataFrame):
        item = json.loads(feeder.align(item, source.describe(0)).to_json(orient="values", date_format="iso"))
    elif not isinstance(item, str):
        item = {key: _storable(value) for key, value in (item if isinstance(item, dict) else {"": item}).items()}
    witness = {"kind": source.kind, "item": item}
    try:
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


def _storable(tensor: torch.Tensor) -> Any:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy()


def _observe(model: nn.Module, feeder: Feeder, witness: Witness, output: str) -> dict[str, Any]:
    kind, item = witness["kind"], witness["item"]
    if kind == "picture":
        item = _waves(*item)
    elif kind == "table":
        item = pd.DataFrame(item, columns=feeder.columns)
    feeder = Feeder() if kind == "tensor" else replace(feeder)
    network = Network(model, feeder, Source("the saved file", kind, [item], ["witness"]), output, None)
    values = main_input(network.probes[0]).double().flatten()
    summary = torch.stack([part.mean() for part in values.tensor_split(min(48, len(values)))])
    return {"input": summary.tolist(), "logits": network.probe_logits[0].tolist()}


def _waves(width: int, height: int) -> Image.Image:
    """A smooth picture, which differs by channel and by place."""
    x, y = np.meshgrid(np.linspace(0, 1, 64), np.linspace(0, 1, 64))
    planes = [np.sin(5 * x + 2 * y), np.cos(7 * y), 2 * x * y - 1]
    return Image.fromarray((127 + 120 * np.dstack(planes)).astype(np.uint8)).resize((width, height))
