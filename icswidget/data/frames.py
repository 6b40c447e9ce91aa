from icswidget.data.tables.spreadsheets import as_pandas

__all__ = ["as_pandas"]
