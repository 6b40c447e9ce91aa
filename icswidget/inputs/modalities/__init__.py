"""The kinds of input. A new one is a file in this folder and an entry in this list."""

from icswidget.inputs.modalities.arrays import ARRAYS
from icswidget.inputs.modalities.base import Modality
from icswidget.inputs.modalities.pictures import PICTURE_ARRAYS, PICTURES
from icswidget.inputs.modalities.tables import TABLES
from icswidget.inputs.modalities.text import TEXTS

# A source has the first modality that claims its first item.
MODALITIES: list[Modality] = [TEXTS, PICTURES, TABLES, PICTURE_ARRAYS, ARRAYS]
