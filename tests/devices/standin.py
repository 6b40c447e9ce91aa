"""An accelerator that is really the CPU, with the rules of a real one. It shows nothing of speed or rounding.

Importing this registers a device with torch for good, so it belongs in a process of its own.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
DEVICE, CPU, ops = torch.device("standin:0"), torch.device("cpu"), torch.ops.aten
_MAY_MIX = {ops.copy_, ops._to_copy, ops.to}
_INDEXING = {ops.index, ops.index_put, ops.index_put_, ops._index_put_impl_}


class Remote(torch.Tensor):
    """It says that it is on the device, and keeps its values in `local`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, local):
        layout = {"strides": local.stride(), "storage_offset": local.storage_offset(), "dtype": local.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, local.shape, device=DEVICE, **layout)
        tensor.local = local
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError("The stand-in's tensors work only inside `accelerator`.")

    def tolist(self):
        return self.local.tolist()


class _Rules(TorchDispatchMode):
    def __init__(self, float64, most_values, out_of_memory):
        super().__init__()
        self.float64, self.most_values, self.out_of_memory, self.refusals = float64, most_values, out_of_memory, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, family = kwargs or {}, operation.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = [isinstance(tensor, Remote) for tensor in tensors if isinstance(tensor, Remote) or tensor.ndim]
        goal = kwargs.get("device") or (DEVICE if any(there) else CPU)
        if not any(there) and goal.type == "cpu":
            return operation(*args, **kwargs)
        if not (all(there) or family in _MAY_MIX or (family in _INDEXING and there[0])):
            raise RuntimeError(f"Expected all tensors to be on the same device in {operation}")
        local_args, local_kwargs = tree_map(_local, (args, kwargs))
        if family is ops.convolution_backward_overrideable:
            result = ops.convolution_backward(*local_args[:3], [len(args[2])], *local_args[3:])
        else:
            result = (ops.convolution if family is ops.convolution_overrideable else operation)(
                *local_args, **local_kwargs
            )
        if operation._schema.is_mutable:
            return args[0]
        return result if goal.type == "cpu" else tree_map_only(torch.Tensor, self._allocated, result)

    def _allocated(self, local):
        if local.dtype == torch.float64 and not self.float64:
            raise TypeError(
                "Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64."
            )
        if local.numel() > self.most_values:
            self.refusals += 1
            raise self.out_of_memory
        return Remote(local)


def _local(value):
    return value.local if isinstance(value, Remote) else CPU if isinstance(value, torch.device) else value


class _Shortcuts(TorchFunctionMode):
    """What torch does without its dispatcher, and the rule of cuDNN's recurrent layers."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if function is torch.tensor and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        if name in ("__getitem__", "__setitem__") and isinstance(args[0], Remote):
            index = torch.tensor(args[1], dtype=torch.long) if isinstance(args[1], list) else args[1]
            values = [value if torch.is_tensor(value) else torch.tensor(value).to(args[0]) for value in args[2:]]
            args = (args[0], index, *values)
        if name == "_pack_padded_sequence" and isinstance(args[1], Remote):
            raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor")
        if name in ("lstm", "gru") and isinstance(args[0], Remote):
            training = args[7 if isinstance(args[3], list) else 6]
            results = function(*tree_map_only(Remote, torch.Tensor.cpu, args))
            for result in results if not training and torch.backends.cudnn.enabled else ():
                if result.requires_grad:
                    result.register_hook(_refuse_backward)
            return tuple(result.to(DEVICE) for result in results)
        if name == "_pack_padded_sequence" and isinstance(args[0], Remote):
            data, sizes = function(args[0].cpu(), *args[1:])
            return data.to(DEVICE), sizes
        return function(*args, **kwargs)


def _refuse_backward(gradient):
    raise RuntimeError("cudnn RNN backward can only be called in training mode")


@contextmanager
def accelerator(float64=True, most_values=float("inf"), out_of_memory=None):
    """A tensor of more than `most_values` raises `out_of_memory`."""

    def inference_mode(mode=True):  # a tensor that wraps another cannot be viewed in it
        return torch.set_grad_enabled(not mode)

    with (
        mock.patch("torch.inference_mode", inference_mode),
        torch.autograd.set_multithreading_enabled(False),
        _Rules(float64, most_values, out_of_memory) as rules,
        _Shortcuts(),
    ):
        yield rules


def moved(model):
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            setattr(module, name, torch.nn.Parameter(weight.detach().to(DEVICE)))
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, buffer.to(DEVICE))
    return model
