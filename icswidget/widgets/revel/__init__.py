"""The widget that compares LIME and SHAP. js/src/revel draws it."""
