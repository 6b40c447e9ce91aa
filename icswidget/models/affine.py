from icswidget.models.head import AffineHead, affine_head

__all__ = ["AffineHead", "affine_head"]
