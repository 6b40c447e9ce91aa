"""LIME against SHAP, judged by the REVEL metrics."""

from icswidget.comparing.evaluation import evaluate, sweep
from icswidget.comparing.explanation import Explanation
from icswidget.comparing.methods import LeverageShap, Lime, Method, RevelLime, RevelShap, Shap
from icswidget.comparing.result import RevelResult
from icswidget.data.masking import Columns, Grid, Superpixels, Words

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
