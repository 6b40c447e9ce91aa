"""A torch model's last linear layer: finding it, reading what enters it, and a copy of the model with another."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.data.samples import Sample, main_input, stack
from icswidget.effects.runner import Runner
from icswidget.models.module_copy import named
from icswidget.models.network import Network
from icswidget.models.torch_model import ModelSetup, TorchModel
from icswidget.repairing.refit import Correction, Readings
from icswidget.support.limits import require_memory
from icswidget.support.statistics import Array

_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
# From (inputs, positions, features). A layer that runs at every position may be pooled afterwards.
_POOLINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "mean": lambda values: values.mean(1),
    "last": lambda values: values[:, -1],
    "first": lambda values: values[:, 0],
}
_TOLERANCE = 1e-3  # of the largest logit, by which any may differ from what the layer gives
_VERIFYING_TOLERANCE = 0.05  # the same in the new model, whose weights may be rounded to half precision


def refusal(cause: str) -> ValueError:
    return ValueError(
        f"A repair changes the last linear layer of a PyTorch model, and {cause}. Instead, mend the training data as "
        "the audit's flag says, and train again. ics.check works on any model, and will tell whether that helped."
    )


class FeatureModel(TorchModel):
    """Its outputs are a model's logits, followed by the features that enter that model's last layer."""

    def __init__(self, model: TorchModel) -> None:
        vars(self).update(vars(model.without_heads()))
        self.layer_name = _last_layer(self.network, model.setup.module)
        self.layer = cast(nn.Linear, dict(named(self.network.module))[self.layer_name])
        self.outputs = model.classes
        self.classes = model.classes + self.layer.weight.shape[1]
        if len(self.layer.weight) not in (self.outputs, 1 if self.adapter.exclusive and self.outputs == 2 else None):
            raise refusal(f"this one's outputs are not those of {self._layer_words}")
        logits, entering = self._both(stack(self.network.probes))
        self._pooling = min(_POOLINGS, key=lambda name: self._miss(logits, _POOLINGS[name](entering)))

    @property
    def _layer_words(self) -> str:
        return f"the layer {self.layer_name or type(self.layer).__name__!r}"

    def _both(self, batch: Sample) -> tuple[torch.Tensor, torch.Tensor]:
        """Give the logits, and what enters the layer as (inputs, positions, features)."""
        rows = len(main_input(batch))
        seen: list[torch.Tensor] = []
        with self.layer.register_forward_pre_hook(
            lambda _, args, kwargs: seen.append([*args, *kwargs.values()][0].clone()), with_kwargs=True
        ):
            logits = self.network.logits(batch, self._running)
        if len(seen) != 1 or len(seen[0]) != rows:
            raise refusal(f"{self._layer_words} does not run just once on each input")
        entering = seen[0].movedim(1, -1) if isinstance(self.layer, _CONVOLUTIONS) else seen[0]
        return logits.cpu().double(), entering.reshape(rows, -1, entering.shape[-1]).cpu().double()

    def _run_batch(self, batch: Sample) -> torch.Tensor:
        logits, entering = self._both(batch)
        return torch.cat([logits, _POOLINGS[self._pooling](entering)], 1)

    def _own_logits(self, features: Array) -> Array:
        """Give what the layer makes of these. One logit t is a binary model's (-t/2, t/2)."""
        values = features @ self.layer.weight.flatten(1).cpu().double().numpy().T
        if self.layer.bias is not None:
            values += self.layer.bias.cpu().double().numpy()
        return values if values.shape[1] == self.outputs else values * [-0.5, 0.5]

    def _miss(self, logits: torch.Tensor, features: torch.Tensor) -> float:
        return float(np.abs(_centred(self, self._own_logits(features.numpy()) - logits.numpy())).max())

    def scale_of(self, readings: Readings) -> float:
        """Give the factor from the layer's outputs to the logits, which a temperature makes other than 1."""
        both = self._own_logits(readings.features), readings.logits.astype(float)
        own, real = (_centred(self, logits - logits.mean(0)) for logits in both)
        scale = float((own * real).sum() / max((own**2).sum(), 1e-30))
        tolerance = max(_TOLERANCE, 4 * self.rounding) * max(1.0, np.abs(readings.logits).max())
        if not scale > 0 or np.abs(scale * own - real).max() > tolerance:
            raise refusal(f"this one's outputs do not follow those of {self._layer_words} in a straight line")
        return scale

    def in_layer_terms(self, correction: Correction, scale: float) -> tuple[Array, Array]:
        """Give what must be added to the layer's weights and bias, for the logits to be corrected."""
        is_one_logit = len(self.layer.weight) < self.outputs
        weights, bias = (np.diff(values, axis=0) if is_one_logit else values for values in correction)
        return weights / scale, bias / scale


def _centred(model: TorchModel, logits: Array) -> Array:
    """Classes that exclude one another keep their probabilities when all the logits move alike."""
    return logits - logits.mean(1, keepdims=True) if model.adapter.exclusive else logits


def _last_layer(network: Network, original: nn.Module) -> str:
    """Give the name of the layer that makes the logits, if its weights are its own and can be written."""
    classifier = network.trace.classifier
    name = classifier.id[0] if classifier else ""
    layer: Any = dict(named(original))[name]
    is_pointwise = isinstance(layer, _CONVOLUTIONS) and layer.weight[0, 0].numel() == layer.groups == 1
    if not isinstance(layer, nn.Linear) and not is_pointwise:
        raise refusal("this one does not end in an nn.Linear that can be reached")
    weight = layer._parameters.get("weight")
    if weight is None or not weight.is_floating_point():
        raise refusal(f"the weights of the layer {name!r} are quantised or computed")
    others = (module for module in original.modules() if module is not layer)
    if any(weight is own for module in others for own in module.parameters(recurse=False)):
        raise refusal(f"the layer {name!r} shares its weights with another layer")
    return name


class ModelCopy:
    """A whole copy of the user's model, which shares no tensor with it."""

    def __init__(self, original: nn.Module, layer: str) -> None:
        size = sum(tensor.nbytes for tensor in original.parameters() if tensor.is_cpu)
        require_memory(size, "A copy of the model", "Free some memory.")
        try:
            self.module = copy.deepcopy(original)
        except (RuntimeError, TypeError) as error:
            raise ValueError(
                f"A repair returns a copy of the model, and copy.deepcopy failed on it: {error}. Pass a model that is "
                "freshly built and loaded, with no outputs, locks or open files among its attributes."
            ) from error
        self._layer: Any = dict(named(self.module))[layer]

    def correct(self, weights: Array, bias: Array) -> dict[str, Array]:
        """Add these to the layer's own, and give the entries of the state dict that have changed."""
        changes = {id(self._layer.weight): weights, id(self._layer.bias): bias}
        entries = {}
        for key, parameter in self.module.named_parameters(remove_duplicate=False):
            if (change := changes.pop(id(parameter), None)) is not None:
                parameter.copy_(parameter.cpu().double() + torch.from_numpy(change).reshape(parameter.shape))
                entries[key] = parameter.cpu().double().numpy(force=True).copy()
        return entries

    def verify(self, setup: ModelSetup, examples: Dataset, expected: Array) -> None:
        """A forward pass may reach the old weights some other way, or use the new ones for something else too."""
        model = TorchModel(replace(setup, module=self.module), examples)
        actual = np.concatenate([prediction.logits for prediction in Runner(model).predictions(examples)])
        miss = _centred(model, actual - expected)
        if np.abs(miss).max() > _VERIFYING_TOLERANCE * max(1.0, np.abs(expected).max()):
            raise refusal("a copy of this one does not answer as its new weights say that it should")
