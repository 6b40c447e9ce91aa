"""LIME against SHAP, judged by the REVEL metrics."""

from icswidget.inputs.masking import Columns, Grid, Superpixels, Words
from icswidget.revel.evaluation import evaluate, sweep
from icswidget.revel.explanation import Explanation
from icswidget.revel.methods import LeverageShap, Lime, Method, RevelLime, RevelShap, Shap
from icswidget.revel.result import RevelResult

__all__ = [
    "Columns",
    "Explanation",
    "Grid",
    "LeverageShap",
    "Lime",
    "Method",
    "RevelLime",
    "RevelResult",
    "RevelShap",
    "Shap",
    "Superpixels",
    "Words",
    "evaluate",
    "sweep",
]
