"""The kinds of input. A new one is a file in this folder and an entry in this list."""

from icswidget.inputs.modalities.arrays import ARRAYS
from icswidget.inputs.modalities.base import Modality
from icswidget.inputs.modalities.mixed import Mixed
from icswidget.inputs.modalities.pictures import PICTURES
from icswidget.inputs.modalities.stored import RECORDINGS, SCANS
from icswidget.inputs.modalities.tables import TABLES
from icswidget.inputs.modalities.text import PAIRS, TEXTS

_OF_ONE_INPUT = [TEXTS, RECORDINGS, SCANS, PICTURES, TABLES, ARRAYS]
# A source has the first modality that claims its first item.
MODALITIES: list[Modality] = [PAIRS, Mixed(_OF_ONE_INPUT), *_OF_ONE_INPUT]
