"""What is learned once from a concept's items and negatives, for any examples and any class. A file holds it."""

import numpy as np

from icswidget.cav.item_effects.columns import ColumnRemoval
from icswidget.cav.item_effects.cues import CueRemoval
from icswidget.cav.item_effects.spread import Spread
from icswidget.support.records import Record


class Logits(Record, frozen=True):
    """The model's logits for different items and different negatives."""

    items: np.ndarray
    negatives: np.ndarray
    paired: bool  # row for row, they are of one input with the concept and without it


class Profile(Record, frozen=True):
    logits: Logits
    spread: Spread
    gap: float  # how much further along the CAV the items lie than the negatives, among those held out
    separation: float  # the same, in standard deviations
    removal: ColumnRemoval | CueRemoval | None = None
    added: Logits | None = None  # of negatives with a cue added that cannot be taken out, and as they are
    # The search for these two is slow. It waits for examples of the items' kind, and they are used for no others.
    is_searched: bool = False
    mark: CueRemoval | None = None  # if it is better than `removal`
    in_surroundings: bool = False
