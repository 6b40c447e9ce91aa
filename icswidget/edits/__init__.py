"""Ready-made edits. Each takes one thing out of every example, and needs no labelling."""

from icswidget.edits.pictures import Blur, Border, Cover, Greyscale, ShuffleTiles
from icswidget.edits.signals import DropBand, DropStretch
from icswidget.edits.tables import SetColumn, ShuffleColumn
from icswidget.edits.text import DropWords, Regex, ReplaceWords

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
]
