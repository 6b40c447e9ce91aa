"""What a fitted scikit-learn estimator shows of its columns."""

from typing import Any


def coded_columns(estimator: Any) -> set[Any]:
    """The columns, by name, that a pipeline or a transformer encodes as categories."""
    if hasattr(estimator, "transformers_"):
        return set().union(*(coded_columns(inner) for _, inner, _ in estimator.transformers_))
    if hasattr(estimator, "best_estimator_"):
        return coded_columns(estimator.best_estimator_)
    steps = [step for _, step in estimator.steps] if hasattr(estimator, "named_steps") else []
    names = getattr(estimator, "feature_names_in_", ())
    if any(hasattr(step, "categories_") for step in (estimator, *steps)):
        return set(names)
    if (flags := getattr(estimator, "is_categorical_", None)) is not None:
        return {name for name, flag in zip(names, flags, strict=False) if flag}
    return set().union(*map(coded_columns, steps))


def known_categories(estimator: Any) -> dict[Any, list[Any]]:
    """By column, the categories that a pipeline's or a transformer's encoders were fitted to."""
    if hasattr(estimator, "categories_"):
        return dict(zip(getattr(estimator, "feature_names_in_", ()), map(list, estimator.categories_), strict=False))
    if hasattr(estimator, "transformers_"):
        return {k: v for _, inner, _ in estimator.transformers_ for k, v in known_categories(inner).items()}
    if hasattr(estimator, "best_estimator_"):
        return known_categories(estimator.best_estimator_)
    # A later step sees what the earlier ones made of a column, so only the first speaks of the user's values.
    return known_categories(estimator.steps[0][1]) if hasattr(estimator, "named_steps") else {}
