"""From whatever classifier the user gave, to a `Model`."""

import inspect

from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.models.function_model import FunctionModel
from icswidget.models.model import Model
from icswidget.models.torch_model import ModelSetup, TorchModel


def open_model(setup: ModelSetup, dataset: Dataset) -> Model:
    """Run the model on the dataset's first items, to learn how it is fed and read, and whether it repeats itself."""
    model = wrap_model(setup, dataset)
    model.check_repeatable(dataset)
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
