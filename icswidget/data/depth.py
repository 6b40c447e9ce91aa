from icswidget.data.pictures import RangeError, is_deep_grey

__all__ = ["RangeError", "is_deep_grey"]
