from icswidget.data.copies import edge_signs

__all__ = ["edge_signs"]
