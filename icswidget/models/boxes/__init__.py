"""Any classifier, seen from outside: inputs in, logits out."""

import inspect

from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.models.boxes.module import ModuleBox
from icswidget.models.classes import names_for
from icswidget.models.function_model import FunctionModel
from icswidget.models.model import Model
from icswidget.models.torch_model import ModelSetup


def box_of(setup: ModelSetup, dataset: Dataset) -> Model:
    model = setup.module
    if inspect.ismethod(model) and hasattr(model.__self__, "predict_proba") and hasattr(model.__self__, "fit"):
        if model.__name__ == "predict":
            raise ValueError("predict returns labels, and explanations need probabilities. Pass the classifier itself.")
        model = model.__self__ if model.__name__ == "predict_proba" else model  # it knows its columns and classes
    if not callable(model) and not hasattr(model, "predict_proba"):
        raise TypeError(
            "model must be a torch module, a function, an ONNX Runtime session, or a classifier with predict_proba, "
            f"not {type(model).__name__}. "
            "CalibratedClassifierCV gives probabilities to one that has none. "
            'To intervene on a regression, pass model.predict with output="raw".'
        )
    if isinstance(model, nn.Module):
        return ModuleBox(model, setup, dataset)
    return FunctionModel(model, setup, dataset)


def open_model(setup: ModelSetup, dataset: Dataset) -> Model:
    box = box_of(setup, dataset)
    class_names = box.output_names if setup.class_names is None else setup.class_names
    box.class_names = names_for(getattr(box, "model", setup.module), class_names, box.classes)
    box.check_repeatable(dataset, setup.batch_size)
    return box
