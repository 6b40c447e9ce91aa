"""The entry points that explain examples, and the study that their arguments describe."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from icswidget.comparing.budgets import default_features
from icswidget.comparing.filling import settle, with_types_of
from icswidget.comparing.floors import floor_of
from icswidget.comparing.methods import Method, RevelLime, labelled
from icswidget.comparing.metrics import LEAF_METRICS, METRICS
from icswidget.comparing.result import RevelResult
from icswidget.comparing.running import run
from icswidget.comparing.study import Study
from icswidget.data.dataset import Dataset
from icswidget.data.fill import Fill, own_copy
from icswidget.data.masking import Features
from icswidget.data.modalities.text import Text
from icswidget.data.preprocessor import Preprocessor, is_tokenizer, transformer_of
from icswidget.data.reading import as_dataset
from icswidget.data.unread import unread_columns
from icswidget.models.boxes import open_model
from icswidget.models.classes import find_class
from icswidget.models.function_model import FunctionModel
from icswidget.models.labels import are_multi_hot
from icswidget.models.model import Model
from icswidget.models.private import plain_torch
from icswidget.models.setup import set_up
from icswidget.models.torch_model import ModelSetup
from icswidget.support.checks import integer, share_options
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noted, noting

_LOOKED_AT = 32  # examples, to choose a multi-label model's label


class StudyOptions(TypedDict, total=False):
    """The keyword arguments of `evaluate` that a sweep does not vary."""

    fill: Any
    background: Any
    repeats: int
    norm: float | str
    center: bool
    leaf_k: int | None
    preprocess: Any
    class_names: Any
    output: str
    target: int | str | None
    modality: Any
    seed: int
    batch_size: int | None
    executor: Any
    progress: bool


class EvaluateOptions(StudyOptions, total=False):
    features: Features | None
    evaluations: int | None


@with_shared_docs
def evaluate(
    model: Any,
    examples: Any,
    methods: Any = None,
    *,
    features: Features | None = None,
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
    modality: Any = None,
    seed: int = 0,
    batch_size: int | None = None,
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
        "modality": modality,
        "seed": seed,
        "batch_size": batch_size,
    }
    study, dataset = prepare(model, examples, labelled(methods), [features], [evaluations], options)
    return run(study, dataset, range(len(dataset)), executor=executor, progress=progress).result


@with_shared_docs
def sweep(
    model: Any,
    examples: Any,
    methods: Any = None,
    *,
    features: Sequence[Features] | None = None,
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
    given = share_options(options, evaluate)[0]
    chosen = {} if methods is None and sigma is not None else labelled(methods)
    if sigma is not None:
        chosen = {label: method for label, method in chosen.items() if not isinstance(method, RevelLime)}
        chosen |= labelled([RevelLime(value) for value in _listed("sigma", sigma)])
    study, dataset = prepare(
        model, examples, chosen, _listed("features", features), _listed("evaluations", evaluations), given
    )
    study = replace(study, swept=True)
    return run(study, dataset, range(len(dataset)), executor=given["executor"], progress=given["progress"]).result


def _listed(name: str, values: Any) -> list[Any]:
    listed = list(values) if isinstance(values, list | tuple | range | np.ndarray) else [values]
    if not listed:
        raise ValueError(f"{name} is empty. Give at least one value, or leave it out.")
    return list(dict.fromkeys(listed))


def setup_of(model: Any, options: Mapping[str, Any]) -> ModelSetup:
    return set_up(model, *(options[name] for name in ("preprocess", "class_names", "output", "batch_size", "modality")))


def _choose_classes(model: Model, dataset: Dataset, target: Any) -> list[str]:
    """The metrics need exclusive classes, so one label of a multi-label model is set against its absence."""
    adapter = model.adapter
    if adapter.kind == "raw":
        raise ValueError(
            f"{adapter.statement} The REVEL metrics compare probabilities of classes, so a regression is for "
            "concepts only: use ics.explore or ics.intervene."
        )
    if adapter.exclusive:
        if target is not None:
            raise ValueError(
                "target= chooses one label of a multi-label model. Leave it out: every class is explained."
            )
        return []
    if target is None:
        tops = [model.logits_of(dataset.take([i])).argmax() for i in range(min(len(dataset), _LOOKED_AT))]
        model.keep_label(int(np.bincount(tops).argmax()))
    else:
        model.keep_label(find_class(target, model.class_names))
    choice = " It is the one that most often scores highest; choose another with target=." * (target is None)
    return [f"{adapter.statement} “{model.class_names[1]}” is explained, as one of two classes.{choice}"]


def _find_unread_columns(model: Model, dataset: Dataset) -> None:
    """A function or a pipeline that is given a table may drop columns itself, as `preprocess` does for a module."""
    preprocessor, estimator = model.preprocessor, getattr(model, "model", None)
    if dataset.table is None or preprocessor.preprocess is not None or not isinstance(model, FunctionModel):
        preprocessor.unread_in(dataset)
        return
    table = preprocessor.align(dataset.table, dataset.title)
    pipeline: Any = getattr(estimator, "best_estimator_", estimator)
    if len(getattr(pipeline, "steps", ())) > 1:
        preprocessor.unread[tuple(table.columns)] = unread_columns(table, Preprocessor(pipeline[:-1]).transformed)
    elif not hasattr(estimator, "fit") or hasattr(estimator, "estimator") or hasattr(estimator, "estimators"):
        preprocessor.unread[tuple(table.columns)] = unread_columns(
            table, lambda rows: model.logits(rows, dataset.title)
        )


@noting()
def prepare(
    model: Any,
    examples: Any,
    methods: dict[str, Method],
    features: Sequence[Features | None],
    evaluations: Sequence[int | None],
    options: Mapping[str, Any],
) -> tuple[Study, Dataset]:
    """`options` holds the other arguments of `evaluate`."""
    norm, leaf_k = options["norm"], options["leaf_k"]
    if norm not in (1, 2, np.inf, "inf"):
        raise ValueError(f'norm={norm!r} is not known. Use 1, 2 or "inf".')
    budgets = [None if budget is None else integer("evaluations", budget, 0) for budget in evaluations]
    repeats, seed = integer("repeats", options["repeats"], 1, 1000), integer("seed", options["seed"], 0, 2**32 - 1)
    leaf_k = None if leaf_k is None else integer("leaf_k", leaf_k, 1)
    setup = setup_of(model, options)
    dataset = as_dataset(with_types_of(examples, options["background"]), "examples", preprocessor := setup.preprocessor)
    dataset.require_no_repeats()
    setup = replace(setup, multi_hot=are_multi_hot(None, dataset))
    background = (
        None if options["background"] is None else as_dataset(options["background"], "background", preprocessor)
    )
    # In a fill, a string is a path and an array is model-ready, whatever `preprocess` would make of them.
    plain = is_tokenizer(preprocessor.preprocess) or transformer_of(preprocessor.preprocess)
    read = functools.partial(
        as_dataset,
        preprocessor=replace(preprocessor, preprocess=None if plain else preprocessor.preprocess),
        made_by_hand=True,
    )
    with plain_torch():
        model = open_model(setup, dataset)
        _find_unread_columns(model, dataset)
        about_texts = dataset.modality.notes(dataset, preprocessor) if isinstance(dataset.modality, Text) else []
        notes = [
            *dataset.notes,
            *about_texts,
            *(background.notes if background else ()),
            *_choose_classes(model, dataset, options["target"]),
        ]
        given = Fill(own_copy(options["fill"]), background, preprocessor, model.home, model.coded, read)
        default = default_features(dataset, model, given)
        splits = [default if split is None else split for split in features]
        fill = settle(given, dataset, model, splits, seed)
    return Study(
        model=model,
        fill=fill,
        floor=floor_of(model),
        methods=methods,
        features=splits,
        evaluations=budgets,
        repeats=repeats,
        norm=float(norm),
        center=bool(options["center"]),
        leaf_k=leaf_k,
        seed=seed,
        metrics=[*METRICS, *(LEAF_METRICS if leaf_k else [])],
        count=len(dataset),
        notes=list(dict.fromkeys([*notes, *noted()])),
    ), dataset
