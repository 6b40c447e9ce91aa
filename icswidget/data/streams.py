from icswidget.data.sources.streams import collect

__all__ = ["collect"]
