"""What a file keeps of the contrast between a concept's items and its negatives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from icswidget.cav.item_effects.columns import DONORS, ColumnRemoval, Donors
from icswidget.cav.item_effects.cues import CueRemoval
from icswidget.cav.item_effects.profile import Profile
from icswidget.storage.checks import require, require_array
from icswidget.storage.column_names import dump_label, restore_label
from icswidget.storage.cues import require_cue
from icswidget.support.progress import warn


def _with_cells(profile: Profile, convert: Callable[[Any], Any]) -> Profile:
    removal = profile.removal
    if not isinstance(removal, ColumnRemoval):
        return profile

    def converted(donors: Donors) -> Donors:
        return donors.replace(values=[[convert(cell) for cell in row] for row in donors.values])

    alternatives, apart = ([converted(donors) for donors in some] for some in (removal.alternatives, removal.apart))
    return profile.replace(
        removal=removal.replace(donors=converted(removal.donors), alternatives=alternatives, apart=apart)
    )


def saved_profile(name: str, profile: Profile) -> Profile:
    try:
        return _with_cells(profile, lambda cell: None if pd.isna(cell) is True else dump_label(cell))
    except ValueError:
        warn(f"A file cannot hold the type of the values that define {name!r}, so its effect will be only bounded.")
        return profile.replace(removal=None)


def loaded_profile(profile: Profile) -> Profile:
    return _with_cells(profile, lambda cell: np.nan if cell is None else restore_label(cell))


def require_profile(profile: Profile, classes: int) -> None:
    for logits in filter(None, (profile.logits, profile.added)):
        require_array(logits.items, "the items' logits", None, classes)
        require_array(logits.negatives, "the negatives' logits", len(logits.items) if logits.paired else None, classes)
    require_array(profile.spread.centre, "the items' spread", None)
    require_array(profile.spread.axes, "the items' spread", None, len(profile.spread.centre))
    for removal in (profile.removal, profile.mark):
        if isinstance(removal, CueRemoval):
            require_cue(removal.cue)
            require(removal.closed > 0 and removal.shares.gap > 0, "a concept's cue")
        elif removal:
            for donors in (removal.donors, *removal.alternatives, *removal.apart):
                require(donors.columns and len(donors.values) in (0, DONORS), "a concept's columns")
                require(all(len(row) == len(donors.columns) for row in donors.values), "a concept's columns")
