"""From the arguments that say what the model is, to a `ModelSetup`. Every entry point starts here."""

import inspect
import itertools
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from icswidget.data.arguments import Arguments, arguments_of
from icswidget.data.dataset import Dataset
from icswidget.data.layouts import check_modality
from icswidget.data.padding import BOTH_SIDES
from icswidget.data.preprocessor import Preprocessor
from icswidget.models.boosters import as_classifier
from icswidget.models.boxes import box_of
from icswidget.models.classes import declared_names
from icswidget.models.outputs import OUTPUTS
from icswidget.models.pipelines import unpack_pipeline
from icswidget.models.private import is_script, plain_torch, unwrap
from icswidget.models.sessions import as_function
from icswidget.models.torch_model import ModelSetup
from icswidget.support.checks import choice, nearest


def set_up(
    model: Any,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    batch_size: int | None = None,
    modality: Any = None,
) -> ModelSetup:
    choice("output", output, OUTPUTS)
    check_modality(modality)
    if class_names is not None and not isinstance(class_names, Mapping):
        class_names = declared_names(None, class_names)
    model, preprocess, output = unpack_pipeline(as_function(as_classifier(model)), preprocess, class_names, output)
    if isinstance(model, nn.Module):
        _require_weights(model)
    arguments = _arguments(model, class_names)
    if isinstance(modality, Mapping) and not arguments.takes_any_name:
        known = [*arguments.names, *(preprocess if isinstance(preprocess, Mapping) else ())]
        if unknown := [name for name in modality if name not in known]:
            raise ValueError(
                f"modality names {unknown[0]!r}, which the model does not take. {nearest(unknown[0], known)}"
            )
    preprocessor = Preprocessor(preprocess, arguments=arguments, modality=modality)
    # A result's previews keep the feeder, and must not keep the model's weights with it.
    held = weakref.ref(model) if isinstance(model, nn.Module) else lambda kept=model: kept

    def trial(dataset: Dataset) -> torch.Tensor | None:
        with suppress(ValueError, TypeError), plain_torch():
            as_given = replace(preprocessor, reads_padding=BOTH_SIDES)
            box = box_of(ModelSetup(held(), as_given, None, "raw", batch_size), dataset)
            return torch.from_numpy(box.logits_of(dataset))
        return None

    trying = replace(preprocessor, arguments=replace(arguments, trial=trial))
    return ModelSetup(model, trying, class_names, output, batch_size)


def _arguments(model: Any, class_names: Any) -> Arguments:
    names = declared_names(model, class_names) or ()
    if not isinstance(model, nn.Module):
        estimator = hasattr(getattr(model, "__self__", model), "predict_proba") or not callable(model)
        return replace(arguments_of(_signature((lambda rows: None) if estimator else model)), class_names=names)
    module = unwrap(model)
    arguments = arguments_of(_scripted_signature(module) if is_script(module) else _signature(module.forward))
    first = next((layer for layer in module.modules() if isinstance(layer, nn.Conv2d)), None)
    channels = first.in_channels if first else None
    return replace(arguments, conventional=hasattr(module, "main_input_name"), class_names=names, channels=channels)


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # a function written in C may have none
        return inspect.signature(lambda *args, **kwargs: None)


def _scripted_signature(module: Any) -> inspect.Signature:
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    return inspect.Signature(
        [
            inspect.Parameter(one.name, kind, default=one.default_value if one.has_default_value() else empty)
            for one in module.forward.schema.arguments[1:]
        ]
    )


def _require_weights(model: nn.Module) -> None:
    for name, tensor in itertools.chain(model.named_parameters(), model.named_buffers()):
        if tensor.is_meta:
            raise ValueError(
                f"The model's {name!r} is on the meta device: it is offloaded, or was never loaded, and holds no "
                "values. Load the whole model onto one device, with no device_map or offloading."
            )
