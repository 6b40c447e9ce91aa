"""Checks of a concept method against a known answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from icswidget.api.concept_result import ConceptResult
from icswidget.data.samples import chunks
from icswidget.effects.runner import Runner, joined_predictions
from icswidget.models.layers import require_module
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import as_dataset
from icswidget.models.setup import open_model, set_up
from icswidget.support.checks import nearest
from icswidget.support.docstrings import with_shared_docs

_COMPARED_AT_ONCE = 256  # examples


def model_contrast(
    relevant: ConceptResult, irrelevant: Sequence[ConceptResult] | Mapping[Any, ConceptResult], concept: str
) -> pd.DataFrame:
    """Measure how much more a concept scores in a model that uses it than in one that does not.

    This model contrast score checks a way of scoring concepts against a known answer, and higher is better. For each
    resample of the concept's items, it is the score in the first model less the highest score over the second's
    classes.

    Args:
        relevant: The `ConceptResult` for the concept's own class, in the model that uses the concept.
        irrelevant: A `ConceptResult` for each class of the model that ignores the concept, as a list or a mapping. Both
            models need the same number of `bootstraps`.
        concept: The concept's name, which must be in every result.

    Returns:
        A DataFrame with two rows. `ics` is for the Integrated Conceptual Sensitivity, and `tcav` is for the TCAV score,
        the share of examples that a little more of the concept would raise. The column `mcs` is the median over the
        resamples, and `low` and `high` are the ends of its 95% interval.

    Example:
        >>> options = {"negatives": "random/", "preprocess": processor}
        >>> uses = ics.ConceptExplainer(model, {"stripes": "concepts/striped"}, **options)
        >>> ignores = ics.ConceptExplainer(other_model, {"stripes": "concepts/striped"}, **options)
        >>> by_class = [ignores.explain("photos/zebra", target=target) for target in range(3)]
        >>> ics.model_contrast(uses.explain("photos/zebra", target="zebra"), by_class, "stripes")
    """
    if isinstance(irrelevant, ConceptResult):
        irrelevant = [irrelevant]
    elif isinstance(irrelevant, Mapping):
        irrelevant = list(irrelevant.values())
    results = [relevant, *irrelevant]
    if len(results) < 2 or not all(isinstance(result, ConceptResult) for result in results):
        raise TypeError(
            "model_contrast takes a result of explain, and a list of one for each class of the other model."
        )
    for result in results:
        if concept not in result.summary.index:
            raise ValueError(f"A result has no concept {concept!r}. {nearest(concept, result.summary.index)}")
    counts = {result.draws.shape[1] for result in results}
    if len(counts) > 1:
        raise ValueError(f"The results have {sorted(counts)} bootstraps. Fit both models with the same number.")
    rows = {}
    for score, table in (("ics", "draws"), ("tcav", "tcav_draws")):
        draws = np.array([getattr(result, table).loc[concept] for result in results])
        rows[score] = np.percentile(draws[0] - draws[1:].max(0), [50, 2.5, 97.5])
    return pd.DataFrame.from_dict(rows, orient="index", columns=["mcs", "low", "high"]).rename_axis("score")


@with_shared_docs
def counterfactual_effect(
    model: nn.Module, versions: Sequence[Any], *, preprocess: Any = None, output: str = "auto", precision: str = "auto"
) -> float:
    """Measure how far a model's probabilities move when only one concept changes, as a truth to check scores against.

    Args:
        {model.torch}
        versions: Two or more sets of examples, one for each value of the concept. Each holds the same examples in the
            same order, in any form that `ics.explore` takes.
        {preprocess, output, precision.exact}

    Returns:
        The mean over the examples of the largest change in any class's probability between the versions. It is called G
        in the paper on Integrated Conceptual Sensitivity.

    Example:
        >>> green, red = (ics.datasets.bars(20, size=10, colour=colour).images for colour in (0, 1))
        >>> ics.counterfactual_effect(model, [green, red])
    """
    setup = set_up(model, preprocess, output=output, precision=precision)
    datasets = [as_dataset(version, f"version {i}", setup.preprocessor) for i, version in enumerate(versions)]
    lengths = [len(dataset) for dataset in datasets]
    if len(lengths) < 2 or len(set(lengths)) > 1:
        raise ValueError(f"versions must be two or more sources of one length, not of {lengths}.")
    require_module(setup.module)
    total = 0.0
    with plain_torch():
        runner = Runner(open_model(setup, datasets[0]))
        for part in chunks(len(datasets[0]), _COMPARED_AT_ONCE):
            predictions = [joined_predictions(runner.predictions(dataset.part(part))) for dataset in datasets]
            values = torch.stack([runner.model.adapter.values(prediction.logits) for prediction in predictions])
            total += float((values.amax(0) - values.amin(0)).amax(1).sum())
    return total / len(datasets[0])
