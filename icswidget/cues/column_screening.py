"""Which columns of a wide table the model's answers move with most.

A table of over 40 columns is screened first. Every column is swapped in 120 rows, or in six for each class if that is
more, and the 40 that move the outputs most are tested in full. If the user gives concepts, 8 are. Past 160 columns,
they are swapped in blocks, and the best blocks are split again.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from icswidget.cues.survey import Survey
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.effects.runner import Runner, output_values
from icswidget.models.model import Model
from icswidget.support.statistics import Array

_BLOCKS = 160  # sets of columns that are swapped in one round; a wider table has several columns in each


def screening_passes(survey: Survey) -> int:
    """Count, at most, the passes that `columns_to_test` takes in one model."""
    columns = survey.rows.table.shape[1]
    kept = survey.sizes.columns
    if columns <= kept:
        return 0
    rounds = 1 + max(0, int(np.ceil(np.log(columns / _BLOCKS) / np.log(_BLOCKS / kept))))
    return rounds * min(columns, _BLOCKS) * len(survey.pool)


def columns_to_test(survey: Survey, models: Sequence[Model]) -> list[Any]:
    """Give all the columns, or the best of too many. They keep the table's order."""
    return survey.learned(("columns", *survey.classes), lambda: _screened(survey, models))


def _screened(survey: Survey, models: Sequence[Model]) -> list[Any]:
    """Blocks of columns are swapped, and those that move the answers most are split again."""
    columns = list(survey.rows.table)
    kept = survey.sizes.columns
    if len(columns) <= kept:
        return columns
    examples = survey.pool
    donors = _of_another_class(survey, examples)
    before = [_values(survey, model, survey.examples.part(examples)) for model in models]

    def movement(block: Array) -> float:
        values = {columns[place]: survey.rows.values(columns[place], donors).tolist() for place in block}
        try:
            swapped = survey.rows.with_values(examples, values).dataset
            after = [_values(survey, model, swapped) for model in models]
        except ChangedError:
            raise
        except ValueError:
            return np.inf  # it is kept, so that its own test names the cause
        return float(np.abs(np.subtract(after, before)).max(2).mean(1).max())

    places = np.arange(len(columns))
    while len(places) > kept:
        blocks = np.array_split(places, min(len(places), _BLOCKS))
        best = sorted(blocks, key=movement, reverse=True)[:kept]
        places = np.array(sorted(chain(*best)))
    return [columns[place] for place in places]


def _of_another_class(survey: Survey, examples: list[int]) -> list[int]:
    """Pair each with the next of these examples that is of another class."""
    labels = survey.labels
    following = (examples[place + 1 :] + examples[:place] for place in range(len(examples)))
    pairs = zip(examples, following, strict=True)
    return [next((other for other in rest if labels[other] != labels[index]), index) for index, rest in pairs]


def _values(survey: Survey, model: Model, examples: Dataset) -> Array:
    """Give the probabilities of the survey's classes."""
    return output_values(Runner(model), examples)[:, [target for target in survey.classes if target < model.classes]]
