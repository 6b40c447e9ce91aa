from icswidget.api.revel_result import Importance as Importance
