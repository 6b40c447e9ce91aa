"""The ready-made edits that are offered, or run unasked, for each kind of input."""

from collections.abc import Mapping
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.data.layouts.signals import Signal
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.edits.base import Edit
from icswidget.interventions.edits.pictures import Blur, Border, Greyscale, ShuffleTiles
from icswidget.interventions.edits.signals import DropBand
from icswidget.interventions.edits.text import DropWords, Regex
from icswidget.interventions.intervention import Editing
from icswidget.interventions.regions import PICTURED

# By the name that the concept gets: what is done, and the edit.
_FOR_PICTURES = {
    "colour": ("turn grey", Greyscale()),
    "fine texture": ("blur", Blur()),
    "overall shape": ("shuffle tiles", ShuffleTiles()),
    "the border": ("cover", Border()),
}
_FOR_TEXT = {
    "negation": ("drop not, no and never", DropWords(["not", "no", "never"])),
    "numbers": ("drop", Regex(r" ?\d+(?:[.,]\d+)*")),
    "punctuation": ("drop", Regex(r"[.,;:!?…]+(?!\w)")),
}
_FOR_SIGNALS = {
    "fast changes": ("drop periods under 8 points", DropBand(1 / 8, 0.5)),
    "the mean level": ("subtract", DropBand(0, 0)),
}
_READY_MADE: list[tuple[Any, Mapping[str, tuple[str, Edit]]]] = [
    (PICTURED, _FOR_PICTURES),
    (str, _FOR_TEXT),
    (Signal, _FOR_SIGNALS),
]


def offered_edits(editing: Editing) -> Mapping[str, tuple[str, Edit]]:
    offered: dict[str, tuple[str, Edit]] = {}
    for kinds, edits in _READY_MADE:
        if editing.has_input(kinds):
            offered.update(edits)
    return offered


def ready_made_edits(examples: Dataset, preprocessor: Preprocessor) -> dict[str, Edit]:
    return {name: edit for name, (_, edit) in offered_edits(Editing("", examples, preprocessor)).items()}
