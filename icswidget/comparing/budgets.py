"""How much work an example gets: its features, its masks and the rows of background that are averaged.

All follow from the model's arithmetic and never from the clock, so that a call repeats anywhere.
"""

import math
from collections.abc import Sequence

from icswidget.data.dataset import Dataset
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.modalities.tables import TABLES
from icswidget.interventions import splitting
from icswidget.interventions.features import FeatureScheme, Grid, Masked, Superpixels
from icswidget.interventions.fill import Fill
from icswidget.models.model import Model
from icswidget.support import limits

HEAVY = 1e9  # multiply-adds in one pass, from which a model gets the fewest parts
MEDIUM = 5e7  # multiply-adds in one pass, from which a model gets fewer features, masks and rows

_HEAVY_DIVISIONS = 3  # along each axis
_MEDIUM_DIVISIONS = 6
_LIGHT_DIVISIONS = 8

_SURE_DRAWS = 10_000  # so many draws hold every mask of a few features
_FEWEST_ROWS = 10  # of a background that is averaged by default
_MOST_ROWS = 100  # each row costs a pass of the model for every mask
_USUAL_MASKS = 2_000  # for one example, at the default budget with two methods and five repeats
_SLOW_INPUTS = 20_000  # for one example, where each must be prepared on its own


def default_features(dataset: Dataset, model: Model, fill: Fill) -> FeatureScheme:
    if model.multiply_adds >= HEAVY:
        divisions = _HEAVY_DIVISIONS
    elif model.multiply_adds >= MEDIUM:
        divisions = _MEDIUM_DIVISIONS
    else:
        divisions = _LIGHT_DIVISIONS
    return splitting.default_features(dataset, fill, divisions)


def finer_features(dataset: Dataset, model: Model, fill: Fill) -> Grid | Superpixels | None:
    """Find, for a large model, the parts that a smaller one would get."""
    if model.multiply_adds < HEAVY:
        return None
    features = splitting.default_features(dataset, fill, _MEDIUM_DIVISIONS)
    return features if isinstance(features, Grid | Superpixels) else None


def _default_budget(features: int, model: Model) -> int:
    if model.multiply_adds >= MEDIUM:
        return max(100, 8 * features)
    return max(200, math.ceil(12.5 * features))


def checked_budget(evaluations: int | None, masked: Masked, name: str, model: Model, explanations: int) -> int:
    """Settle how many masks one explanation may try. `explanations` is how many of them the example gets."""
    count = masked.count
    if count > limits.FEATURES:
        remedy = ": features=revel.Grid(n) splits a signal into n windows." if masked.kind == "table" else "."
        raise ValueError(
            f"There are {count:,} features in {name}, over the limit of {limits.FEATURES:,}. Use fewer{remedy}"
        )
    budget = _default_budget(count, model) if evaluations is None else evaluations
    if budget <= count:
        raise ValueError(
            f"A budget of {budget} evaluations cannot determine the weights of the {count} features of {name}. "
            f"It must be above {count}: try evaluations={4 * count}, or fewer features."
        )
    # Once every mask has surely been drawn, more draws change next to nothing.
    budget = min(budget, max(2 ** min(count, 40), _SURE_DRAWS))
    if budget > limits.EVALUATIONS:
        raise ValueError(f"evaluations is {evaluations:,}, over the limit of {limits.EVALUATIONS:,}. Use fewer.")
    fitting_values = budget * (count + model.classes)
    kept_values = explanations * count * model.classes
    needed = 5 * 8 * (fitting_values + kept_values)  # about five copies of each, in float64
    limits.require_memory(needed, f"{budget:,} evaluations of {count} features", "Use fewer of either.")
    return budget


def rows_to_average(fill: Fill, dataset: Dataset, model: Model, splits: Sequence[FeatureScheme]) -> int:
    """Choose how many items of a background to average over, where the user has not asked for all."""
    if model.multiply_adds >= MEDIUM:
        return _FEWEST_ROWS
    is_plain_table = dataset.modality is TABLES and not callable(model.preprocessor.preprocess)
    if dataset.modality is ARRAYS or is_plain_table:  # these are prepared in batches
        return _MOST_ROWS
    first = dataset.take([0])
    most_features = 0
    for split in splits:
        if masked := splitting.split(first, split, fill):
            most_features = max(most_features, masked.count)
    masks = min(2**most_features, _USUAL_MASKS)
    return int(min(_SLOW_INPUTS // masks, _MOST_ROWS))
