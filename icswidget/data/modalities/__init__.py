"""The kinds of input. A new one is a file in this folder and an entry in this list."""

from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.modalities.mixed import Mixed
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.modalities.raw_arrays import RECORDINGS, SCANS
from icswidget.data.modalities.tables import TABLES
from icswidget.data.modalities.text import PAIRS, TEXTS
from icswidget.data.modality import Modality

_OF_ONE_INPUT = [TEXTS, RECORDINGS, SCANS, PICTURES, TABLES, ARRAYS]
# A dataset has the first modality that claims its first item.
MODALITIES: list[Modality] = [PAIRS, Mixed(_OF_ONE_INPUT), *_OF_ONE_INPUT]
