from icswidget.models.backends.onnx_runtime import Session, onnxruntime

__all__ = ["Session", "onnxruntime"]
