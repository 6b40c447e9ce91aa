"""What a fitted scikit-learn estimator shows of its columns and its probabilities, and boosters as such estimators."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

_OBJECTIVES_OF_CLASSES = ("binary", "multiclass", "cross_entropy", "binary:logistic", "multi:softprob")


def _wrapped(estimator: Any) -> Iterator[Any]:
    """The fitted estimators inside it that are given its own rows, as in a vote, a calibration or a search."""
    if isinstance(estimator, Mapping):  # a `preprocess` for each input
        yield from estimator.values()
    attributes = getattr(estimator, "__dict__", {})
    if not hasattr(estimator, "estimators_features_"):  # as in bagging, whose members get some of the columns
        for name in ("calibrated_classifiers_", "estimators_"):
            if isinstance(attributes.get(name), list):
                yield from attributes[name]
    yield from (attributes[name] for name in ("best_estimator_", "estimator_", "estimator") if name in attributes)
    yield from (inner for _, inner in attributes.get("transformer_list", ()))


def _own_columns(estimator: Any) -> list[Any]:
    """Names, or positions if it was fitted to an array."""
    names = getattr(estimator, "feature_names_in_", None)
    return list(range(getattr(estimator, "n_features_in_", 0)) if names is None else names)


def _chosen(transformer: Any, chosen: Any) -> list[Any]:
    """The columns that a `ColumnTransformer` hands to one of its parts, which may be names, positions or a mask."""
    if np.asarray(chosen).dtype.kind in "OU" and not isinstance(chosen, slice):
        return np.atleast_1d(chosen).tolist()
    return np.atleast_1d(np.array(_own_columns(transformer))[chosen]).tolist()


def coded_columns(estimator: Any) -> set[Any]:
    """The columns that a model or a transformer takes for categories: by name, or as numbers by position."""
    if hasattr(estimator, "transformers_"):
        coded = set()
        for _, inner, chosen in estimator.transformers_:
            for column in coded_columns(inner):
                coded.add(column if isinstance(column, str) else _chosen(estimator, chosen)[column])
        return coded
    steps = [step for _, step in estimator.steps] if hasattr(estimator, "named_steps") else []
    if any(hasattr(step, "categories_") for step in (estimator, *steps)):
        return set(_own_columns(estimator))
    if (positions := _declared_categories(estimator)) is not None:
        return positions
    # A later step sees what the earlier ones made of the columns, so only its names can be the user's.
    later = set[Any]().union(*map(coded_columns, steps[1:]))
    names = {column for column in later if isinstance(column, str)}
    return names.union(*map(coded_columns, [*steps[:1], *_wrapped(estimator)]))


def _declared_categories(estimator: Any) -> set[Any] | None:
    """Those of the gradient-boosted trees of scikit-learn, CatBoost, XGBoost and LightGBM."""
    columns = _own_columns(estimator)
    if (flags := getattr(estimator, "is_categorical_", None)) is not None:
        return {columns[i] for i in np.flatnonzero(flags)}
    if hasattr(estimator, "get_cat_feature_indices"):
        return set(estimator.get_cat_feature_indices())
    if types := getattr(estimator, "feature_types", None):
        return {i for i, kind in enumerate(types) if kind == "c"}
    booster: Any = getattr(estimator, "booster_", None)
    if hasattr(booster, "dump_model"):
        described = booster.dump_model(num_iteration=1)["feature_infos"]
        return {i for i, name in enumerate(booster.feature_name()) if described.get(name, {}).get("values")}
    return None


def count_votes(estimator: Any) -> int | None:
    """Among how many trees or neighbours a classifier shares its probability. A lone tree has its training rows."""
    attributes = getattr(estimator, "__dict__", {})
    if hasattr(estimator, "named_steps"):
        return count_votes(estimator.steps[-1][1])
    if "best_estimator_" in attributes:
        return count_votes(attributes["best_estimator_"])
    if not hasattr(estimator, "predict_proba"):
        return None
    if "tree_" in attributes:
        return int(estimator.tree_.n_node_samples[0])
    if "n_samples_fit_" in attributes:
        return int(attributes.get("n_neighbors") or attributes["n_samples_fit_"])
    if isinstance(attributes.get("estimators_"), list) and "final_estimator_" not in attributes:
        counts = [_votes_of_member(member) for member in attributes["estimators_"]]
        if None in counts:
            return None
        return sum(filter(None, counts)) or None
    if "estimator_" in attributes or type(estimator).__name__ == "FrozenEstimator":
        return count_votes(attributes.get("estimator_", attributes.get("estimator")))
    return None


def _votes_of_member(member: Any) -> int | None:
    casts_one = hasattr(member, "tree_") or not hasattr(member, "predict_proba")
    return 1 if casts_one else count_votes(member)


def known_categories(estimator: Any) -> dict[Any, list[Any]]:
    """By column, the categories that a pipeline's or a transformer's encoders were fitted to."""
    if hasattr(estimator, "categories_"):
        return dict(zip(getattr(estimator, "feature_names_in_", ()), map(list, estimator.categories_), strict=False))
    if hasattr(estimator, "named_steps"):  # only the first step speaks of the user's values
        return known_categories(estimator.steps[0][1])
    parts = [inner for _, inner, _ in estimator.transformers_] if hasattr(estimator, "transformers_") else []
    by_column: dict[Any, list[Any]] = {}
    for inner in parts or _wrapped(estimator):  # each of a calibration's models saw only some of the rows
        for name, categories in known_categories(inner).items():
            by_column[name] = list(dict.fromkeys([*by_column.get(name, ()), *categories]))
    return by_column


def expected_columns(estimator: Any, columns: Iterable[Any]) -> list[Any] | None:
    """The columns that it was fitted to, in its order and as the user's table spells them.

    LightGBM keeps names as text with underscores for spaces, and makes some up for an array, as CatBoost does.
    """
    names = getattr(estimator, "feature_names_in_", None)
    prefix = "Column_"
    if names is None and hasattr(estimator, "get_cat_feature_indices"):
        names, prefix = estimator.feature_names_, ""
    if names is None or list(names) == [f"{prefix}{i}" for i in range(len(names))]:
        return None
    spellings = {str(column).replace(" ", "_"): column for column in columns} | {column: column for column in columns}
    return [spellings.get(name, name) for name in np.asarray(names).tolist()]


def has_independent_labels(estimator: Any) -> bool:
    """Whether it was fitted to multi-hot labels."""
    inner = getattr(estimator, "_final_estimator", getattr(estimator, "best_estimator_", None))
    if inner is not None:
        return has_independent_labels(inner)
    sigmoids = getattr(estimator, "out_activation_", None) == "logistic" and estimator.n_outputs_ > 1
    return sigmoids or bool(getattr(estimator, "multilabel_", False)) or _has_binary_outputs(estimator)


def _has_binary_outputs(estimator: Any) -> bool:
    """Whether it has a classifier of 0 and 1 for each label, as forests, chains and `MultiOutputClassifier` do."""
    classes = getattr(estimator, "classes_", None)
    return isinstance(classes, list) and all(np.ndim(own) == 1 and set(own) <= {0, 1} for own in classes)


def joined_outputs(estimator: Any, scores: Any) -> Any:
    """Such an estimator may return an array for each label. Give one, of the probability that each label is on."""
    if not isinstance(scores, list) or not _has_binary_outputs(estimator):
        return scores
    pairs = zip(scores, estimator.classes_, strict=True)
    return np.column_stack([probabilities @ np.asarray(classes, float) for probabilities, classes in pairs])


def as_classifier(model: Any) -> Any:
    """Wrap a booster from `lightgbm.train` or `xgboost.train`. Any other model is returned as it is."""
    library = type(model).__module__.partition(".")[0]
    if type(model).__name__ == "Booster" and library in ("lightgbm", "xgboost"):
        return _Booster(model, library)
    return model


class _Booster:
    """A booster with the attributes of a scikit-learn classifier."""

    def __init__(self, booster: Any, library: str) -> None:
        self.wrapped = self.booster_ = booster
        self._is_light = library == "lightgbm"
        if self._is_light:
            objective = booster.dump_model(num_iteration=1).get("objective", "custom")
            names = booster.feature_name()
        else:
            objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
            names = booster.feature_names
            self.feature_types = booster.feature_types
        if objective.split()[0] not in _OBJECTIVES_OF_CLASSES:
            raise ValueError(
                f"This booster's objective, {objective!r}, does not give the probabilities of exclusive classes. "
                "Pass a function that calls it, and say what that returns with output=."
            )
        if names:
            self.feature_names_in_ = np.array(names)

    def predict_proba(self, rows: Any) -> Any:
        scores = self.booster_.predict(rows) if self._is_light else self.booster_.inplace_predict(rows)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
