"""Which examples a concept widget shows first."""

import numpy as np

from icswidget.explaining.record import ConceptRecord
from icswidget.support.statistics import Array
from icswidget.widgets.wire import packed

_ORDER_BYTES = 300_000  # sort orders past this are fetched when chosen
_BYTES_PER_POSITION = 6  # four, in base64


def by_example(record: ConceptRecord, score: str) -> Array:
    return record.local[score].to_numpy().reshape(len(record.examples), -1)


def order(record: ConceptRecord, key: str) -> list[int]:
    """Sort the examples that have a number, from the highest."""
    score, _, which = key.partition("/")
    if not which:
        values = record.examples["probability"].to_numpy()
    elif which == "unusual":
        scores = np.nan_to_num(by_example(record, score))
        values = np.linalg.norm(scores - np.median(scores, 0), axis=1)
    else:
        values = by_example(record, score)[:, int(which)]
    return np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))].tolist()


def orders(record: ConceptRecord) -> dict[str, str | None]:
    """List every order that there are numbers for. Those that a state has no room for are None."""
    keys = ["probability"]
    for score in sorted(("effect", "ics"), key=lambda score: score != record.leading_score):
        if concepts := np.flatnonzero(~np.isnan(by_example(record, score)).all(0)).tolist():
            keys += [f"{score}/{which}" for which in ("unusual", *concepts)]
    room = _ORDER_BYTES // (_BYTES_PER_POSITION * len(record.examples))
    return {key: packed(order(record, key)) if place < room else None for place, key in enumerate(keys)}


def best_examples(record: ConceptRecord, concept: int, most: int, edited: bool = False) -> list[int]:
    """Choose the examples that show a concept best, among those that have a number for it, if any has.

    A saved result can show only its first few as the concept's edit leaves them, which are preferred if they
    are to be shown `edited`. Of those chosen, the one in which it matters most comes first.
    """
    row = record.rows[concept]
    effect = row.effect
    if regions := record.regions[concept]:
        sizes = regions.strength
        eligible = regions.areas > 0
    elif effect.tested.any():
        sizes = effect.local * (np.sign(effect.value) or 1)
        eligible = effect.has != 0
    else:
        sizes = np.abs(by_example(record, "ics")[:, concept])
        eligible = np.ones(len(sizes), bool)
    if (eligible & effect.tested).any():
        eligible = eligible & effect.tested
    is_unpictured = edited & (np.arange(len(sizes)) >= len(row.previews))
    ranked = np.lexsort([-np.nan_to_num(sizes), is_unpictured])
    best = ranked[eligible[ranked]][:most]
    falls = np.nan_to_num(effect.local[best] * np.sign(effect.value))
    return best[np.lexsort([-falls, is_unpictured[best]])].tolist()
