from icswidget.support.spool import Rows

__all__ = ["Rows"]
