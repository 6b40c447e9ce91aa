from icswidget.models.devices import ModelError

__all__ = ["ModelError"]
