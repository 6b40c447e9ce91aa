from icswidget.models.layers import by_position, position_shape

__all__ = ["by_position", "position_shape"]
