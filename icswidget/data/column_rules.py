from icswidget.data.tables.column_rules import best_rule

__all__ = ["best_rule"]
