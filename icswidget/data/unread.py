"""Re-exports."""

from icswidget.data.cells import unread_columns as unread_columns
