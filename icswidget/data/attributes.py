from icswidget.data.tables.attributes import BLANK, Attribute, Attributes

__all__ = ["BLANK", "Attribute", "Attributes"]
