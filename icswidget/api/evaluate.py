"""The public functions that explain examples with LIME and SHAP, and score the explanations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from icswidget.api.revel_result import RevelResult
from icswidget.comparing.evaluation import StudyOptions, prepare
from icswidget.comparing.methods import Method, RevelLime, labelled
from icswidget.comparing.running import run_study
from icswidget.interventions.features import FeatureScheme
from icswidget.support.checks import share_options
from icswidget.support.docstrings import with_shared_docs


@with_shared_docs
def evaluate(
    model: Any,
    examples: Any,
    methods: Any = None,
    *,
    features: FeatureScheme | None = None,
    fill: Any = None,
    background: Any = None,
    evaluations: int | None = None,
    repeats: int = 5,
    norm: float | str = 2,
    center: bool = True,
    leaf_k: int | None = None,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    target: int | str | None = None,
    versus: Any = None,
    modality: Any = None,
    seed: int = 0,
    batch_size: int | None = None,
    precision: str = "auto",
    executor: Any = None,
    progress: bool = True,
) -> RevelResult:
    """Explain each example with LIME and SHAP, or with other methods, and score the explanations.

    {about_revel}

    If you interrupt the call, or some examples fail, it returns those that are finished. A warning and the result's
    `notes` say which are missing, and why. `ics.compare` takes the same arguments and shows the result in a widget.

    Args:
        {model.any, examples, methods, features, evaluations, study_options}

    Returns:
        A `RevelResult`. Its `advice` says which method to believe, its `summary` has the scores, and its
        `attributions(method)` has what each feature adds.

    Example:
        >>> result = ics.revel.evaluate(table_model, rows[:3], background=rows)
        >>> result.advice
        >>> result.attributions("SHAP")
    """
    options: StudyOptions = {
        "fill": fill,
        "background": background,
        "repeats": repeats,
        "norm": norm,
        "center": center,
        "leaf_k": leaf_k,
        "preprocess": preprocess,
        "class_names": class_names,
        "output": output,
        "target": target,
        "versus": versus,
        "modality": modality,
        "seed": seed,
        "batch_size": batch_size,
        "precision": precision,
    }
    study, dataset = prepare(model, examples, labelled(methods), [features], [evaluations], options)
    completed = run_study(study, dataset, range(len(dataset)), executor=executor, progress=progress)
    return RevelResult(completed.comparison)


@with_shared_docs
def sweep(
    model: Any,
    examples: Any,
    methods: Any = None,
    *,
    features: Sequence[FeatureScheme] | None = None,
    evaluations: Sequence[int] | None = None,
    sigma: Sequence[float] | None = None,
    **options: Unpack[StudyOptions],
) -> RevelResult:
    """Run `revel.evaluate` at every pair of `features` and `evaluations`, to see what budget each method needs.

    {about_revel}

    If you interrupt the call, or some examples fail, it returns those that are finished, with a warning.

    Args:
        {model.any, examples, methods}
        features: A list of the ways to split an example into features, such as `[revel.Grid(2), revel.Grid(4)]`. By
            default there is one, which suits the input and the model.
        evaluations: A list of the budgets to try. A budget is how many masks, or choices of features to remove, one
            explanation may try on the model. By default there is one, which suits the features and the model.
        sigma: A list of values for `revel.RevelLime`. One such method for each takes the place of any `RevelLime` among
            `methods`. If you give no `methods`, these are the only ones.

    Keyword Args:
        {study_options}

    Returns:
        A `RevelResult` whose tables also name the `features` and `evaluations` of each row. Its `advice` gives the
        budget from which each method has a robustness of 0.9, and `ics.RevelWidget` shows it.

    Example:
        >>> grids = [ics.revel.Grid(2), ics.revel.Grid(3)]
        >>> swept = ics.revel.sweep(
        ...     model, "photos/zebra/01.jpg", features=grids, evaluations=[30, 100], preprocess=processor
        ... )
        >>> swept.advice
        >>> swept.attributions("SHAP", features=grids[0], evaluations=100)
    """
    arguments = share_options(options, evaluate)[0]
    swept_methods = _methods_of_sweep(methods, sigma)
    splits = _distinct_values("features", features)
    budgets = _distinct_values("evaluations", evaluations)
    study, dataset = prepare(model, examples, swept_methods, splits, budgets, arguments)
    completed = run_study(
        replace(study, swept=True),
        dataset,
        range(len(dataset)),
        executor=arguments["executor"],
        progress=arguments["progress"],
    )
    return RevelResult(completed.comparison)


def _methods_of_sweep(methods: Any, sigma: Sequence[float] | None) -> dict[str, Method]:
    if sigma is None:
        return labelled(methods)
    chosen = {} if methods is None else labelled(methods)
    others = {label: method for label, method in chosen.items() if not isinstance(method, RevelLime)}
    return others | labelled([RevelLime(value) for value in _distinct_values("sigma", sigma)])


def _distinct_values(name: str, values: Any) -> list[Any]:
    if not isinstance(values, list | tuple | range | np.ndarray):
        values = [values]
    if not len(values):
        raise ValueError(f"{name} is empty. Give at least one value, or leave it out.")
    return list(dict.fromkeys(values))
