"""Re-exports."""

from icswidget.data.samples import Inputs as Inputs
from icswidget.interventions.masking import Columns as Columns
from icswidget.interventions.masking import Drawing as Drawing
from icswidget.interventions.masking import Features as Features
from icswidget.interventions.masking import Grid as Grid
from icswidget.interventions.masking import InputDrawing as InputDrawing
from icswidget.interventions.masking import Masked as Masked
from icswidget.interventions.masking import Superpixels as Superpixels
from icswidget.interventions.masking import Words as Words
from icswidget.interventions.masking import drawings_of as drawings_of
