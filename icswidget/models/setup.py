"""From the arguments that say what the model is, to a `Model`. Every entry point starts here."""

import inspect
import itertools
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.data.layouts import check_modality
from icswidget.data.packing import Arguments
from icswidget.data.preprocessor import Preprocessor
from icswidget.models.backends.low_precision import PRECISIONS
from icswidget.models.classes import declared_names
from icswidget.models.estimators import as_classifier
from icswidget.models.function_model import FunctionModel
from icswidget.models.huggingface import unpack_pipeline
from icswidget.models.model import Model
from icswidget.models.module_copy import is_script, plain_torch, unwrap
from icswidget.models.onnx_session import as_function
from icswidget.models.outputs import OUTPUTS
from icswidget.models.reading import BOTH_SIDES, ModelArguments
from icswidget.models.torch_model import ModelSetup, TorchModel
from icswidget.support.checks import choice, nearest


def open_model(setup: ModelSetup, dataset: Dataset) -> Model:
    """Run the model on the dataset's first items, to learn how it is fed and read, and whether it repeats itself."""
    model = wrap_model(setup, dataset)
    model.check_repeatable(dataset)
    return model


def bind_model(setup: ModelSetup, dataset: Dataset) -> Model:
    """As `open_model`, for a model that is kept: its version is recorded at once, and the setup can be bound again."""
    if isinstance(setup.module, nn.Module):
        return setup.bind(dataset)
    model = open_model(replace(setup, preprocessor=replace(setup.preprocessor)), dataset)
    _ = model.version
    return model


def wrap_model(setup: ModelSetup, dataset: Dataset) -> Model:
    """Choose the kind of `Model`, and make one."""
    model = setup.module
    if inspect.ismethod(model) and hasattr(model.__self__, "predict_proba") and hasattr(model.__self__, "fit"):
        if model.__name__ == "predict":
            raise ValueError("predict returns labels, and explanations need probabilities. Pass the classifier itself.")
        if model.__name__ == "predict_proba":
            model = model.__self__  # it knows its columns and classes
    if not callable(model) and not hasattr(model, "predict_proba"):
        raise TypeError(
            "model must be a torch module, a function, an ONNX Runtime session, or a classifier with predict_proba, "
            f"not {type(model).__name__}. "
            "CalibratedClassifierCV gives probabilities to one that has none. "
            'To intervene on a regression, pass model.predict with output="raw".'
        )
    if isinstance(model, nn.Module):
        return TorchModel(setup, dataset)
    return FunctionModel(model, setup, dataset)


def set_up(
    model: Any,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    batch_size: int | None = None,
    modality: Any = None,
    precision: str = "auto",
) -> ModelSetup:
    choice("precision", precision, PRECISIONS)
    choice("output", output, OUTPUTS)
    check_modality(modality)
    if class_names is not None and not isinstance(class_names, Mapping):
        class_names = declared_names(None, class_names)
    model = as_function(as_classifier(model))
    model, preprocess, output = unpack_pipeline(model, preprocess, class_names, output)
    if isinstance(model, nn.Module):
        _require_weights(model)
    arguments = _arguments_of(model, class_names)
    if isinstance(modality, Mapping):
        _require_known_inputs(modality, arguments, preprocess)
    preprocessor = Preprocessor(preprocess, arguments=arguments, modality=modality)
    with_trial = replace(arguments, trial=_trial_of(model, preprocessor, batch_size))
    preprocessor = replace(preprocessor, arguments=with_trial)
    return ModelSetup(model, preprocessor, class_names, output, batch_size, precision=precision)


def _trial_of(
    model: Any, preprocessor: Preprocessor, batch_size: int | None
) -> Callable[[Dataset], torch.Tensor | None]:
    """Make the function that gives the model's outputs for a dataset, or None if it cannot run on it."""
    # A result's previews keep the preprocessor, and must not keep the model's weights with it.
    get_model = weakref.ref(model) if isinstance(model, nn.Module) else lambda kept=model: kept

    def trial(dataset: Dataset) -> torch.Tensor | None:
        with suppress(ValueError, TypeError), plain_torch():
            keeping_padding = replace(preprocessor, reads_padding=BOTH_SIDES)
            setup = ModelSetup(get_model(), keeping_padding, None, "raw", batch_size)
            return torch.from_numpy(wrap_model(setup, dataset).logits_of(dataset))
        return None

    return trial


def _arguments_of(model: Any, class_names: Any) -> ModelArguments:
    names = declared_names(model, class_names) or ()
    if not isinstance(model, nn.Module):
        is_estimator = hasattr(getattr(model, "__self__", model), "predict_proba") or not callable(model)
        function = (lambda rows: None) if is_estimator else model
        return replace(ModelArguments.of(_signature(function)), class_names=names)
    module = unwrap(model)
    signature = _scripted_signature(module) if is_script(module) else _signature(module.forward)
    convolution = next((layer for layer in module.modules() if isinstance(layer, nn.Conv2d)), None)
    return replace(
        ModelArguments.of(signature),
        conventional=hasattr(module, "main_input_name"),
        class_names=names,
        channels=convolution.in_channels if convolution else None,
    )


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # a function written in C may have none
        return inspect.signature(lambda *args, **kwargs: None)


def _scripted_signature(module: Any) -> inspect.Signature:
    parameters = []
    for argument in module.forward.schema.arguments[1:]:
        default = argument.default_value if argument.has_default_value() else inspect.Parameter.empty
        parameters.append(inspect.Parameter(argument.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default))
    return inspect.Signature(parameters)


def _require_known_inputs(modality: Mapping[str, str], arguments: Arguments, preprocess: Any) -> None:
    if arguments.takes_any_name:
        return
    known = list(arguments.names)
    if isinstance(preprocess, Mapping):
        known.extend(preprocess)
    for name in modality:
        if name not in known:
            raise ValueError(f"modality names {name!r}, which the model does not take. {nearest(name, known)}")


def _require_weights(model: nn.Module) -> None:
    for name, tensor in itertools.chain(model.named_parameters(), model.named_buffers()):
        if tensor.is_meta:
            raise ValueError(
                f"The model's {name!r} is on the meta device: it is offloaded, or was never loaded, and holds no "
                "values. Load the whole model onto one device, with no device_map or offloading."
            )
