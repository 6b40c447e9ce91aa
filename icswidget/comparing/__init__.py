"""LIME against SHAP, judged by the REVEL metrics."""
