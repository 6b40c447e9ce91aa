from icswidget.models.loader import box_of, open_model

__all__ = ["box_of", "open_model"]
