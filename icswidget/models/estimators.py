"""What a fitted scikit-learn estimator shows of its columns, and of how fine its probabilities are."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np


def _wrapped(estimator: Any) -> Iterator[Any]:
    """The fitted estimators inside it that are given its own rows, as in a vote, a calibration or a search."""
    if isinstance(estimator, Mapping):  # a `preprocess` for each input
        yield from estimator.values()
    attributes = getattr(estimator, "__dict__", {})
    for name in ("calibrated_classifiers_", "estimators_") * (not hasattr(estimator, "estimators_features_")):
        yield from attributes[name] if isinstance(attributes.get(name), list) else ()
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
        return {
            column if isinstance(column, str) else _chosen(estimator, chosen)[column]
            for _, inner, chosen in estimator.transformers_
            for column in coded_columns(inner)
        }
    steps = [step for _, step in estimator.steps] if hasattr(estimator, "named_steps") else []
    if any(hasattr(step, "categories_") for step in (estimator, *steps)):
        return set(_own_columns(estimator))
    if (positions := _declared_categories(estimator)) is not None:
        return positions
    # A later step sees what the earlier ones made of the columns, so only its names can be the user's.
    later = {column for step in steps[1:] for column in coded_columns(step) if isinstance(column, str)}
    return later.union(*map(coded_columns, [*steps[:1], *_wrapped(estimator)]))


def _declared_categories(estimator: Any) -> set[Any] | None:
    """Those of the gradient-boosted trees of scikit-learn, CatBoost, XGBoost and LightGBM."""
    columns = _own_columns(estimator)
    if (flags := getattr(estimator, "is_categorical_", None)) is not None:
        return {columns[i] for i in np.flatnonzero(flags)}
    if hasattr(estimator, "get_cat_feature_indices"):
        return set(estimator.get_cat_feature_indices())
    if types := getattr(estimator, "feature_types", None):
        return {i for i, kind in enumerate(types) if kind == "c"}
    if (booster := getattr(estimator, "booster_", None)) is not None and hasattr(booster, "dump_model"):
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
        return None if None in counts else sum(filter(None, counts)) or None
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
    found: dict[Any, list[Any]] = {}
    for inner in parts or _wrapped(estimator):  # each of a calibration's models saw only some of the rows
        for name, categories in known_categories(inner).items():
            found[name] = list(dict.fromkeys([*found.get(name, ()), *categories]))
    return found


def expected_columns(estimator: Any, given: Iterable[Any]) -> list[Any] | None:
    """The columns that it was fitted to, in its order and as the user's table spells them.

    LightGBM keeps names as text with underscores for spaces, and makes some up for an array, as CatBoost does.
    """
    names = getattr(estimator, "feature_names_in_", None)
    prefix = "Column_"
    if names is None and hasattr(estimator, "get_cat_feature_indices"):
        names, prefix = estimator.feature_names_, ""
    if names is None or list(names) == [f"{prefix}{i}" for i in range(len(names))]:
        return None
    spellings = {str(column).replace(" ", "_"): column for column in given} | {column: column for column in given}
    return [spellings.get(name, name) for name in np.asarray(names).tolist()]
