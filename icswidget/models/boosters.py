"""The boosters that `lightgbm.train` and `xgboost.train` return, as scikit-learn classifiers."""

import json
from typing import Any

import numpy as np

_OF_CLASSES = ("binary", "multiclass", "cross_entropy", "binary:logistic", "multi:softprob")


def as_classifier(model: Any) -> Any:
    """Any other model is returned as it is."""
    library = type(model).__module__.partition(".")[0]
    return (
        _Booster(model, library) if type(model).__name__ == "Booster" and library in ("lightgbm", "xgboost") else model
    )


class _Booster:
    def __init__(self, booster: Any, library: str) -> None:
        self.booster_, self._is_light = booster, library == "lightgbm"
        if self._is_light:
            objective, names = booster.dump_model(num_iteration=1).get("objective", "custom"), booster.feature_name()
        else:
            objective, names = json.loads(booster.save_config())["learner"]["objective"]["name"], booster.feature_names
            self.feature_types = booster.feature_types
        if objective.split()[0] not in _OF_CLASSES:
            raise ValueError(
                f"This booster's objective, {objective!r}, does not give the probabilities of exclusive classes. "
                "Pass a function that calls it, and say what that returns with output=."
            )
        if names:
            self.feature_names_in_ = np.array(names)

    def predict_proba(self, rows: Any) -> Any:
        found = self.booster_.predict(rows) if self._is_light else self.booster_.inplace_predict(rows)
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found
