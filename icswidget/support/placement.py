from icswidget.support.workers import cpu_by_default, default_device

__all__ = ["cpu_by_default", "default_device"]
