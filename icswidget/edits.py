"""Ready-made edits. Each takes out or changes one thing in every example, and needs no labelling.

`ShuffleTiles` and `Border` act on the picture as the model sees it, after `preprocess`. The others act on the item as
you gave it. An edit for pictures is made to every slice of a volume, and an edit for signals leaves alone any padding
that a length or a mask marks.
"""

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
