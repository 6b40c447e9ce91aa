"""Ready-made edits. Each takes out or changes one thing in every example, and needs no labelling."""

from icswidget.interventions.edits.pictures import Blur, Border, Cover, Greyscale, ShuffleTiles
from icswidget.interventions.edits.signals import DropBand, DropStretch
from icswidget.interventions.edits.swaps import SwapWords
from icswidget.interventions.edits.tables import SetColumn, ShuffleColumn
from icswidget.interventions.edits.text import DropWords, Regex, ReplaceWords

__all__ = [
    "Blur",
    "Border",
    "Cover",
    "DropBand",
    "DropStretch",
    "DropWords",
    "Greyscale",
    "Regex",
    "ReplaceWords",
    "SetColumn",
    "ShuffleColumn",
    "ShuffleTiles",
    "SwapWords",
]
