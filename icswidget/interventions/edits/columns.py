"""Re-exports."""

from icswidget.interventions.columns import column_name as column_name
from icswidget.interventions.columns import columns_of as columns_of
from icswidget.interventions.columns import has_columns as has_columns
from icswidget.interventions.columns import read_columns_of as read_columns_of
