from icswidget.support.references import rebuilt

__all__ = ["rebuilt"]
