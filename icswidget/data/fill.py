"""Re-exports."""

from icswidget.interventions.fill import Fill as Fill
from icswidget.interventions.fill import name_of as name_of
from icswidget.interventions.fill import own_copy as own_copy
