from icswidget.support.cache import DiskCache

__all__ = ["DiskCache"]
