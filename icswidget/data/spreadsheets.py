from icswidget.data.tables.spreadsheets import read_csv

__all__ = ["read_csv"]
