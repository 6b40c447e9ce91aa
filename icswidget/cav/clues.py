"""Judging whether an example has an annotated concept with no layer: by the model's output, and by a row's columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from icswidget.cav.items import Items
from icswidget.cav.logistic import fit_logistic
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.columns import columns_of, has_columns
from icswidget.interventions.intervention import Editing
from icswidget.support.statistics import Array

_FOLDS = 5
_RESAMPLES = 40  # of the items
_MOST_CATEGORIES = 30  # of a column; the commonest are used
_MOST_TERMS = 1000  # a wider table gives no clue
_FURTHEST = 5  # standard deviations; a value beyond counts as this far
_SHRUNK = 0.1  # the scale of the columns, under which the solver's weak penalty becomes an ordinary one
_SUREST = 30  # log-odds


class Clues:
    """What is known of some annotated items and of the examples. Its arrays have a row for each, the items first."""

    def __init__(
        self, items: Items, examples: Dataset, outputs: Array, raw: bool, preprocessor: Preprocessor, seed: int
    ) -> None:
        """`outputs` are the class's log-odds, or with `raw` plain numbers."""
        assert items.dataset is not None
        self._count = len(items.dataset)
        self._outputs = [outputs] if raw else [outputs.clip(-_SUREST, _SUREST), expit(outputs)]
        self._columns = _column_terms(items.dataset, examples, preprocessor)
        # Copies of an item are held out together, and drawn together.
        families = np.unique(items.families, return_inverse=True)[1]
        rng = np.random.default_rng([seed, 5])
        self._folds = rng.permutation(families.max() + 1)[families] % _FOLDS
        resampled = rng.exponential(size=(_RESAMPLES, families.max() + 1))[:, families]
        self._counts = np.vstack([np.ones(self._count), resampled])

    @property
    def has_columns(self) -> bool:
        return self._columns is not None

    def log_odds(self, has: Array) -> Array:
        """Give each example's log-odds of having the concept: from the items, and then from each resample of them.

        `has` is each item's annotation, or NaN.
        """
        clues = list(self._outputs)
        if self._columns is not None:
            clues.append(self._score_by_columns(self._columns, has))
        terms = _standardised(np.column_stack(clues), self._count)
        return _fitted(terms, has, self._counts)[:, self._count :]

    def _score_by_columns(self, columns: Array, has: Array) -> Array:
        """Score each item by a fit that has not seen it, so that the scores are trusted only as far as they deserve."""
        training = self._folds != np.arange(_FOLDS)[:, None]
        scores = _fitted(_SHRUNK * columns, has, training.astype(float))
        # An intercept is lower where the held-out items have the concept more often, which would be a false clue.
        scores -= scores[:, : self._count].mean(1, keepdims=True)
        of_items = scores[self._folds, np.arange(self._count)]
        return np.concatenate([of_items, scores[:, self._count :].mean(0)])


def _fitted(terms: Array, has: Array, counts: Array) -> Array:
    """Fit a logistic regression for each row of the items' `counts`, and give its log-odds for all rows of `terms`."""
    labels = torch.from_numpy(np.tile(has == 1, (len(counts), 1)))
    annotated = torch.from_numpy(counts * ~np.isnan(has))
    weights, intercepts = fit_logistic(torch.from_numpy(terms[: len(has)]), labels, annotated)
    return (weights.numpy() @ terms.T + intercepts.numpy()[:, None]).clip(-_SUREST, _SUREST)


def _standardised(terms: Array, items: int) -> Array:
    """Put all rows on the scale of the first `items`."""
    spread = terms[:items].std(0)
    scaled = (terms - terms[:items].mean(0)) / np.where(spread > 1e-12, spread, np.inf)
    return scaled.clip(-_FURTHEST, _FURTHEST)


def _column_terms(items: Dataset, examples: Dataset, preprocessor: Preprocessor) -> Array | None:
    """Turn the columns that both have into numbers. None if they are no rows."""
    editings = [Editing("", dataset, preprocessor) for dataset in (items, examples)]
    if not all(map(has_columns, editings)):
        return None
    table = pd.concat([columns_of(editing) for editing in editings], join="inner", ignore_index=True)
    terms = [term for _, column in table.items() for term in _terms(column, len(items))]
    if not 0 < len(terms) <= _MOST_TERMS:
        return None
    return _standardised(np.column_stack(terms).astype(float), len(items))


def _terms(column: pd.Series, items: int) -> Iterator[Array]:
    """A column of numbers counts by its size, and any column with few values by each of them."""
    is_numeric = column.dtype.kind in "biuf"
    if is_numeric:
        values = column.to_numpy(float, na_value=np.nan)
        finite = np.isfinite(values)
        yield np.where(finite, values, np.median(values[finite]) if finite.any() else 0.0)
        if not finite.all():
            yield finite
    texts = column.astype(str)
    counts = texts[:items].value_counts()
    if not is_numeric or 2 < len(counts) <= _MOST_CATEGORIES:
        for value in counts.index[counts > 1][:_MOST_CATEGORIES]:
            yield (texts == value).to_numpy(bool, na_value=False)
