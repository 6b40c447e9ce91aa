from icswidget.data.tables.matching import index_clash

__all__ = ["index_clash"]
