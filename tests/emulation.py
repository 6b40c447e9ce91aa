"""bfloat16 on a processor that lacks it, at about the speed of float32."""

from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.nn import functional

from icswidget.models.backends import low_precision


def _rounded(value):
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.bfloat16().float() if is_float else value


def _as_the_hardware_does(function):
    """The operands and the result have 16 bits, and the sums in between have 32. torch's own stand-in is far slower."""

    def run(*args, **kwargs):
        if not torch.is_autocast_enabled("cpu"):
            return function(*args, **kwargs)
        with torch.autocast("cpu", enabled=False):
            return function(*map(_rounded, args), **{key: _rounded(x) for key, x in kwargs.items()}).bfloat16()

    return run


@contextmanager
def bfloat16():
    """A processor that has the instructions uses them."""
    with ExitStack() as stack:
        if not low_precision.low_type(torch.device("cpu")):
            stack.enter_context(mock.patch.object(low_precision, "_cpu_has_bfloat16", lambda: True))
            for name in ("conv2d", "linear", "scaled_dot_product_attention"):
                stack.enter_context(
                    mock.patch.object(functional, name, _as_the_hardware_does(getattr(functional, name)))
                )
        yield
