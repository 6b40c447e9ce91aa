"""Finding the negatives that are the items themselves, with the concept taken out."""

import numpy as np
import torch

from icswidget.cav.items import Items
from icswidget.data.preprocessor import Preprocessor
from icswidget.support.statistics import Array

_NEARER = 0.7  # a twin is at most this share of the way to the next nearest
_MOST = 0.7  # of the smaller side must have a twin; among a few numbers, a third seem to by chance
_FEWEST = 8


def find_pairs(
    items: Items, negatives: Items, rows: tuple[list[int], list[int]], preprocessor: Preprocessor
) -> tuple[list[int], list[int]] | None:
    """Give those of the two sides' `rows` that are twins, in matching order. None if most have no twin."""
    if min(map(len, rows)) < _FEWEST:
        return None
    sides = list(zip((items, negatives), rows, strict=True))
    cosines = _by_numbers(sides)
    if cosines is None:
        cosines = _by_words([_texts(side, chosen, preprocessor) for side, chosen in sides])
    if cosines is None:
        return None
    distances = 1 - cosines
    nearest = distances.argmin(1)
    first, second = np.sort(distances, 1)[:, :2].T
    is_mutual = distances.argmin(0)[nearest] == np.arange(len(nearest))
    twins = np.flatnonzero(is_mutual & (first < _NEARER * second))
    if len(twins) < _MOST * min(distances.shape):
        return None
    return [rows[0][twin] for twin in twins], [rows[1][twin] for twin in nearest[twins]]


def _by_numbers(sides: list[tuple[Items, list[int]]]) -> Array | None:
    """Each side is centred, so what the concept adds to all of its inputs does not count."""
    directions = []
    for side, rows in sides:
        known = [side.by_key.get(side.dataset.key(row)) if side.dataset else None for row in rows]
        sketches = [item.sketch for item in known if item and item.sketch is not None]
        if len(sketches) < len(rows) or len({len(sketch) for sketch in sketches}) > 1:
            return None
        values = torch.stack(sketches).double()
        directions.append(torch.nn.functional.normalize(values - values.mean(0)).numpy())
    first, second = directions
    return first @ second.T if first.shape[1] == second.shape[1] else None


def _texts(side: Items, rows: list[int], preprocessor: Preprocessor) -> list[str]:
    if side.dataset is None:
        return []
    inputs = (side.dataset.modality.parts(side.dataset.load(row), preprocessor) for row in rows)
    return [" ".join(part for part in parts.values() if isinstance(part, str)) for parts in inputs]


def _by_words(sides: list[list[str]]) -> Array | None:
    from sklearn.feature_extraction.text import TfidfVectorizer

    first, second = sides
    if not (any(map(str.strip, first)) and any(map(str.strip, second))):
        return None
    weights = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), binary=True).fit_transform([*first, *second])
    return (weights[: len(first)] @ weights[len(first) :].T).toarray()
