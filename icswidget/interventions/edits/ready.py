"""Re-exports."""

from icswidget.interventions.edits.base import ReadyMade as ReadyMade
