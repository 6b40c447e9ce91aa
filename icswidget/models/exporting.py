from icswidget.models.backends.onnx_export import export

__all__ = ["export"]
