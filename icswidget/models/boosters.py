from icswidget.models.estimators import as_classifier

__all__ = ["as_classifier"]
