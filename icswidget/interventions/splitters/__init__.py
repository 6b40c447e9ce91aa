"""How each kind of example is split into the features that LIME and SHAP remove."""
