"""Re-exports."""

from icswidget.data.modality import Modality as Modality
from icswidget.data.modality import Upload as Upload
