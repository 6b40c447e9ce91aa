from icswidget.data.packing import Arguments

__all__ = ["Arguments"]
