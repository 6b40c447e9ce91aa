from icswidget.models.huggingface import unpack_pipeline

__all__ = ["unpack_pipeline"]
