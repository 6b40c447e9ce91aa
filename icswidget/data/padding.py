from icswidget.models.reading import BOTH_SIDES

__all__ = ["BOTH_SIDES"]
