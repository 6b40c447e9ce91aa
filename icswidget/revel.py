"""LIME against SHAP, judged by the REVEL metrics."""

from icswidget.api.evaluate import evaluate, sweep
from icswidget.api.revel_result import RevelResult
from icswidget.comparing.explanations import Explanation
from icswidget.comparing.methods import LeverageShap, Lime, Method, RevelLime, RevelShap, Shap
from icswidget.interventions.features import Columns, Grid, Superpixels, Words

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
