"""Any classifier, seen from outside: inputs in, logits out."""

import inspect

from torch import nn

from icswidget.inputs.sources import Source
from icswidget.models.bound import ModelSetup
from icswidget.models.boxes.base import BlackBox
from icswidget.models.boxes.function import FunctionBox
from icswidget.models.boxes.module import ModuleBox
from icswidget.models.classes import names_for


def box_of(setup: ModelSetup, source: Source) -> BlackBox:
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
        return ModuleBox(model, setup, source)
    return FunctionBox(model, setup, source)


def open_box(setup: ModelSetup, source: Source) -> BlackBox:
    box = box_of(setup, source)
    class_names = box.output_names if setup.class_names is None else setup.class_names
    box.names = names_for(getattr(box, "model", setup.module), class_names, box.classes)
    box.check_repeatable(source, setup.batch_size)
    return box
